import { absolutePath, boolean, invalidField, optional, withDefault } from '../../base/fields.js';
import { type CallOptions, within } from '../../base/limits.js';
import { pendingWork, serialize } from '../../base/serialize.js';
import type { Change, CommonFields, Plan, State, StateContext, Step } from '../../engine/state.js';
import { MAX_FILE_BYTES, readFile } from '../../fs/contents.js';
import { type Absent, type Attributes, type Entry, inspect } from '../../fs/entries.js';
import { hostOf } from '../../host/host.js';
import { defineState } from '../define.js';
import { contentsField, createParents } from '../entries.js';
import { requireParent, wrongType } from '../entry-errors.js';
import { expectedMountId } from '../expected-mount.js';
import { fingerprint } from '../fingerprint.js';
import * as guard from '../guard/index.js';
import {
  idsGiven,
  modeField,
  type Ownership,
  type OwnershipFields,
  type OwnershipLook,
  observeOwnership,
  ownershipClaims,
  ownershipFields,
} from '../ownership.js';
import { predictRemoved } from '../predict-removed.js';
import {
  type Contents,
  compareContents,
  type Difference,
  PART_BYTES,
  readSeen,
} from './compare.js';
import { describeContents, describeSizes, HIDDEN_CHANGE } from './diff.js';
import { isReachable, letsOthersIn, reachableMode } from './readers.js';
import { forgetSecret, mayNeedForgetting, noteSecret, recordSecret, wasSecret } from './secrets.js';

// The longest that one large write, which may be stuck on a dead mount, keeps the next waiting.
const LONGEST_TURN_MS = 2000;
// Contents up to this size are compared in the call that looks at the file.
const MAX_LOOK_BYTES = 16 * 1024;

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
  /** Write into the file, with no rename, as one that is a mount point needs. */
  inPlace?: boolean | undefined;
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
  inPlace: boolean;
  parents: boolean;
  parentsMode: number | undefined;
  parentsInherit: boolean;
}

/** The file that `contents` were rendered from. It is protected as a `source` is. */
const templateOf = (wanted: Wanted): string | undefined =>
  (wanted as { template?: string }).template;

interface Write {
  contents: Contents;
  /** Whether the new contents are a secret, or else the old ones were. */
  secret?: 'new' | 'old' | undefined;
  changes: Change[];
}

interface Observed {
  /** `unknown` in a dry run, where an earlier state would supply the filesystem or the source. */
  entry: Entry | Absent | { type: 'unknown' };
  ownership: OwnershipLook;
  /** Only if the file must be written. */
  write?: Write | undefined;
  leftovers?: guard.LeftoverStep[];
}

type FileStep = Step &
  (
    | { action: 'create' | 'write'; entry: Entry | Absent; write: Write; attributes: Attributes }
    | { action: 'set'; entry: Entry; attributes: Attributes }
    | { action: 'foresee' }
    | guard.LeftoverStep
  );

const othersCanRead = ({ mode }: { mode?: number | undefined }): boolean =>
  mode === undefined || (mode & 0o004) !== 0;

async function describeWrite(
  wanted: Wanted,
  entry: Entry | Absent,
  { old, wanted: contents }: Difference,
  context: StateContext,
): Promise<Write> {
  const { path } = entry;
  const isBelowNew = entry.type === 'absent' && entry.missing !== path;
  // `--show-secrets` adds this. The file is still marked as a secret.
  const reveals = 'revealsDiff' in wanted;
  const { source } = contents;
  const copiesSecret = source && (source.isSecret || (await wasSecret(source.path, context)));
  if (!wanted.showChanges || copiesSecret) {
    const change = reveals
      ? await describeContents(old, contents, context.warn)
      : { ...HIDDEN_CHANGE };
    return { contents, secret: 'new', changes: [change] };
  }
  // A new file has no old contents to hide, and at most a stale record.
  const isAsked = old !== undefined || (await mayNeedForgetting(path, context));
  const heldSecret = old?.isSecret || (isAsked && (await wasSecret(path, context)));
  // A report is read by more people than such a file is.
  const isPrivate =
    ![wanted, old ?? {}, source ?? {}].every(othersCanRead) ||
    (isBelowNew && !letsOthersIn(wanted.parentsMode)) ||
    !(await isReachable(path, context)) ||
    (source && !(await isReachable(source.path, context)));
  const change =
    (isPrivate || (old && heldSecret)) && !reveals
      ? describeSizes(old, contents)
      : await describeContents(old, contents, context.warn);
  return { contents, secret: heldSecret ? 'old' : undefined, changes: [change] };
}

