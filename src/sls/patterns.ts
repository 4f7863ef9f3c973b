// Python's globs and regular expressions, as JavaScript's.

export function escapeRegExp(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
}

export function isGlob(pattern: string): boolean {
  return /[*?]|\[.+\]/.test(pattern);
}

function globPiece(piece: string): string {
  return piece.replace(/\[(!?)(\]?[^\]]*)\]|[^[]|\[/gs, (match, not?: string, set?: string) => {
    if (!set) return match === '?' ? '.' : escapeRegExp(match);
    const ordered = set.replace(/(.)-(.)/gs, (range, from, to) => (from > to ? '' : range));
    return `[${not && '^'}${ordered.replace(/[\\\]^]/g, '\\$&')}]`;
  });
}

/** Python's fnmatch, in which `*` also crosses slashes. */
export function globMatcher(pattern: string): (text: string) => boolean {
  if (!isGlob(pattern)) return (text) => text === pattern;
  const [first = '', ...rest] = pattern.split(/\*+/).map(globPiece);
  const last = rest.pop();
  // Each middle piece takes its first match for good, so that no pattern can backtrack for long.
  const middle = rest.map((piece, index) => `(?=(.*?${piece}))(?:\\${index + 1})`).join('');
  const regExp = new RegExp(`^${first}${middle}${last === undefined ? '' : `.*${last}`}$`, 's');
  return (text) => text === pattern || regExp.test(text);
}

const PYTHON_ONLY: Record<string, string> = {
  '\\A': '(?<![^])',
  '\\Z': '(?![^])',
  '(?P<': '(?<',
  '{,': '{0,',
};

/** Throws a `SyntaxError` for a pattern that is wrong. */
export function pythonRegExp(pattern: string, flags = ''): RegExp {
  const [prefix = '', inline = ''] = /^\(\?([imsu]+)\)/.exec(pattern) ?? [];
  const all = [...new Set(flags + inline.replace('u', ''))].join('');
  const source = pattern
    .slice(prefix.length)
    .replace(
      /\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\(\?P<|\(\?P=(\w+)\)|\{,(?=\d+\})|\$/gs,
      (token, name) => {
        if (name) return `\\k<${name}>`;
        if (token === '$' && !all.includes('m')) return '(?=\\n?$)';
        return PYTHON_ONLY[token] ?? token.replace(/^(\[\^?)\]/, '$1\\]');
      },
    );
  return new RegExp(source, all);
}
