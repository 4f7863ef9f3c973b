import { pathToBytes } from '../bytes.js';
import {
  type Change,
  type CommonFields,
  defineState,
  type Plan,
  type State,
  type StateContext,
  type Step,
} from '../engine/state.js';
import { HostStateError, SystemError } from '../errors.js';
import {
  absolutePath,
  boolean,
  type Field,
  invalidField,
  optional,
  withDefault,
} from '../fields.js';
import { readFile, replaceFile } from '../fs/contents.js';
import {
  type Absent,
  type Attributes,
  anyoneCanHardLink,
  type Entry,
  inspect,
  makeDirectories,
  setAttributes,
} from '../fs/entries.js';
import { parentOf } from '../paths.js';
import { missingParent, notFound, wrongType } from './entry-errors.js';
import { describeContents, HIDDEN_CHANGE, MAX_DIFF_BYTES } from './file-diff.js';
import { groundOf } from './ground.js';
import {
  modeField,
  type Ownership,
  type OwnershipFields,
  type OwnershipLook,
  observeOwnership,
  ownershipClaims,
  ownershipFields,
} from './ownership.js';
import { watchAll, watchEntry } from './watching.js';

/** The fields of `file`. */
export interface FileFields extends OwnershipFields, CommonFields {
  path: string;
  /** Without this or `source`, a missing file is made empty and an existing one keeps its contents. */
  contents?: string | Uint8Array | undefined;
  /** A local file to copy. It is read whenever the state runs. */
  source?: string | undefined;
  /** False gives the contents only to a file that does not exist yet. */
  replace?: boolean | undefined;
  /** False leaves a missing file missing. */
  create?: boolean | undefined;
  /** False keeps the diff and the sizes out of the report. */
  showChanges?: boolean | undefined;
  /** Create missing parents. */
  parents?: boolean | undefined;
  /** The mode of the parents that are created. */
  parentsMode?: number | string | undefined;
  /** Give the parents that are created the file's user and group. */
  parentsInherit?: boolean | undefined;
}

interface Wanted extends Ownership {
  path: string;
  contents: Buffer | undefined;
  source: string | undefined;
  replace: boolean;
  create: boolean;
  showChanges: boolean;
  parents: boolean;
  parentsMode: number | undefined;
  parentsInherit: boolean;
}

interface Observed {
  /** `unknown` in a dry run, where an earlier state would supply the filesystem or the source. */
  entry: Entry | Absent | { type: 'unknown' };
  ownership: OwnershipLook;
  /** Only if the file must be written. */
  write?: { contents: Buffer; changes: Change[] };
}

type FileStep = Step &
  (
    | { action: 'create' | 'write'; path: string; contents: Buffer; attributes: Attributes }
    | { action: 'set'; entry: Entry; attributes: Attributes }
    | { action: 'foresee' }
  );

// The error does not cite the value, which may be a secret.
const contentsField: Field<Buffer> = (value, name) => {
  if (typeof value === 'string') return pathToBytes(value);
  if (value instanceof Uint8Array) return Buffer.from(value);
  throw invalidField(name, 'must be a string or a Uint8Array');
};

async function wantedContents(
  { contents, source, path }: Wanted,
  { limits }: StateContext,
): Promise<Buffer | undefined> {
  if (source === undefined) return contents;
  const found = await readFile(source, limits);
  if (!found) throw notFound(source, `can't write ${path}: its source ${source} does not exist`);
  return found.contents;
}

async function observeContents(
  wanted: Wanted,
  entry: Entry | Absent,
  context: StateContext,
): Promise<Observed['write']> {
  const exists = entry.type !== 'absent';
  if (exists ? entry.type !== 'file' || !wanted.replace : !wanted.create) return undefined;
  const contents = await wantedContents(wanted, context);
  if (!contents) return exists ? undefined : { contents: Buffer.alloc(0), changes: [] };
  let old: (Entry & { contents?: Buffer }) | undefined = exists ? entry : undefined;
  const worthReading =
    old?.size === contents.length || (wanted.showChanges && old && old.size <= MAX_DIFF_BYTES);
  if (worthReading)
    old = await readFile(entry.path, context.limits, Math.max(contents.length, MAX_DIFF_BYTES) * 2);
  if (old?.contents?.equals(contents)) return undefined;
  return {
    contents,
    changes: [wanted.showChanges ? await describeContents(old, contents) : { ...HIDDEN_CHANGE }],
  };
}

