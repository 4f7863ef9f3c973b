import { escapeField, unescapeField } from './escapes.js';
import { readText } from './mountinfo.js';
import { splitWords } from './options.js';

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
  if (!/^[-+]?\d{1,9}$/.test(dump) || !/^[-+]?\d{1,9}$/.test(pass)) {
    return problem(text, line, 'fields 5 and 6 must be numbers; write a space in a path as \\040');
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

/** Parses an fstab as libmount does. A line that is not an entry becomes a problem. */
export function parseFstab(text: string | Uint8Array): Fstab {
  const fstab: Fstab = { entries: [], problems: [] };
  for (const [index, line] of readText(text)
    .replace(/^\ufeff/, '')
    .split('\n')
    .entries()) {
    const parsed = parseLine(line, index + 1);
    if (parsed && 'message' in parsed) fstab.problems.push(parsed);
    else if (parsed) fstab.entries.push(parsed);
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
