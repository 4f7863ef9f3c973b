// Changes to the text of an fstab. Every byte outside the lines concerned stays.
import { cleanPath, isWithin } from '../paths.js';
import { type FstabEntry, type FstabFields, formatFstabEntry, parseFstab } from './fstab.js';

// The six fields; what follows them is a comment, or a carriage return.
const FIELDS = /^(?:[ \t]*[^ \t\r]+(?:\r+[^ \t\r]+)*){1,6}/;

export class FstabText {
  readonly #byteOrderMark: string;
  #lines: string[];
  #entries: FstabEntry[];

  constructor(text: string) {
    this.#byteOrderMark = text.startsWith('\ufeff') ? '\ufeff' : '';
    this.#lines = text.slice(this.#byteOrderMark.length).split('\n');
    this.#entries = parseFstab(text).entries;
  }

  get entries(): readonly FstabEntry[] {
    return this.#entries;
  }

  toString(): string {
    return `${this.#byteOrderMark}${this.#lines.join('\n')}`;
  }

  update(entry: FstabEntry, fields: FstabFields): void {
    const rest = this.#lines[entry.line - 1]?.replace(FIELDS, '') ?? '';
    const tail = /^(?:[ \t]+#|[ \t]*\r?$)/.test(rest) ? rest : '';
    this.#lines[entry.line - 1] = `${formatFstabEntry(fields)}${tail}`;
    Object.assign(entry, fields);
  }

  /** Adds a line at the end or, since order matters at boot, before the first that needs it. */
  add(fields: FstabFields): void {
    const lines = this.#lines;
    const ending = lines[0]?.endsWith('\r') ? '\r' : '';
    const isBelow = (path: string): boolean =>
      path[0] === '/' && isWithin(cleanPath(path), fields.target);
    const next = this.#entries.find(({ source, target }) => isBelow(target) || isBelow(source));
    if (!next && lines.at(-1) !== '') lines.push('');
    const line = next?.line ?? lines.length;
    this.#splice(line, 0, `${formatFstabEntry(fields)}${ending}`);
    this.#entries.splice(next ? this.#entries.indexOf(next) : this.#entries.length, 0, {
      ...fields,
      line,
    });
  }

  remove(entry: FstabEntry): void {
    this.#entries.splice(this.#entries.indexOf(entry), 1);
    // The line before keeps its newline.
    if (entry.line === this.#lines.length) this.#lines.push('');
    this.#splice(entry.line, 1);
  }

  #splice(line: number, removed: number, ...added: string[]): void {
    this.#lines.splice(line - 1, removed, ...added);

    for (const entry of this.#entries) if (entry.line >= line) entry.line += added.length - removed;
  }
}
