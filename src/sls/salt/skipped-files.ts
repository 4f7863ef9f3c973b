// A skipped `file.append` is left to Salt. A `file.managed` of the same file would then delete the
// appended line at every run, so whatever overwrites or removes such a file is skipped as well.
import { cleanPath, isWithin } from '../../base/paths.js';
import { inspect } from '../../fs/entries.js';
import { flagOf } from '../modules/arguments.js';
import { expandHome } from '../modules/file.js';
import { CONTENT_ARGUMENTS } from '../modules/file-contents.js';
import { formatOrigin, located, publicOrigin, quote } from '../problems.js';
import type { Sources } from '../sources.js';
import type { Chunk } from './chunks.js';

const FILE_MODULES = ['file', 'ini', 'xml'];
const RESOLVE_TIMEOUT_MS = 2000;

function flag({ args }: Chunk, name: string): boolean | undefined {
  return flagOf(args.get(name)?.value ?? null);
}

function destroysContents(chunk: Chunk): boolean {
  if (chunk.module !== 'file') return false;
  if (chunk.fun === 'symlink') return flag(chunk, 'force') === true;
  if (chunk.fun !== 'managed') return chunk.fun === 'absent';
  const hasContents = CONTENT_ARGUMENTS.some((name) => chunk.args.has(name));
  return hasContents && flag(chunk, 'replace') !== false;
}

/** The path as it is written, and where it leads now. */
async function spellingsOf(given: unknown, sources: Sources, noFollow = false): Promise<string[]> {
  const path = typeof given === 'string' ? expandHome(given) : '';
  if (!path.startsWith('/')) return [];
  const limits = { ...sources.onHost, timeoutMs: RESOLVE_TIMEOUT_MS };
  // Files are also checked where the path can't be looked at, or the addon does not load.
  const found = await inspect(cleanPath(path), limits, { noFollow }).catch(() => undefined);
  return [cleanPath(path), found?.path ?? cleanPath(path)];
}

/** For each chunk that would destroy a file which one of `skipped` names, why it is skipped too. */
export async function findOverwriters(
  chunks: Chunk[],
  skipped: Chunk[],
  sources: Sources,
): Promise<Map<Chunk, string>> {
  const named: [path: string, by: Chunk][] = [];
  const addNamed = async (chunk: Chunk, given: unknown): Promise<void> => {
    for (const path of await spellingsOf(given, sources)) named.push([path, chunk]);
  };
  for (const chunk of skipped.filter(({ module }) => FILE_MODULES.includes(module))) {
    await addNamed(chunk, chunk.name);
    // What a skipped copy or move takes must still be there for it.
    if (/^(copy|rename)$/.test(chunk.fun)) await addNamed(chunk, chunk.args.get('source')?.value);
  }
  const reasons = new Map<Chunk, string>();
  const examine = async (chunk: Chunk): Promise<void> => {
    const own = await spellingsOf(chunk.name, sources, chunk.fun !== 'managed');
    const [path, by] =
      named.find(([path, by]) => by !== chunk && own.some((one) => isWithin(path, one))) ?? [];
    if (!by) return;
    const other = `the skipped ${by.module}.${by.fun} at ${formatOrigin(by.origin)}`;
    const message = `it would overwrite or remove ${quote(path as string)}, which ${other} names`;
    reasons.set(chunk, located(publicOrigin(chunk.origin), message));
  };
  if (named.length > 0) await Promise.all(chunks.filter(destroysContents).map(examine));
  return reasons;
}
