// A file in fstab's format, as a list of states.
import paths from 'node:path';
import { pathFromBytes } from '../../base/bytes.js';
import { parseLines } from '../../fstab/parse.js';
import type { Loaded } from '../loaded.js';
import { invalid } from '../problems.js';
import type { Sources } from '../sources.js';
import { pathToRead, typeAt } from '../tree.js';
import { statesOfLines } from './lines.js';

const SALT_EXTENSION = /\.(sls|ya?ml|json)$/;
const FSTAB_NAME = /fstab[^/]*$|\/fstab\.d\/[^/]+$/i;
// Jinja, JSON, an item of a list, or a key with nothing after it.
const SALT_LINE = /^[ \t]*(?:\{|- |[^#\s].*:[ \t\r]*$)/m;

function textOf(file: string, sources: Sources): string {
  return pathFromBytes(sources.read(pathToRead(file), file));
}

function namesSls(operand: string, roots: string[]): boolean {
  if (operand.includes('/')) return false;
  const name = operand.replaceAll('.', '/');
  return (roots.length > 0 ? roots : ['.']).some((root) =>
    [`${name}.sls`, `${name}/init.sls`].some((file) => typeAt(paths.join(root, file))),
  );
}

function hasMountLine(text: string): boolean {
  for (const parsed of parseLines(text))
    if ('target' in parsed && (parsed.target[0] === '/' || parsed.fstype === 'swap')) return true;
  return false;
}

/** Two of three must say so: its name, a line that mounts something, and no line of Salt's. */
export async function isFstab(file: string, roots: string[], sources: Sources): Promise<boolean> {
  if (SALT_EXTENSION.test(file) || namesSls(file, roots)) return false;
  if ((typeAt(file) ?? 'directory') === 'directory') return false;
  const text = await sources.whenClosed(() => textOf(file, sources));
  const signs = [FSTAB_NAME.test(file), hasMountLine(text), !SALT_LINE.test(text)];
  return signs.filter(Boolean).length >= 2;
}

/** For a file that `isFstab` has read. */
export function loadFstab(file: string, sources: Sources): Loaded {
  const text = textOf(file, sources);
  if (/^[^\n]{0,3}\0.\0/s.test(text))
    throw invalid({ file, line: 1 }, "mount(8) can't read UTF-16; save the file as UTF-8");
  return statesOfLines(file, parseLines(text), sources.host);
}
