// Checks of arguments. An error names the field, what was expected and what was received.
import { HostStateError } from './errors.js';
import { type CallOptions, Deadline, type Host } from './limits.js';
import { cleanPath } from './paths.js';

/** Checks one value, and returns it in the form that the code uses. */
export type Field<T> = (value: unknown, name: string) => T;
export type Fields<T> = { [Name in keyof T]-?: Field<T[Name]> };

/** A check that also looks at the fields beside its own, as `anyPath` does. */
type Beside<T> = (value: unknown, name: string, given?: object) => T;

const PATH_MAX = 4095;

function describe(value: unknown): string {
  if (typeof value === 'string') {
    return JSON.stringify(value.length > 80 ? `${value.slice(0, 80)}…` : value);
  }
  if (Array.isArray(value)) return 'a list';
  if (typeof value === 'function') return 'a function';
  return typeof value === 'object' && value !== null ? 'an object' : String(value);
}

export function invalidField(name: string, problem: string): HostStateError {
  return new HostStateError('ERR_INVALID_ARGUMENT', `${name} ${problem}`, { field: name });
}

export function expected(name: string, what: string, value: unknown): HostStateError {
  if (value === undefined) return invalidField(name, `is required: ${what}`);
  return invalidField(name, `must be ${what}, but is ${describe(value)}`);
}

export const boolean: Field<boolean> = (value, name) => {
  if (typeof value !== 'boolean') throw expected(name, 'true or false', value);
  return value;
};

/** A string that is not empty and can be handed to the kernel. */
export const text: Field<string> = (value, name) => {
  if (typeof value !== 'string' || value === '') throw expected(name, 'a non-empty string', value);
  if (value.includes('\0')) throw invalidField(name, 'must not contain a NUL byte');
  return value;
};

export const absolutePath: Field<string> = (value, name) => {
  if (typeof value !== 'string' || value[0] !== '/') {
    throw expected(name, 'an absolute path', value);
  }
  if (value.length * 3 > PATH_MAX && Buffer.byteLength(value) > PATH_MAX) {
    throw invalidField(name, `must not be longer than ${PATH_MAX} bytes`);
  }
  return cleanPath(text(value, name));
};

/** A path that may be relative to the working directory, unless it is `on` another host. */
export function anyPath(value: unknown, name: string, on?: CallOptions): string {
  const path = text(value, name);
  return absolutePath(path[0] === '/' || on?.host ? path : `${process.cwd()}/${path}`, name);
}

/** Marks what `openHost` made, in any copy of hoststate. */
export const IS_HOST: unique symbol = Symbol.for('hoststate.host');

export const hostField: Field<Host | undefined> = (value, name) => {
  if (value === undefined || (value as { [IS_HOST]?: true } | null)?.[IS_HOST])
    return value as Host;
  throw expected(name, 'what openHost resolved to', value);
};

/** For a call on something that was opened on one host. */
export function requireSameHost({ host }: CallOptions, own: Host | undefined): void {
  if (host && host !== own) throw invalidField('host', 'is not the one that this was opened on');
}

export const milliseconds: Field<number> = (value, name) => {
  if (typeof value !== 'number' || !(value >= 0)) {
    throw expected(name, 'a number of milliseconds', value);
  }
  return value;
};

export const abortSignal: Field<AbortSignal> = (value, name) => {
  if (!(value instanceof AbortSignal)) throw expected(name, 'an AbortSignal', value);
  return value;
};

export function callback<T>(value: unknown, name: string): T {
  if (typeof value !== 'function') throw expected(name, 'a function', value);
  return value as T;
}

export function integer(min: number, max: number = Number.MAX_SAFE_INTEGER): Field<number> {
  const range = max === Number.MAX_SAFE_INTEGER ? `of ${min} or more` : `from ${min} to ${max}`;
  return (value, name) => {
    if (typeof value !== 'number' || !Number.isInteger(value) || value < min || value > max) {
      throw expected(name, `a whole number ${range}`, value);
    }
    return value;
  };
}

export function oneOf<const T extends string>(...choices: T[]): Field<T> {
  return (value, name) => {
    if (!choices.includes(value as T)) throw expected(name, `one of ${choices.join(', ')}`, value);
    return value as T;
  };
}

export function listOf<T>(item: Field<T>): Field<T[]> {
  return (value, name) => {
    if (!Array.isArray(value)) throw expected(name, 'a list', value);
    return Array.from(value, (entry) => item(entry, name));
  };
}

/** The checks that give the same value whenever their field is left out. */
const defaults = new WeakMap<Field<unknown>, unknown>();

