// The calls that a kind of state makes on paths. Each act takes what a look returned, not a path,
// so that it can't be made without saying what it assumes.

import { pathToBytes } from '../base/bytes.js';
import { HostStateError, hasCode, racedError, SystemError } from '../base/errors.js';
import {
  absolutePath,
  boolean,
  expected,
  type Field,
  type Fields,
  integer,
  invalidField,
  optional,
  readFields,
} from '../base/fields.js';
import { parentOf } from '../base/paths.js';
import type { StateContext } from '../engine/state.js';
import { type FileEntry, MAX_FILE_BYTES, readFile, replaceFile } from '../fs/contents.js';
import type { Absent, Attributes, Entry } from '../fs/entries.js';
import * as fs from '../fs/entries.js';
import { isBeingWritten } from '../fs/writers.js';
import { notFound } from './entry-errors.js';
import { expectedMountId } from './expected-mount.js';
import { modeField } from './ownership.js';

/** What `writeContents` writes. The mode and owner that are left out stay those of the old file. */
export interface NewContents extends Attributes {
  contents: string | Uint8Array;
  /** Write into an existing file, with no rename. */
  inPlace?: boolean | undefined;
}

const idField = optional(integer(0, 2 ** 32 - 2));
const attributeFields: Fields<Attributes> = {
  mode: optional(modeField),
  uid: idField,
  gid: idField,
};

// The error does not cite the value, which may be a secret.
const bytesOrText: Field<string | Uint8Array> = (value, name) => {
  if (typeof value === 'string' || value instanceof Uint8Array) return value;
  throw invalidField(name, 'must be a string or a Uint8Array');
};

export const contentsField: Field<Buffer> = (value, name) => {
  const given = bytesOrText(value, name);
  return typeof given === 'string' ? pathToBytes(given) : Buffer.from(given);
};

function checkContext(context: StateContext): void {
  if (!context?.limits) throw expected('context', 'the context that the hook was given', context);
}

/** Checks the arguments of an act, and gives the mount that it must land on. */
function prepareAct(
  seen: Entry | Absent,
  must: 'exist' | 'be absent' | undefined,
  context: StateContext,
): Promise<number | undefined> {
  checkContext(context);
  const isAbsent = seen?.type === 'absent';
  if (!isAbsent && typeof seen?.identity !== 'string') {
    throw expected('entry', 'what inspectEntry or readContents returned', seen);
  }
  if (must === (isAbsent ? 'exist' : 'be absent')) throw invalidField('entry', `must ${must}`);
  if (context.dryRun) throw invalidField('context', 'is that of a dry run; change things in act');
  return expectedMountId(absolutePath(seen.path, 'entry.path'), context);
}

// A parent that was missing at the look too is no race, and looking again would not bring it.
async function requireParent(seen: Entry | Absent, context: StateContext): Promise<void> {
  if (seen?.type !== 'absent' || seen.missing === seen.path) return;
  const parent = await inspectEntry(parentOf(seen.path), context);
  if (parent.type !== 'absent' || parent.missing !== seen.missing) return;
  throw notFound(parent.missing, `can't create ${seen.path}: ${parent.missing} does not exist`);
}

// Where anyone can link to any file, another name for this one may be /etc/shadow.
function refuseHardLink({ path, type, links }: Entry, what: string): void {
  if (type === 'directory' || links === 1 || !fs.anyoneCanHardLink()) return;
  const message =
    `refusing to change the ${what} of ${path}: it has ${links} hard links, and ` +
    'fs.protected_hardlinks is off; remove the other links, or turn that on';
  throw new HostStateError('ERR_UNSAFE_HARDLINK', message, { path });
}

/**
 * Returns the type, mode and owner of `path`, or `{ type: 'absent' }`. With `noFollow`, a symlink
 * at the end of the path is not followed.
 */
