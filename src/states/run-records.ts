// Small JSON files in `runDir`, for what must outlive a process: `<runDir>/<kind>/<name>.json`,
// holding `{ version, key, data, namespace }`. Those of another host lie below `<runDir>/hosts/<which>`.

import { pathToBytes } from '../base/bytes.js';
import { hasCode, ignoring, isRaced } from '../base/errors.js';
import type { CallOptions } from '../base/limits.js';
import { childOf, parentOf } from '../base/paths.js';
import { jitter, retry } from '../base/retry.js';
import { type FileEntry, type Replacement, readFile, replaceFile } from '../fs/contents.js';
import { listNames, makeDirectories, removeEntry } from '../fs/entries.js';
import { isBeingWritten } from '../fs/writers.js';
import { hostOf, mountsOf } from '../host/host.js';
import type { MountTable } from '../host/table.js';
import { isTrustedOwner } from '../host/trust.js';

const FORMAT_VERSION = 1;
const MAX_RECORD_BYTES = 2 ** 20;

export interface RecordContext {
  runDir: string;
  limits: CallOptions;
}

// 64-bit FNV-1a. It is part of the stored format: every release must find a record under one name.
function hash(key: string): string {
  let state = 0xcbf29ce484222325n;
  for (const byte of pathToBytes(key)) {
    state = BigInt.asUintN(64, (state ^ BigInt(byte)) * 0x100000001b3n);
  }
  return state.toString(16).padStart(16, '0');
}

const READABLE_LENGTH = 80;

function readableOf(key: string): string {
  return key.replace(/[^\w@]+/g, '-').replace(/^-/, '');
}

/** A name that a person can recognise, and that no other key has. */
export function fileNameFor(key: string): string {
  return `${readableOf(key).slice(-READABLE_LENGTH)}-${hash(key)}`;
}

function folderOf(kind: string, { runDir, limits }: RecordContext): string {
  return childOf(runDir, hostOf(limits).recordFolder + kind);
}

function recordPath(kind: string, key: string, context: RecordContext): string {
  return `${folderOf(kind, context)}/${fileNameFor(key)}.json`;
}

/** Processes in other mount namespaces may share `runDir`, and see other things at a path. */
function namespaceOf({ limits }: RecordContext): string | undefined {
  const host = hostOf(limits);
  try {
    return host.recordFolder || host.namespace;
  } catch {
    return undefined;
  }
}

function readStored(path: string, { limits }: RecordContext): Promise<FileEntry | undefined> {
  // Records are only ever renamed into place.
  return readFile(path, limits, MAX_RECORD_BYTES, { whileWritten: true });
}

function dataOf(file: FileEntry | undefined, key: string): unknown {
  if (!file || !isTrustedOwner(file.uid)) return undefined;
  try {
    const stored = JSON.parse(file.contents.toString()) as Record<string, unknown>;
    return stored.version === FORMAT_VERSION && stored.key === key ? stored.data : undefined;
  } catch {
    return undefined;
  }
}

const UNREADABLE = ['EACCES', 'ENOTDIR', 'EISDIR', 'EINVAL', 'EFBIG', 'ERR_UNSAFE_SYMLINK'];

/** The record's data, which the caller must check. One that can't be read or trusted is absent. */
export async function readRecord(
  kind: string,
  key: string,
  context: RecordContext,
): Promise<unknown> {
  const path = recordPath(kind, key, context);
  return dataOf(await readStored(path, context).catch(ignoring(...UNREADABLE)), key);
}

const MOST_LISTED = 1000;

/** Gives a test that is false for a key which had no record. It never rejects. */
export async function listRecords(
  kind: string,
  context: RecordContext,
): Promise<(key: string) => boolean> {
  const names = await listNames(folderOf(kind, context), context.limits, MOST_LISTED).catch(
    () => {},
  );
  if (!names || names.length === MOST_LISTED) return () => true;
  const starts = new Set(names.map((name) => name.slice(0, name.lastIndexOf('-'))));
  return (key) => starts.size > 0 && starts.has(readableOf(key).slice(-READABLE_LENGTH));
}

