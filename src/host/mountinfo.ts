import { pathFromBytes } from '../base/bytes.js';
import { expected } from '../base/fields.js';
import { splitOptions, unescapeField } from './escapes.js';

/** How mounts and unmounts spread to and from a mount; see mount_namespaces(7). */
export type Propagation = 'private' | 'shared' | 'slave' | 'unbindable';

/** One line of mountinfo; see proc_pid_mountinfo(5). */
export interface MountEntry {
  /** The kernel uses an id again once its mount is gone. */
  id: number;
  parentId: number;
  /** `major:minor`; the same for all mounts of one superblock. */
  device: string;
  target: string;
  source: string;
  fstype: string;
  /** The directory of the filesystem that is seen at `target`. */
  root: string;
  /** The options of this mount alone. */
  options: string[];
  /** The options that all mounts of the superblock share. */
  superOptions: string[];
  /** `shared` if it is both shared and a slave; `master` then tells. */
  propagation: Propagation;
  peerGroup?: number;
  master?: number;
}

/** A parser's input: text, or bytes that need not be UTF-8. */
export function readText(input: string | Uint8Array): string {
  if (typeof input === 'string') return input;
  if (input instanceof Uint8Array) return pathFromBytes(input);
  throw expected('text', 'a string or a Buffer', input);
}

function readWords(field: string): string[] {
  const words = splitOptions(field);
  return field.includes('\\') ? words.map(unescapeField) : words;
}

// The source may be empty, and a path may hold a raw carriage return.
const LINE =
  /^(\d+) (\d+) (\d+:\d+) ([^ ]+) ([^ ]+) ([^ ]+)((?: [^ ]+)*?) - ([^ ]+) ([^ ]*) (.*)$/s;

export function parseMountinfoLine(line: string): MountEntry | undefined {
  const match = LINE.exec(line) as string[] | null;
  if (!match) return undefined;
  const entry: MountEntry = {
    id: Number(match[1]),
    parentId: Number(match[2]),
    device: match[3] ?? '',
    target: unescapeField(match[5] ?? ''),
    source: unescapeField(match[9] ?? ''),
    fstype: unescapeField(match[8] ?? ''),
    root: unescapeField(match[4] ?? ''),
    options: readWords(match[6] ?? ''),
    superOptions: readWords(match[10] ?? ''),
    propagation: 'private',
  };
  for (const tag of match[7] ? match[7].split(' ') : []) {
    if (tag.startsWith('shared:')) entry.peerGroup = Number(tag.slice(7));
    else if (tag.startsWith('master:')) entry.master = Number(tag.slice(7));
    else if (tag === 'unbindable') entry.propagation = 'unbindable';
  }
  if (entry.peerGroup !== undefined) entry.propagation = 'shared';
  else if (entry.master !== undefined) entry.propagation = 'slave';
  return entry;
}

/** Parses the text of a mountinfo file. Like libmount, it passes over lines that are not entries. */
export function parseMountinfo(text: string | Uint8Array): MountEntry[] {
  return readText(text)
    .split('\n')
    .flatMap((line) => parseMountinfoLine(line) ?? []);
}
