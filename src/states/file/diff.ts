// What a report says of a file's old and new contents.
import { isUtf8 } from 'node:buffer';
import { messageOf } from '../../base/errors.js';
import type { Change } from '../../engine/state.js';

export const MAX_DIFF_BYTES = 256 * 1024;
// A diff takes time in proportion to the square of this.
const MAX_CHANGED_LINES = 2000;

/** A change of contents. `diff` is a unified diff, unless that is hidden, binary or too large. */
export interface ContentsChange extends Change {
  diff?: string;
}

export const HIDDEN_CHANGE: ContentsChange = {
  field: 'contents',
  from: '(hidden)',
  to: '(hidden)',
};

function isText(bytes: Buffer): boolean {
  return bytes.length <= MAX_DIFF_BYTES && !bytes.includes(0) && isUtf8(bytes);
}

function sizeText(size: number): string {
  return `${size} ${size === 1 ? 'byte' : 'bytes'}`;
}

// Each `import()` goes through the loader, even for a module that it has.
let library: typeof import('diff') | undefined;

/** What the library would give for a file that was empty or missing. */
function allAdded(text: string): string | undefined {
  const lines = text.split('\n');
  const endsLine = lines.at(-1) === '';
  if (endsLine) lines.pop();
  if (lines.length === 0 || lines.length > MAX_CHANGED_LINES) return undefined;
  const end = endsLine ? '' : '\\ No newline at end of file\n';
  return `@@ -0,0 +1,${lines.length} @@\n+${lines.join('\n+')}\n${end}`;
}

async function unifiedDiff(before: Buffer, after: Buffer): Promise<string | undefined> {
  if (before.length === 0) return allAdded(after.toString());
  library ??= await import('diff');
  const { structuredPatch } = library;
  const options = { context: 3, maxEditLength: MAX_CHANGED_LINES };
  const patch = structuredPatch('', '', before.toString(), after.toString(), '', '', options);
  const range = (start: number, count: number): string =>
    `${count === 0 ? start - 1 : start},${count}`;
  const lines = patch?.hunks.flatMap((hunk) => [
    `@@ -${range(hunk.oldStart, hunk.oldLines)} +${range(hunk.newStart, hunk.newLines)} @@`,
    ...hunk.lines,
  ]);
  return lines?.length ? `${lines.join('\n')}\n` : undefined;
}

export function describeSizes(
  old: { size: number } | undefined,
  wanted: { size: number },
): ContentsChange {
  return { field: 'contents', from: old ? sizeText(old.size) : null, to: sizeText(wanted.size) };
}

/** `old` is undefined for a new file, and lacks `contents` if they were too large to read. */
export async function describeContents(
  old: { size: number; contents?: Buffer } | undefined,
  wanted: { size: number; contents: Buffer },
  warn: (warning: string) => void,
): Promise<ContentsChange> {
  const change = describeSizes(old, wanted);
  const before = old ? old.contents : Buffer.alloc(0);
  if (!before || !isText(before) || !isText(wanted.contents)) return change;
  const diff = await unifiedDiff(before, wanted.contents).catch((error: unknown) =>
    warn(`could not make the diff: ${messageOf(error)}`),
  );
  return diff ? { ...change, diff } : change;
}
