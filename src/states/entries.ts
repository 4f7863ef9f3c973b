// The calls that a kind of state makes on paths. Each act takes what a look returned, not a path,
// so that it can't be made without saying what it assumes.

import { pathToBytes } from '../base/bytes.js';
import { hasCode, racedError } from '../base/errors.js';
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
import { type FileEntry, MAX_FILE_BYTES, readFile } from '../fs/contents.js';
import type { Absent, Attributes, Entry } from '../fs/entries.js';
import { inspect, makeDirectories, makeDirectory } from '../fs/entries.js';
import { notFound } from './entry-errors.js';
import { expectedMountId } from './expected-mount.js';
import * as guard from './guard/index.js';
import { modeField } from './ownership.js';

/** What `writeContents` writes. The mode and owner that are left out stay those of the old file. */
export interface NewContents extends Attributes {
  contents: string | Uint8Array;
  /** Write into an existing file, with no rename. */
  inPlace?: boolean | undefined;
}

const idField = optional(integer(0, 2 ** 32 - 2));
// A number here was parsed from a field or read from the disk, so it is no mistyped decimal.
const parsedModeField: Field<number> = (value, name) =>
  typeof value === 'number' && Number.isInteger(value) && value >= 0 && value <= 0o7777
    ? value
    : modeField(value, name);
const attributeFields: Fields<Attributes> = {
  mode: optional(parsedModeField),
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

function checkSeen(
  seen: Entry | Absent,
  must: 'exist' | 'be absent' | undefined,
  context: StateContext,
): void {
  checkContext(context);
  const isAbsent = seen?.type === 'absent';
  if (!isAbsent && typeof seen?.identity !== 'string') {
    throw expected('entry', 'what inspectEntry or readContents returned', seen);
  }
  if (must === (isAbsent ? 'exist' : 'be absent')) throw invalidField('entry', `must ${must}`);
  absolutePath(seen.path, 'entry.path');
}

function checkAct(
  seen: Entry | Absent,
  must: 'exist' | 'be absent' | undefined,
  context: StateContext,
): void {
  checkSeen(seen, must, context);
  if (context.dryRun) throw invalidField('context', 'is that of a dry run; change things in act');
}

// A parent that was missing at the look too is no race, and looking again would not bring it.
async function requireParent(seen: Entry | Absent, context: StateContext): Promise<void> {
  if (seen?.type !== 'absent' || seen.missing === seen.path) return;
  const parent = await inspectEntry(parentOf(seen.path), context);
  if (parent.type !== 'absent' || parent.missing !== seen.missing) return;
  throw notFound(parent.missing, `can't create ${seen.path}: ${parent.missing} does not exist`);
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
  const entry = await inspect(absolutePath(path, 'path'), context.limits, {
    ...mode,
    askLeftover: true,
  });
  if (entry.type === 'absent' || entry.hasLeftover) guard.removeDraftAfterRun(entry.path, context);
  return entry;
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

/** Creates or replaces a file, unless the path has changed since `seen` was returned. */
export async function writeContents(
  seen: FileEntry | Entry | Absent,
  contents: NewContents,
  context: StateContext,
): Promise<void> {
  const fields = { ...attributeFields, contents: bytesOrText, inPlace: optional(boolean) };
  const request = readFields<NewContents>(contents, fields, 'contents');
  checkAct(seen, undefined, context);
  await requireParent(seen, context);
  await guard.write(
    seen,
    { ...request, expected: (seen as Partial<FileEntry>)?.contents },
    context,
  );
}

/** Creates a directory where `inspectEntry` found nothing. Its parent must exist. */
export async function createDirectory(
  seen: Absent,
  attributes: Attributes,
  context: StateContext,
): Promise<void> {
  const checked = readFields(attributes, attributeFields, 'attributes');
  checkAct(seen, 'be absent', context);
  const mountId = await expectedMountId(seen.path, context);
  await requireParent(seen, context);
  const onPartial = (): void => context.record({ field: 'exists', from: false, to: true });
  await makeDirectory(seen.path, { mountId, onPartial, ...checked }, context.limits).catch(
    (error) => {
      if (!hasCode(error, 'EEXIST')) throw error;
      // Someone was quicker, or the mount went stale: either way, looking tells the truth.
      throw racedError(`${seen.path} keeps appearing and vanishing`, { path: seen.path });
    },
  );
}

/** Sets the mode or owner of an entry that `inspectEntry` returned. */
export async function setAttributes(
  seen: Entry,
  attributes: Attributes,
  context: StateContext,
): Promise<void> {
  const checked = readFields(attributes, attributeFields, 'attributes');
  checkAct(seen, 'exist', context);
  if (seen.type === 'symlink') throw invalidField('entry', 'must not be a symlink');
  await guard.setAttributes(seen, checked, context);
}

/** The options of `removeEntry` and `checkRemoval`. */
export interface RemoveOptions {
  /** First remove all that a directory holds. */
  recursive?: boolean | undefined;
}

const removeFields: Fields<RemoveOptions> = { recursive: optional(boolean) };

/** Removes an entry that `inspectEntry` returned, if it is unchanged and nothing there is in use. */
export async function removeEntry(
  seen: Entry,
  context: StateContext,
  options: RemoveOptions = {},
): Promise<void> {
  checkAct(seen, 'exist', context);
  await guard.remove(seen, context, readFields(options, removeFields));
}

/** For `observe`: rejects if `removeEntry` would refuse, so that a dry run foresees that. */
export async function checkRemoval(
  seen: Entry,
  context: StateContext,
  options: RemoveOptions = {},
): Promise<void> {
  checkSeen(seen, 'exist', context);
  await guard.checkRemoval(seen, context, readFields(options, removeFields));
}

/** Creates the directories that are missing above `seen`. They are reported if the step then fails. */
export async function createParents(
  seen: Entry | Absent,
  attributes: Attributes,
  context: StateContext,
): Promise<void> {
  if (seen.type !== 'absent') return;
  const mountId = await expectedMountId(seen.path, context);
  const onPartial = (): void => context.record({ field: 'parents', from: null, to: seen.missing });
  const request = { ...attributes, mountId, onPartial };
  if ((await makeDirectories(parentOf(seen.path), request, context.limits)).length > 0) onPartial();
}