async function observeContents(
  wanted: Wanted,
  entry: Entry | Absent,
  context: StateContext,
): Promise<Write | undefined> {
  const exists = entry.type !== 'absent';
  const replaces = wanted.replace && !context.keepsContents;
  if (exists ? entry.type !== 'file' || !replaces : !wanted.create) return undefined;
  const given = wanted.source ?? wanted.contents;
  if (given === undefined) {
    return exists ? undefined : { contents: { size: 0, contents: Buffer.alloc(0) }, changes: [] };
  }
  const wantsOld = wanted.showChanges || 'revealsDiff' in wanted;
  const difference = await compareContents(entry, given, wantsOld, context);
  if (!difference) return undefined;
  const template = templateOf(wanted);
  if (template !== undefined) {
    const start = { offset: 0, whileWritten: true, askSecret: true };
    const source = await readFile(template, context.limits, 0, start);
    // One that has gone may have been private.
    difference.wanted.source = source ?? { path: template, mode: 0o600, gid: 0 };
  }
  const { source } = difference.wanted;
  if (source) source.mode = await reachableMode(source, entry.path, context.limits);
  return describeWrite(wanted, entry, difference, context);
}

/** The states whose file is new, and has no declared mode. Weak, since a keeper's states come and go. */
const ofNewFiles = (context: StateContext): WeakSet<object> =>
  context.shared('new files', () => new WeakSet());

/** The other states that have created this file. */
function creatorsOf({ path }: Entry, context: StateContext): object[] {
  const others = context.statesWithin(path).map(({ state }) => state.wanted as object);
  return others.filter((other) => ofNewFiles(context).has(other));
}

function noteNewFile(wanted: Wanted, entry: Entry | Absent, context: StateContext): void {
  const creators = entry.type === 'absent' ? [wanted] : creatorsOf(entry, context);
  for (const creator of creators) ofNewFiles(context).delete(creator);
  if (creators.length > 0 && wanted.mode === undefined) ofNewFiles(context).add(wanted);
}

/**
 * A copy is still new if another state has just created the file, or if the run that made it comes
 * to read another source. So is each version of a backup.
 */
function narrowedMode(
  wanted: Wanted,
  entry: Entry | Absent,
  { contents: { source } }: Write,
  context: StateContext,
): number | undefined {
  if (!source || wanted.mode !== undefined || entry.type === 'absent' || othersCanRead(source))
    return undefined;
  const isOwn = !context.repairing && ofNewFiles(context).has(wanted);
  const isNew = isOwn || creatorsOf(entry, context).length > 0;
  if (!isNew && !context.isBackupOrRestore) return undefined;
  return entry.mode & (source.gid === entry.gid ? source.mode | 0o700 : 0o700);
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
  const isSmall = wanted.replace && (wanted.contents?.length ?? 0) <= MAX_LOOK_BYTES;
  const mode = { askLeftover: true, contents: isSmall ? wanted.contents : undefined };
  const entry = predictRemoved(path, context) ?? (await inspect(path, limits, mode));
  context.resolvedTo(entry.path);
  // What lies underneath a mount that has just gone says nothing of this state.
  await expectedMountId(entry.path, context);
  const ownership = await observeOwnership(
    wanted,
    entry.type === 'file' ? entry : undefined,
    limits,
    idsGiven(context),
  );
  const write = await observeContents(wanted, entry, context);
  if (write) {
    await guard.checkWrite(entry, wanted, context);
    const mode = narrowedMode(wanted, entry, write, context);
    if (mode === undefined) return { entry, ownership, write };
    return {
      entry,
      ownership: await observeOwnership({ ...wanted, mode }, entry as Entry, limits),
      write,
    };
  }
  if (!wanted.showChanges && entry.type === 'file') await noteSecret(entry.path, context);
  return { entry, ownership, leftovers: guard.leftoverSteps(entry, context) };
}