export async function inspectEntry(
  path: string,
  context: StateContext,
  options: { noFollow?: boolean | undefined } = {},
): Promise<Entry | Absent> {
  checkContext(context);
  const mode = readFields<typeof options>(options, { noFollow: optional(boolean) });
  return fs.inspect(absolutePath(path, 'path'), context.limits, mode);
}

/** Reads a regular file, or returns `{ type: 'absent' }`. It waits while someone writes it. */
export async function readContents(
  path: string,
  context: StateContext,
): Promise<FileEntry | Absent> {
  const entry = await inspectEntry(path, context);
  if (entry.type === 'absent') return entry;
  const mountId = await expectedMountId(entry.path, context);
  const file = await readFile(entry.path, context.limits, MAX_FILE_BYTES, { mountId });
  if (file) return file;
  throw racedError(`${path} was removed while it was looked at`, { path });
}

/** `writeContents` with what only `file` needs. */
export async function writeSeen(
  seen: Entry | Absent,
  request: NewContents & { isSecret?: boolean; expected?: Buffer | undefined },
  context: StateContext,
): Promise<void> {
  const mountId = await prepareAct(seen, undefined, context);
  if (request.inPlace && seen.type !== 'absent') refuseHardLink(seen, 'contents');
  try {
    await replaceFile(seen.path, { ...request, seen, mountId }, context.limits);
  } catch (error) {
    if (error instanceof SystemError && error.syscall === 'fallocate') {
      const message = `can't write ${seen.path}: ${error.description}. Its old contents are untouched`;
      throw error.explain(message);
    }
    if (!(error instanceof SystemError) || error.code !== 'EBUSY') throw error;
    // The next look waits for the writer.
    if (isBeingWritten(error))
      throw error.explain(`${seen.path} is being written`, { raced: true });
    throw error.explain(
      `can't replace ${seen.path}: it is a mount point; manage the file that is mounted there, or set inPlace (in_place in an SLS file)`,
      { retryable: false },
    );
  }
}

/** Creates or replaces a file, unless the path has changed since `seen` was returned. */
export async function writeContents(
  seen: FileEntry | Entry | Absent,
  contents: NewContents,
  context: StateContext,
): Promise<void> {
  const fields = { ...attributeFields, contents: bytesOrText, inPlace: optional(boolean) };
  const request = readFields<NewContents>(contents, fields, 'contents');
  await requireParent(seen, context);
  await writeSeen(seen, { ...request, expected: (seen as Partial<FileEntry>)?.contents }, context);
}

/** Creates a directory where `inspectEntry` found nothing. Its parent must exist. */
export async function createDirectory(
  seen: Absent,
  attributes: Attributes,
  context: StateContext,
): Promise<void> {
  const checked = readFields(attributes, attributeFields, 'attributes');
  const mountId = await prepareAct(seen, 'be absent', context);
  await requireParent(seen, context);
  await fs.makeDirectory(seen.path, { ...checked, mountId }, context.limits).catch((error) => {
    if (!hasCode(error, 'EEXIST')) throw error;
    // Someone was quicker, or the mount went stale: either way, looking tells the truth.
    throw racedError(`${seen.path} keeps appearing and vanishing`, { path: seen.path });
  });
}

/** Sets the mode or owner of an entry that `inspectEntry` returned. */
export async function setAttributes(
  seen: Entry,
  attributes: Attributes,
  context: StateContext,
): Promise<void> {
  const checked = readFields(attributes, attributeFields, 'attributes');
  const mountId = await prepareAct(seen, 'exist', context);
  if (seen.type === 'symlink') throw invalidField('entry', 'must not be a symlink');
  refuseHardLink(seen, 'mode or owner');
  await fs.setAttributes(seen, { ...checked, mountId }, context.limits);
}

/** Removes an entry that `inspectEntry` returned, if it is unchanged. A directory must be empty. */
export async function removeEntry(seen: Entry, context: StateContext): Promise<void> {
  await fs.removeEntry(seen, { mountId: await prepareAct(seen, 'exist', context) }, context.limits);
}
