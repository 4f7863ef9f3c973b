import { escapeField, unescapeField } from '../host/escapes.js';
import { readText } from '../host/mountinfo.js';
import { splitWords } from '../host/option-words.js';

/** One line of fstab(5). */
export interface FstabEntry {
  source: string;
  target: string;
  fstype: string;
  options: string[];
  dump: number;
  pass: number;
  /** Counted from 1. */
  line: number;
}

/** A line that mount(8) would ignore. Its text is left out, since it may hold a password. */
export interface FstabProblem {
  line: number;
  message: string;
}

/** What `parseFstab` found: the entries, and the lines that are not one. */
export interface Fstab {
  entries: FstabEntry[];
  problems: FstabProblem[];
}

const FIELDS = /[^ \t]+/g;
// To mount(8), a file with the old Mac line ends is one line, and most often a comment.
export const HIDDEN_LINES = /\r[ \t]*[^\s#]/;
export const BARE_RETURNS =
  'a lone carriage return does not end a line; save the file with LF line ends';

/** The cause that an editor would not show, or else `cause`. */
function problem(text: string, line: number, cause: string): FstabProblem {
  if (HIDDEN_LINES.test(text)) return { line, message: BARE_RETURNS };
  if (/[^\S \t\r\v\f]/.test(text))
    return { line, message: 'it holds a no-break space; fields are parted by plain ones or tabs' };
  if (/(?![\t\r])[\p{Cc}\p{Cf}]/u.test(text))
    return { line, message: 'it holds an invisible character, such as those of a colour code' };
  return { line, message: cause };
}

function parseLine(text: string, line: number): FstabEntry | FstabProblem | undefined {
  if (text.includes('\0')) {
    return { line, message: 'it holds a NUL byte; if the file is UTF-16, save it as UTF-8' };
  }
  const [source, target, fstype, options = '', dump = '0', pass = '0'] =
    text.replace(/\r$/, '').match(FIELDS) ?? [];
  if (source === undefined || source.startsWith('#')) {
    return HIDDEN_LINES.test(text) ? { line, message: BARE_RETURNS } : undefined;
  }
  if (target === undefined || fstype === undefined) {
    return problem(text, line, 'it needs at least a source, a mount point and a type');
  }
  if (dump[0] === '#' || pass[0] === '#')
    return problem(text, line, 'fields 5 and 6 must be numbers; a comment can follow only those');
  if (!/^[-+]?\d{1,9}$/.test(dump) || !/^[-+]?\d{1,9}$/.test(pass)) {
    const isInOptions = options.endsWith(',') || dump[0] === ',';
    const cure = isInOptions
      ? 'separate options by a comma alone, with no space'
      : 'write a space in a path as \\040, and none between options';
    return problem(text, line, `fields 5 and 6 must be numbers; ${cure}`);
  }
  return {
    source: unescapeField(source),
    target: unescapeField(target),
    fstype: unescapeField(fstype),
    options: splitWords(unescapeField(options)),
    dump: Number(dump),
    pass: Number(pass),
    line,
  };
}

/** Each entry and problem in turn, so that a long file can be parsed a little at a time. */
export function* parseLines(text: string, firstLine = 1): Generator<FstabEntry | FstabProblem> {
  const lines = (firstLine === 1 ? text.replace(/^\ufeff/, '') : text).split('\n');
  for (const [index, line] of lines.entries()) {
    const parsed = parseLine(line, index + firstLine);
    if (parsed) yield parsed;
  }
}

/** Parses an fstab as libmount does. A line that is not an entry becomes a problem. */
export function parseFstab(text: string | Uint8Array): Fstab {
  const fstab: Fstab = { entries: [], problems: [] };
  for (const parsed of parseLines(readText(text))) {
    if ('message' in parsed) fstab.problems.push(parsed);
    else fstab.entries.push(parsed);
  }
  return fstab;
}

export type FstabFields = Omit<FstabEntry, 'line'>;

export function formatFstabEntry({
  source,
  target,
  fstype,
  options,
  dump,
  pass,
}: FstabFields): string {
  const fields = [source, target, fstype, options.join(',') || 'defaults'].map(escapeField);
  return [...fields, dump, pass].join(' ');
}
