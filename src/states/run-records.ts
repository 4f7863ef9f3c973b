// Small JSON files in `runDir`, for what must outlive a process: `<runDir>/<kind>/<name>.json`,
// holding `{ version, key, data }`.
import { pathToBytes } from '../bytes.js';
import { ignoring } from '../errors.js';
import { readFile, replaceFile } from '../fs/contents.js';
import { makeDirectories, removeEntry } from '../fs/entries.js';
import { isTrustedOwner } from '../fs/trust.js';
import type { CallOptions } from '../limits.js';
import { childOf, parentOf } from '../paths.js';

const FORMAT_VERSION = 1;
const MAX_RECORD_BYTES = 2 ** 20;

export interface RecordContext {
  runDir: string;
  limits: CallOptions;
}

// 64-bit FNV-1a. node:crypto would add milliseconds to every start.
function hash(key: string): string {
  let state = 0xcbf29ce484222325n;
  for (const byte of pathToBytes(key)) {
    state = BigInt.asUintN(64, (state ^ BigInt(byte)) * 0x100000001b3n);
  }
  return state.toString(16).padStart(16, '0');
}

function recordPath(kind: string, key: string, { runDir }: RecordContext): string {
  const readable = key
    .replace(/[^\w@]+/g, '-')
    .replace(/^-/, '')
    .slice(-80);
  return childOf(runDir, `${kind}/${readable}-${hash(key)}.json`);
}

/** The record's data, which the caller must check. One that can't be read or trusted is absent. */
export async function readRecord(
  kind: string,
  key: string,
  context: RecordContext,
): Promise<unknown> {
  const file = await readFile(
    recordPath(kind, key, context),
    context.limits,
    MAX_RECORD_BYTES,
  ).catch(ignoring('EACCES', 'ENOTDIR', 'EISDIR', 'EINVAL', 'EFBIG', 'ERR_UNSAFE_SYMLINK'));
  if (!file || !isTrustedOwner(file.uid)) return undefined;
  try {
    const stored = JSON.parse(file.contents.toString()) as Record<string, unknown>;
    return stored.version === FORMAT_VERSION && stored.key === key ? stored.data : undefined;
  } catch {
    return undefined;
  }
}

export async function writeRecord(
  kind: string,
  key: string,
  data: unknown,
  context: RecordContext,
): Promise<void> {
  const path = recordPath(kind, key, context);
  const contents = `${JSON.stringify({ version: FORMAT_VERSION, key, data })}\n`;
  await makeDirectories(parentOf(path), { mode: 0o755 }, context.limits);
  await replaceFile(path, { contents, mode: 0o600 }, context.limits);
}

export async function removeRecord(
  kind: string,
  key: string,
  context: RecordContext,
): Promise<void> {
  await removeEntry(recordPath(kind, key, context), 'file', context.limits).catch(
    ignoring('ENOENT', 'ENOTDIR'),
  );
}