async function observe(wanted: Wanted, context: StateContext): Promise<Observed> {
  const { limits, forecast } = context;
  const { path, source } = wanted;
  if (
    forecast.covers(path) ||
    (source && (forecast.covers(source) || forecast.paths.has(source)))
  ) {
    return {
      entry: { type: 'unknown' },
      ownership: await observeOwnership(wanted, undefined, limits),
    };
  }
  const entry = await inspect(path, limits);
  context.resolvedTo(entry.path);
  const ownership = await observeOwnership(
    wanted,
    entry.type === 'file' ? entry : undefined,
    limits,
  );
  return { entry, ownership, write: await observeContents(wanted, entry, context) };
}

function plan(
  wanted: Wanted,
  { entry, ownership, write }: Observed,
  context: StateContext,
): Plan<FileStep> {
  const { attributes } = ownership;
  const changes = [...(write?.changes ?? []), ...ownership.changes];
  if (entry.type === 'unknown') {
    const comment = 'it would be checked once the states before it have run';
    return { steps: [{ action: 'foresee', changes }], comment };
  }
  const { path } = entry;
  if (entry.type === 'absent') {
    if (!write) return { steps: [], comment: 'it does not exist, and is not to be created' };
    const lacksParent = entry.missing !== path && !context.forecast.supplies(parentOf(wanted.path));
    if (lacksParent && !wanted.parents) throw missingParent(wanted.path, entry);
    changes.unshift({ field: 'exists', from: false, to: true });
    return { steps: [{ action: 'create', path, contents: write.contents, attributes, changes }] };
  }
  if (entry.type !== 'file') throw wrongType(entry, 'file');
  if (write)
    return { steps: [{ action: 'write', path, contents: write.contents, attributes, changes }] };
  return { steps: changes.length > 0 ? [{ action: 'set', entry, attributes, changes }] : [] };
}

// Where anyone can link to any file, another name for this one may be /etc/shadow.
function refuseHardLink({ path, links }: Entry): void {
  if (links === 1 || !anyoneCanHardLink()) return;
  const message =
    `refusing to change the mode or owner of ${path}: it has ${links} hard links, and ` +
    'fs.protected_hardlinks is off; remove the other links, or turn that on';
  throw new HostStateError('ERR_UNSAFE_HARDLINK', message, { path });
}

async function act(wanted: Wanted, step: FileStep, context: StateContext): Promise<void> {
  if (step.action === 'foresee') return;
  const { limits } = context;
  const mountId = await groundOf(step.action === 'set' ? step.entry.path : step.path, context);
  if (step.action === 'set') {
    refuseHardLink(step.entry);
    return setAttributes(step.entry, step.attributes, limits);
  }
  const { path, contents, attributes } = step;
  if (step.action === 'create' && wanted.parents) {
    const owner = wanted.parentsInherit ? attributes : {};
    await makeDirectories(parentOf(path), { ...owner, mode: wanted.parentsMode, mountId }, limits);
  }
  try {
    await replaceFile(path, { ...attributes, contents, mountId }, limits);
  } catch (error) {
    if (!(error instanceof SystemError) || error.code !== 'EBUSY') throw error;
    throw error.explain(
      `can't replace ${path}: it is a mount point; manage the file that is mounted there`,
      { retryable: false },
    );
  }
}

let digestKey: Buffer | undefined;

/** Tells contents apart in an error. It is keyed, so that it gives no secret away. */
function fingerprint(contents: Buffer): string {
  const { createHmac, randomBytes } = process.getBuiltinModule('node:crypto');
  digestKey ??= randomBytes(16);
  return `text ${createHmac('sha256', digestKey).update(contents).digest('hex').slice(0, 12)}`;
}

/** A regular file with these contents, mode and owner. A reader sees the old file or the new. */
export const file: (fields: FileFields) => State = defineState<
  Wanted,
  Observed,
  FileStep,
  FileFields
>({
  kind: 'file',
  fields: {
    path: absolutePath,
    contents: optional(contentsField),
    source: optional(absolutePath),
    ...ownershipFields,
    replace: withDefault(boolean, true),
    create: withDefault(boolean, true),
    showChanges: withDefault(boolean, true),
    parents: withDefault(boolean, false),
    parentsMode: optional(modeField),
    parentsInherit: withDefault(boolean, false),
  },
  validate({ contents, source }) {
    if (contents && source) throw invalidField('source', "can't be given together with contents");
  },
  place: ({ path, source }) => ({ path, role: 'entry', uses: source ? [source] : [] }),
  claims: (wanted) => ({
    exists: wanted.create || undefined,
    type: 'file',
    contents: wanted.replace
      ? wanted.contents
        ? fingerprint(wanted.contents)
        : wanted.source
      : undefined,
    ...ownershipClaims(wanted),
  }),
  observe,
  plan,
  act,
  watch: ({ path, source }, context) =>
    watchAll(watchEntry(path, context), source !== undefined && watchEntry(source, context)),
});