export async function writeRecord(
  kind: string,
  key: string,
  data: unknown,
  context: RecordContext,
  seen?: Replacement['seen'],
): Promise<void> {
  const path = recordPath(kind, key, context);
  const contents = `${JSON.stringify({ version: FORMAT_VERSION, key, data, namespace: namespaceOf(context) })}\n`;
  const write = (): Promise<unknown> =>
    replaceFile(path, { contents, mode: 0o600, seen }, context.limits);
  await write().catch(async (error: unknown) => {
    if (!hasCode(error, 'ENOENT')) throw error;
    await makeDirectories(parentOf(path), { mode: 0o755 }, context.limits);
    await write();
  });
}

export async function removeRecord(
  kind: string,
  key: string,
  context: RecordContext,
): Promise<void> {
  await removeEntry(
    { path: recordPath(kind, key, context), type: 'file' },
    {},
    context.limits,
  ).catch(ignoring('ENOENT', 'ENOTDIR'));
}

/** Stores what `change` makes of the data; undefined removes it. It runs again if another process came first. */
export async function updateRecord(
  kind: string,
  key: string,
  change: (data: unknown) => unknown,
  context: RecordContext,
): Promise<void> {
  const path = recordPath(kind, key, context);
  const delayMs = (error: unknown, tries: number): number | undefined =>
    isRaced(error) || isBeingWritten(error) ? jitter(tries) : undefined;
  await retry({ delayMs }, async () => {
    const seen = await readStored(path, context).then(
      (file) => file ?? ({ type: 'absent' } as const),
      ignoring(...UNREADABLE),
    );
    const file = seen?.type === 'absent' ? undefined : seen;
    const data = change(dataOf(file, key));
    if (data !== undefined) await writeRecord(kind, key, data, context, seen);
    else if (file) await removeEntry(file, {}, context.limits);
  });
}

/** For records whose key is a path. */
export interface StaleRule {
  kind: string;
  /** `table` is newer than the record. */
  isStale(
    path: string,
    data: unknown,
    table: MountTable,
    limits: CallOptions,
  ): boolean | Promise<boolean>;
}

const SWEEP_BATCH = 64;

/** Whether a record of this name may be that of a path at or below one of `tops`. */
function namedBelow(tops: string[]): (name: string) => boolean {
  const starts = new Set(tops.map((top) => readableOf(top).replace(/-$/, '')));
  return (name) =>
    name.lastIndexOf('-') >= READABLE_LENGTH ||
    Array.from(name.matchAll(/-/g)).some(({ index }) => starts.has(name.slice(0, index)));
}

/** Removes the stale records that were written in this mount namespace. */
export async function sweepRecords(
  rule: StaleRule,
  context: RecordContext,
  below?: string[],
): Promise<void> {
  const { limits } = context;
  const folder = folderOf(rule.kind, context);
  const isChosen = below ? namedBelow(below) : () => true;
  const names = (await listNames(folder, limits)).filter(
    (name) => name.endsWith('.json') && isChosen(name),
  );
  const own = namespaceOf(context);
  while (own && names.length > 0) {
    const reads = names
      .splice(0, SWEEP_BATCH)
      .map((name) => readStored(childOf(folder, name), context));
    const files = await Promise.all(reads.map((read) => read.catch(ignoring(...UNREADABLE))));
    const table = await mountsOf(limits).all();
    await Promise.allSettled(
      files.map(async (file) => {
        if (!file) return;
        const { key, namespace } = JSON.parse(file.contents.toString());
        const data = namespace === own ? dataOf(file, key) : undefined;
        // It fails if the record has been written again.
        if (data && (await rule.isStale(key, data, table, limits)))
          await removeEntry(file, {}, limits);
      }),
    );
  }
}
