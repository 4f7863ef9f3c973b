// /etc/nfsmount.conf: the options that a host gives its NFS mounts. See nfsmount.conf(5).
import { ignoring } from '../../../base/errors.js';
import type { CallOptions } from '../../../base/limits.js';
import { cleanPath, parentOf } from '../../../base/paths.js';
import { listMatching, readTextFile } from '../../../fs/text-files.js';
import { parseSize } from '../../options.js';

const CONFIG = '/etc/nfsmount.conf';
const MAX_FILES = 100;

/** One `key = value`. The section's name and the key are in lower case. */
export interface Assignment {
  section: string;
  /** What follows the section's name in quotes. */
  subject: string | undefined;
  key: string;
  value: string;
}

type Section = Pick<Assignment, 'section' | 'subject'>;

function readHeader(line: string): Section | undefined {
  const [, name, subject] = /^\[([^\]"]*)(?:"([^\]"]*)"[^\]]*)?\]/.exec(line) ?? [];
  return name === undefined ? undefined : { section: name.trim().toLowerCase(), subject };
}

function readValue(text: string): string | undefined {
  const [quote] = /^["']/.exec(text) ?? [];
  if (!quote) return text.replace(/[#;].*/s, '').trimEnd();
  const end = text.indexOf(quote, 1);
  return end < 0 ? undefined : text.slice(1, end);
}

/** Like mount.nfs, it passes over lines that it can't read. An included file starts in `section`. */
export function parseNfsConfig(text: string, section?: Section): Assignment[] {
  const assignments: Assignment[] = [];
  let current = section;
  for (const raw of text.replace(/\\\r?\n/g, ' ').split(/\r\n?|\n/)) {
    const line = raw.trim();
    if (line.startsWith('[')) current = readHeader(line);
    const equals = /^[[#;=]/.test(line) ? -1 : line.indexOf('=');
    const value = equals < 0 ? undefined : readValue(line.slice(equals + 1).trimStart());
    if (!current || !value) continue;
    assignments.push({ ...current, key: line.slice(0, equals).trim().toLowerCase(), value });
  }
  return assignments;
}

async function load(
  path: string,
  section: Section | undefined,
  budget: { files: number },
  limits: CallOptions,
): Promise<Assignment[]> {
  // A file may include itself.
  const text = budget.files-- > 0 && (await readTextFile(path, limits).catch(ignoring('EACCES')));
  const assignments: Assignment[] = [];
  for (const one of parseNfsConfig(text || '', section)) {
    if (one.key !== 'include') {
      assignments.push(one);
      continue;
    }
    const name = one.value.replace(/^-/, '');
    const included = cleanPath(name.startsWith('/') ? name : `${parentOf(path)}/${name}`);
    assignments.push(...(await load(included, one, budget, limits)));
  }
  return assignments;
}

const ALIASES = new Map(Object.entries({ background: 'bg', foreground: 'fg' }));
const OPPOSITES = new Map(
  Object.entries({ bg: 'fg', fg: 'bg', hard: 'soft', soft: 'hard', ro: 'rw', rw: 'ro' }),
);

function wordOf(name: string, value: string): string {
  const key = ALIASES.get(name) ?? name;
  if (/^true$/i.test(value)) return key;
  if (/^false$/i.test(value)) {
    return OPPOSITES.get(key) ?? (key.startsWith('no') ? key.slice(2) : `no${key}`);
  }
  return `${key}=${/\d[kmg]$/i.test(value) ? (parseSize(value) ?? value) : value}`;
}

/** The words for one mount, the most specific last. `defaultvers` and `defaultproto` are among them. */
export function wordsFor(
  assignments: readonly Assignment[],
  host: string | undefined,
  target: string | undefined,
): string[] {
  const within = (section: string, subject?: string): Assignment[] =>
    assignments.filter(
      (one) => one.section === section && one.subject?.toLowerCase() === subject?.toLowerCase(),
    );
  const expand = (value: string): string | undefined =>
    value.startsWith('$')
      ? process.env[value.slice(1)] ||
        within('environment').findLast(({ key }) => key === value.slice(1).toLowerCase())?.value
      : value;
  const values = new Map<string, string>();
  for (const { key, value } of [
    ...within('nfsmount_global_options'),
    ...(host === undefined ? [] : within('server', host)),
    ...(target === undefined ? [] : within('mountpoint', target)),
  ]) {
    const expanded = expand(value);
    if (expanded === undefined) continue;
    values.delete(key);
    values.set(key, expanded);
  }
  return [...values]
    .map(([key, value]) => wordOf(key, value))
    .filter((word) => word !== 'nosloppy');
}

export async function configuredWords(
  host: string | undefined,
  target: string | undefined,
  limits: CallOptions,
): Promise<string[]> {
  const budget = { files: MAX_FILES };
  const assignments: Assignment[] = [];
  const dropIns = await listMatching(`${CONFIG}.d`, /^[^.].*\.conf$/s, limits);
  for (const path of [CONFIG, ...dropIns]) {
    assignments.push(...(await load(path, undefined, budget, limits)));
  }
  return wordsFor(assignments, host, target);
}
