// Changes to the text of an fstab. Every byte outside the lines concerned stays.
import { cleanPath, isWithin } from '../paths.js';
import { type FstabEntry, type FstabFields, formatFstabEntry, parseFstab } from './fstab.js';

// A byte order mark, the six fields, and a comment or carriage return after them.
const LINE_PARTS = /^(\ufeff?)(?:[ \t]*[^ \t\r]+(?:\r+[^ \t\r]+)*){1,6}(.*)$/s;

export class FstabText {
  #lines: string[];
  #entries: FstabEntry[];

  constructor(text: string) {
    this.#lines = text.split('\n');
    this.#entries = parseFstab(text).entries;
  }

  get entries(): readonly FstabEntry[] {
    return this.#entries;
  }

  toString(): string {
    return this.#lines.join('\n');
  }

  update(entry: FstabEntry, fields: FstabFields): void {
    const [, mark = '', rest = ''] = LINE_PARTS.exec(this.#lines[entry.line - 1] ?? '') ?? [];
    const tail = rest.trim().startsWith('#') || rest.trim() === '' ? rest : '';
    this.#lines[entry.line - 1] = `${mark}${formatFstabEntry(fields)}${tail}`;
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
    const mark = line === 1 && this.#lines[0]?.startsWith('\ufeff') ? '\ufeff' : '';
    this.#lines[0] = this.#lines[0]?.slice(mark.length) ?? '';
    this.#lines.splice(line - 1, removed, ...added);
    this.#lines[0] = `${mark}${this.#lines[0] ?? ''}`;
    for (const entry of this.#entries) if (entry.line >= line) entry.line += added.length - removed;
  }
}
