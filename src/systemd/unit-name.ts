// Unit names, as systemd.unit(5) defines them. Nothing here talks to systemd.
import { pathToBytes } from '../base/bytes.js';
import { HostStateError } from '../base/errors.js';
import { type Field, oneOf, withDefault } from '../base/fields.js';

/** Which systemd: the host's, or the calling user's own. */
export type Scope = 'system' | 'user';

export const scopeField: Field<Scope> = withDefault(oneOf('system', 'user'), 'system');

const MAX_LENGTH = 255;
const SUFFIX = /\.(service|socket|target|device|mount|automount|swap|timer|path|slice|scope)$/;

function problemOf(name: string, templates: boolean): string | undefined {
  const stray = /[^\w:.@\\-]/u.exec(name)?.[0];
  if (stray) {
    return `${JSON.stringify(stray)} is not allowed; use letters, digits and ":-_.@\\", as systemd-escape gives them`;
  }
  if (name.length > MAX_LENGTH) return `it is longer than ${MAX_LENGTH} characters`;
  const stem = name.slice(0, name.lastIndexOf('.'));
  if (stem === '' || stem[0] === '@') return 'it needs a name in front, as in nginx.service';
  if (!templates && isTemplate(name)) {
    return `it is a template; name an instance of it, as in ${name.replace('@', '@NAME')}`;
  }
  return undefined;
}

export function isUnitName(name: string): boolean {
  return SUFFIX.test(name) && !problemOf(name, true);
}

export function isTemplate(name: string): boolean {
  return name.indexOf('@') === name.lastIndexOf('.') - 1;
}

/** The full name: `nginx` is `nginx.service`. Only a unit file can be a bare template. */
export function unitName(given: unknown, { templates = false } = {}): string {
  const invalid = (message: string): HostStateError =>
    new HostStateError('ERR_INVALID_UNIT_NAME', message, { field: 'unit' });
  if (typeof given !== 'string') throw invalid('a unit name is a string, such as "nginx"');
  const name = SUFFIX.test(given) ? given : `${given}.service`;
  const problem = problemOf(name, templates);
  if (problem) throw invalid(`${JSON.stringify(given.slice(0, 80))} is no unit name: ${problem}`);
  return name;
}

export function typeOf(name: string): string {
  return name.slice(name.lastIndexOf('.') + 1);
}

/** `a@.service` for the instance `a@x.service`; any other name as it is. */
export function templateOf(name: string): string {
  return name.replace(/@.*\./, '@.');
}

/** `x` for `a@x.service`; empty for a template or a plain name. */
export function instanceOf(name: string): string {
  return /@(.*)\./.exec(name)?.[1] ?? '';
}

export function withInstance(template: string, instance: string): string {
  return template.replace('@', () => `@${instance}`);
}

export function objectPath(name: string): string {
  const label = name.replace(/^\d|[^A-Za-z0-9]/g, (odd) => `_${odd.charCodeAt(0).toString(16)}`);
  return `/org/freedesktop/systemd1/unit/${label}`;
}

/** What systemd calls the mount at this clean, absolute path. */
export function mountUnitOf(path: string): string {
  const escaped = pathToBytes(path.slice(1))
    .toString('latin1')
    .replace(/^\.|[^\w:./]/g, (byte) => `\\x${byte.charCodeAt(0).toString(16).padStart(2, '0')}`);
  return `${escaped.replaceAll('/', '-') || '-'}.mount`;
}

export function isPattern(name: string): boolean {
  return /[*?[]/.test(name);
}

/** A shell pattern is over full names, so it gets no suffix. */
export function unitNameOrPattern(given: unknown): string {
  if (typeof given !== 'string' || !isPattern(given)) return unitName(given);
  if (/^[\w:.@\\*?[\]!^-]{1,255}$/.test(given)) return given;
  const message = `${JSON.stringify(given.slice(0, 80))} is no pattern of unit names: it may have only their characters, and *, ? and [ ]`;
  throw new HostStateError('ERR_INVALID_UNIT_NAME', message, { field: 'unit' });
}

/** As fnmatch(3) reads it for systemd, where a backslash is a plain character. */
export function patternToRegExp(pattern: string): RegExp {
  const source = pattern.replace(
    /\[([!^]?)(\]?[^\]]*)\]|\*+|\W/g,
    (token, negation: string, members?: string) => {
      if (members) return `[${negation && '^'}${members.replace(/[\\\]^[]/g, '\\$&')}]`;
      return token[0] === '*' ? '.*' : token === '?' ? '.' : token.replace(/./g, '\\$&');
    },
  );
  try {
    return new RegExp(`^${source}$`);
  } catch {
    throw new HostStateError(
      'ERR_INVALID_UNIT_NAME',
      `the pattern ${pattern} has a range that runs backwards`,
      { field: 'unit' },
    );
  }
}

/** The reverse of `objectPath`. */
export function unitAt(path: string): string {
  const label = path.slice(path.lastIndexOf('/') + 1);
  return label.replace(/_([\da-f]{2})/g, (_, hex: string) =>
    String.fromCharCode(Number.parseInt(hex, 16)),
  );
}
