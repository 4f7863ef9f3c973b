// Changes to the text of an fstab. Every byte outside the lines concerned stays.
import { cleanPath, isWithin, nearest } from '../base/paths.js';
import { type FstabEntry, type FstabFields, formatFstabEntry, parseFstab } from './parse.js';

// The six fields; what follows them is a comment, or a carriage return.
const FIELDS = /^(?:[ \t]*[^ \t\r]+(?:\r+[^ \t\r]+)*){1,6}/;

interface Line {
  /** Undefined once it is removed. */
  text: string | undefined;
  entry?: FstabEntry | undefined;
  /** The entry's source and mount point, cleaned. */
  source?: string;
  target?: string;
}

function countMentions({ source, target }: Line, counts: Map<string, number>): void {
  for (const path of [source, target]) {
    if (path?.[0] === '/') nearest(path, (at) => void counts.set(at, (counts.get(at) ?? 0) + 1));
  }
}

/** Entries are never changed, so the `line` of one is not kept up with the edits. */
export class FstabText {
  readonly #byteOrderMark: string;
  readonly #lines: Line[];
  readonly #lineOf = new Map<FstabEntry, Line>();
  /** The lines that have, or had, each mount point. */
  readonly #byTarget = new Map<string, Line[]>();
  readonly #ending: string;
  /** For each path, how many mount points and sources are, or were, at or below it. */
  #mentions: Map<string, number> | undefined;
  readonly #withPathsInOptions: FstabEntry[] = [];
  /** Whether lines have only been added at the end, so that it is as if its text had been parsed. */
  isOnlyExtended = true;

  constructor(text: string, entries: readonly FstabEntry[] = parseFstab(text).entries) {
    this.#byteOrderMark = text.startsWith('\ufeff') ? '\ufeff' : '';
    this.#lines = text
      .slice(this.#byteOrderMark.length)
      .split('\n')
      .map((line) => ({ text: line }));
    this.#ending = this.#lines[0]?.text?.endsWith('\r') ? '\r' : '';
    for (const entry of entries) this.#index(this.#lines[entry.line - 1] as Line, entry);
  }

  get entries(): readonly FstabEntry[] {
    return this.#lines.map(({ entry }) => entry).filter((entry) => entry !== undefined);
  }

  /** The entries for any of these mount points, in the file's order. */
  at(targets: readonly string[]): FstabEntry[] {
    const found = targets.flatMap((target) => this.#byTarget.get(target) ?? []);
    return (found.length > 1 ? this.#lines : found)
      .filter(({ target }) => target !== undefined && targets.includes(target))
      .flatMap(({ entry }) => entry ?? []);
  }

  /**
   * Undefined unless `entry` is the last line and no other mount point or source lies at or below
   * its own. Then only these, whose options have paths, can have anything to do with it.
   */
  suspectsOfLast(entry: FstabEntry): readonly FstabEntry[] | undefined {
    const line = this.#lines.at(-2);
    const isLast = line?.entry === entry && !this.#lines.at(-1)?.entry;
    const isAlone = isLast && this.#mentionsWithin(line.target as string) === 1;
    return isAlone ? this.#withPathsInOptions : undefined;
  }

  toString(): string {
    const texts = this.#lines.map(({ text }) => text).filter((text) => text !== undefined);
    return `${this.#byteOrderMark}${texts.join('\n')}`;
  }

  update(entry: FstabEntry, fields: FstabFields): void {
    const line = this.#lineOf.get(entry) as Line;
    this.isOnlyExtended = false;
    const rest = line.text?.replace(FIELDS, '') ?? '';
    const tail = /^(?:[ \t]+#|[ \t]*\r?$)/.test(rest) ? rest : '';
    line.text = `${formatFstabEntry(fields)}${tail}`;
    this.#index(line, { ...entry, ...fields });
  }

  /** Adds a line at the end or, since order matters at boot, before the first that needs it. */
  add(fields: FstabFields): FstabEntry {
    const lines = this.#lines;
    const isBelow = (path = ''): boolean => path[0] === '/' && isWithin(path, fields.target);
    const next =
      this.#mentionsWithin(fields.target) === 0
        ? -1
        : lines.findIndex(
            ({ entry, source, target }) => entry && (isBelow(target) || isBelow(source)),
          );
    if (next >= 0) this.isOnlyExtended = false;
    if (next < 0 && lines.at(-1)?.text !== '') lines.push({ text: '' });
    const at = next < 0 ? lines.length - 1 : next;
    const line = { text: `${formatFstabEntry(fields)}${this.#ending}` };
    lines.splice(at, 0, line);
    const entry = { ...(parseFstab(line.text).entries[0] ?? fields), line: at + 1 };
    this.#index(line, entry);
    return entry;
  }

  /** Moves a line, byte for byte, to just below another. */
  moveBelow(entry: FstabEntry, anchor: FstabEntry): void {
    this.isOnlyExtended = false;
    const lines = this.#lines;
    const line = this.#lineOf.get(entry) as Line;
    if (lines.at(-1)?.text !== '') lines.push({ text: '' });
    lines.splice(lines.indexOf(line), 1);
    lines.splice(lines.indexOf(this.#lineOf.get(anchor) as Line) + 1, 0, line);
  }

  remove(entry: FstabEntry): void {
    this.isOnlyExtended = false;
    const line = this.#lineOf.get(entry) as Line;
    // The line before the last keeps its newline.
    line.text = line === this.#lines.at(-1) ? '' : undefined;
    line.entry = undefined;
  }

  #index(line: Line, entry: FstabEntry): void {
    line.entry = entry;
    line.source = entry.source[0] === '/' ? cleanPath(entry.source) : '';
    line.target = cleanPath(entry.target);
    if (!this.#byTarget.get(line.target)?.push(line)) this.#byTarget.set(line.target, [line]);
    this.#lineOf.set(entry, line);
    if (entry.options.some((word) => word.includes('/'))) this.#withPathsInOptions.push(entry);
    if (this.#mentions) countMentions(line, this.#mentions);
  }

  #mentionsWithin(path: string): number {
    if (!this.#mentions) {
      this.#mentions = new Map();
      for (const line of this.#lines) countMentions(line, this.#mentions);
    }
    return this.#mentions.get(path) ?? 0;
  }
}