function plan(
  wanted: Wanted,
  { entry, ownership, write, leftovers = [] }: Observed,
  context: StateContext,
): Plan<FileStep> {
  const { attributes } = ownership;
  const changes = [...(write?.changes ?? []), ...ownership.changes];
  if (entry.type === 'unknown') {
    const comment = 'it would be checked once the states before it have run';
    return { steps: [{ action: 'foresee', changes }], comment };
  }
  if (entry.type === 'absent') {
    if (!write) return { steps: leftovers, comment: 'it does not exist, and is not to be created' };
    if (!wanted.parents) requireParent(wanted.path, entry, context);
    changes.unshift({ field: 'exists', from: false, to: true });
    return { steps: [{ action: 'create', entry, write, attributes, changes }] };
  }
  if (entry.type !== 'file') throw wrongType(entry, 'file');
  if (write) return { steps: [{ action: 'write', entry, write, attributes, changes }] };
  if (changes.length === 0) return { steps: leftovers };
  return { steps: [...leftovers, { action: 'set', entry, attributes, changes }] };
}

const largeWrites = (): object => ({});

/** Large writes take turns: each holds a thread, and may hold several copies of the contents. */
function inTurn(path: string, work: () => Promise<void>, limits: CallOptions): Promise<void> {
  const key = hostOf(limits).slot(largeWrites);
  const earlier = pendingWork(key) ?? Promise.resolve();
  const done = within(earlier, `waiting to write ${path}`, limits).then(work);
  void serialize(key, () => within(done, path, { timeoutMs: LONGEST_TURN_MS }).catch(() => {}));
  return done;
}

async function contentsToWrite(
  { contents, partOf }: Contents,
  inPlace: boolean,
  context: StateContext,
): Promise<Pick<guard.Write, 'contents' | 'copyOf'>> {
  if (!partOf) return { contents };
  if (!inPlace) return { contents: '', copyOf: partOf };
  // With no draft, a source that changed half way would leave a mixture.
  return { contents: (await readSeen(partOf, MAX_FILE_BYTES, {}, context)).contents };
}

async function act(wanted: Wanted, step: FileStep, context: StateContext): Promise<void> {
  if (step.action === 'foresee') return;
  if (step.action === 'remove draft') return guard.removeDraft(step, context);
  if (step.action === 'set') return guard.setAttributes(step.entry, step.attributes, context);
  const { limits } = context;
  const { entry, attributes } = step;
  const { contents: given, secret } = step.write;
  if (step.action === 'create' && wanted.parents) {
    const owner = wanted.parentsInherit ? attributes : {};
    await createParents(entry, { ...owner, mode: wanted.parentsMode }, context);
  }
  const write = async (): Promise<void> => {
    const isInPlace = wanted.inPlace && step.action === 'write';
    const { contents, copyOf } = await contentsToWrite(given, isInPlace, context);
    const { mode, uid, gid } = attributes;
    const request = {
      mode,
      uid,
      gid,
      contents,
      copyOf,
      inPlace: wanted.inPlace,
      isSecret: secret === 'new',
      source: given.source && { mode: given.source.mode, gid: given.source.gid },
    };
    await guard.write(entry, request, context);
  };
  if (secret === 'new') await recordSecret(entry.path, context);
  await (given.size > PART_BYTES ? inTurn(entry.path, write, limits) : write());
  if (entry.type === 'absent' || !othersCanRead(given.source ?? {}))
    noteNewFile(wanted, entry, context);
  if (secret === 'old') await forgetSecret(entry.path, context);
}

function contentsClaimOf({ contents, source, replace, create }: Wanted): string | undefined {
  if (!replace && !create) return undefined;
  return contents ? `text ${fingerprint(contents)}` : source;
}

/** For a `file` whose contents a Salt file has rendered from the local file `template`. */
export function renderedFrom(state: State, template: string): State {
  return { ...state, wanted: { ...(state.wanted as Wanted), template } };
}

/** Declares a regular file with these contents, mode and owner. It is replaced atomically. */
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
    inPlace: withDefault(boolean, false),
    parents: withDefault(boolean, false),
    parentsMode: optional(modeField),
    parentsInherit: withDefault(boolean, false),
  },
  validate({ contents, source }) {
    if (contents && source) throw invalidField('source', "can't be given together with contents");
  },
  footprint: (wanted) => ({
    writes: [wanted.path],
    reads: [wanted.source ?? templateOf(wanted)],
    createsParents: wanted.parents,
  }),
  claims: (wanted) => ({
    exists: wanted.create || undefined,
    type: 'file',
    [wanted.replace ? 'contents' : 'first contents']: contentsClaimOf(wanted),
    ...ownershipClaims(wanted),
  }),
  observe,
  plan,
  act,
});