export function optional<T>(field: Field<T>): Field<T | undefined> {
  return withDefault<T | undefined>(field, undefined);
}

export function withDefault<T>(field: Field<T>, fallback: T): Field<T> {
  const check: Beside<T> = (value, name, given) =>
    value === undefined ? fallback : (field as Beside<T>)(value, name, given);
  defaults.set(check, fallback);
  return check;
}

/** Two letters that are swapped count as one edit. */
export function editDistance(first: string, second: string): number {
  // Ids are compared by the thousand, and mostly differ only near their ends.
  let same = 0;
  while (same < first.length && first[same] === second[same]) same++;
  const [a, b] = [first.slice(same), second.slice(same)];
  let row = Array.from({ length: b.length + 1 }, (_, index) => index);
  let before = row;
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++) {
      const replace = (row[j] ?? 0) + (a[i] === b[j] ? 0 : 1);
      const swap = a[i] === b[j - 1] && a[i - 1] === b[j] ? (before[j - 1] ?? 0) + 1 : replace;
      next.push(Math.min(replace, swap, (row[j + 1] ?? 0) + 1, (next[j] ?? 0) + 1));
    }
    [before, row] = [row, next];
  }
  return row[b.length] ?? 0;
}

/** The known word that `word` most likely is a slip for, if any is close. */
export function nearestWord(word: string, known: Iterable<string>): string | undefined {
  let best: string | undefined;
  let bestDistance = Math.max(2, Math.min(word.length, 20) / 3) + 1;
  for (const candidate of known) {
    const distance = editDistance(word.slice(0, 200).toLowerCase(), candidate.toLowerCase());
    if (distance < bestDistance) [best, bestDistance] = [candidate, distance];
  }
  return best;
}

export function unknownKey(key: string, known: string[]): HostStateError {
  const nearest = nearestWord(key, known);
  const help = nearest ? `did you mean ${nearest}?` : `the known ones are ${known.join(', ')}`;
  return invalidField(key, `is not a known key; ${help}`);
}

export function record(value: unknown, name: string): Record<string, unknown> {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) {
    throw expected(name, 'an object', value);
  }
  return value as Record<string, unknown>;
}

function refuseUnknownKeys(given: object, fields: object): void {
  for (const key in given) {
    if (!Object.hasOwn(fields, key)) throw unknownKey(key, Object.keys(fields));
  }
}

/** Checks every field of an options object, and refuses keys that are not among them. */
export function readFields<T>(input: unknown, fields: Fields<T>, name = 'options'): T {
  const given = record(input, name);
  refuseUnknownKeys(given, fields);
  const result = {} as T;
  for (const key in fields)
    result[key] = (fields[key] as Beside<T[typeof key]>)(given[key], key, given);
  return result;
}

/** `readFields` for fields that are read by the thousand: it starts from a copy of the defaults. */
export function fieldsReader<T>(fields: Fields<T>, name: string): (input: unknown) => T {
  const checks = Object.entries<Field<unknown>>(fields).map(([key, check]) => ({
    key,
    check,
    hasDefault: defaults.has(check),
  }));
  const blank = Object.fromEntries(checks.map(({ key, check }) => [key, defaults.get(check)]));
  // Looking up a key that is not there is slow, and most objects have the same few as the last.
  let last: { keys: string[]; checks: typeof checks } | undefined;
  const checksFor = (given: object): typeof checks => {
    const isPlain = Object.getPrototypeOf(given) === Object.prototype;
    const keys = isPlain ? Object.getOwnPropertyNames(given) : undefined;
    const known = last?.keys;
    if (last && keys && keys.length === known?.length && keys.every((key, at) => key === known[at]))
      return last.checks;
    refuseUnknownKeys(given, fields);
    if (!keys) return checks;
    const due = checks.filter(({ key, hasDefault }) => !hasDefault || keys.includes(key));
    if (keys.every((key) => Object.hasOwn(fields, key))) last = { keys, checks: due };
    return due;
  };
  return (input) => {
    const given = record(input, name);
    const result = { ...blank };
    for (const { key, check, hasDefault } of checksFor(given)) {
      const value = given[key];
      if (value !== undefined || !hasDefault) result[key] = check(value, key);
    }
    return result as T;
  };
}

/** The fields that every call which may block takes. */
export const callFields: Fields<CallOptions> = {
  signal: optional(abortSignal),
  timeoutMs: optional(milliseconds),
  host: hostField,
  beneath: optional(absolutePath),
};

/** Checks `{ signal, timeoutMs, host }` and starts the clock. */
export function readDeadline(options: CallOptions = {}): Deadline {
  return options instanceof Deadline
    ? options
    : new Deadline(readFields(options, callFields), options);
}
