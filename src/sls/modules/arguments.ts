// How a Salt state function is described: what becomes of each argument, and what it declares.

import { expected } from '../../base/fields.js';
import type { State } from '../../engine/state.js';
import type { Unsupported } from '../problems.js';
import type { Given } from '../salt/declarations.js';
import type { Workspace } from '../salt/workspace.js';
import type { TreeFile } from '../tree.js';
import { isScalar, scalarText, toPlain, type Value } from '../values.js';

/** Turns what the file says into what a state's field takes. It throws through `expected`. */
export type Reader<T = unknown> = (value: Value, name: string) => T;

export interface Argument {
  /** The field that it fills. Without one, it is accepted and has no effect. */
  field?: string;
  read?: Reader;
  /** For the JSON Schema: the reader of this file whose values a `read` of its own takes. */
  like?: Reader;
  /** For the JSON Schema: the only words that it takes. */
  choices?: readonly Value[];
  required?: boolean;
  /** Whether the word None is a value here. Elsewhere it is how a template prints "not set". */
  keepsNone?: boolean;
  /** Why this value is not supported, or undefined if it is. */
  refusal?(value: Value): string | undefined;
  /** What `hoststate check` prints for it, if not the value as it is. */
  show?(value: Value): unknown;
}

/** One use of a state function. */
export interface Call {
  /** As written, for what `fields` does not say. An argument that is None is left out. */
  args: ReadonlyMap<string, Given>;
  /** The keys of the states that it watches or listens to, if the function `watches`. */
  triggers: string[];
  /** True for the extra state, at the end of the run, that carries out a `listen`. */
  listening: boolean;
  /** Whose systemd is meant: `--user` makes it `user`. */
  scope: 'system' | 'user';
  /** The file that declares it. */
  file: TreeFile;
  workspace: Workspace;
  /** Adds a warning to the result, with the line of that argument. */
  warn(argument: string, message: string): void;
  /** Lists that argument as unsupported. The state is then refused or skipped. */
  refuse(argument: string, reason: string): void;
  /** Says that the state rests on a template's call of a function that is not supported. */
  dependsOn(call: Unsupported): void;
  /** For a state that acts on a whole tree: throws if a template left a component of its name empty. */
  refuseEmptyComponent(): void;
  /** Tells it the text of a template that is given its arguments. */
  renders(template: string): void;
  /** Keeps these arguments out of what `hoststate check` prints. */
  hide(...names: string[]): void;
}

export interface SaltFunction {
  /** The field that takes Salt's `name`. */
  nameField: string;
  arguments: Record<string, Argument>;
  /** Whether `watch` and `listen` make it act. Otherwise `watch` is `require`. */
  watches?: boolean;
  /**
   * `fields` has `id`, the name and each argument that was given, read and under its field's name.
   * Requisites are added afterwards. An error that has a `field` is reported at that argument's line.
   */
  declare(fields: Record<string, unknown>, call: Call): State | State[] | Promise<State>;
}

/** For a state's constructor, which checks each field itself. */
export function unchecked<Fields>(fields: Record<string, unknown>): Fields {
  return fields as Fields;
}

export const NUMBER_TEXT = /^-?\d+(\.\d+)?$/;
export const MODE_TEXT = /^(?:0o|0*)([0-7]{1,4})$/;

export const FLAGS = new Map([
  ...['true', 'yes', 'on', '1'].map((word) => [word, true] as const),
  ...['false', 'no', 'off', '0'].map((word) => [word, false] as const),
]);

export function flagOf(value: Value): boolean | undefined {
  return isScalar(value) ? FLAGS.get(scalarText(value).toLowerCase()) : undefined;
}

/** `True`, `yes` or `1`, quoted or not. */
export const flag: Reader<boolean> = (value, name) => {
  const result = flagOf(value);
  if (result === undefined) throw expected(name, 'True or False', toPlain(value));
  return result;
};

/** A string, or a number as its digits. */
export const word: Reader<string> = (value, name) => {
  if (!isScalar(value) || typeof value === 'boolean')
    throw expected(name, 'a string', toPlain(value));
  return scalarText(value);
};

/** A number, quoted or not. */
export const number: Reader<number> = (value, name) => {
  const text = isScalar(value) ? scalarText(value) : '';
  if (!NUMBER_TEXT.test(text)) throw expected(name, 'a number', toPlain(value));
  return Number(text);
};

/** A list of anything. */
export const items: Reader<Value[]> = (value, name) => {
  if (!Array.isArray(value)) throw expected(name, 'a list', toPlain(value));
  return value;
};

/** A list of strings, or one string. */
export const words: Reader<string[]> = (value, name) =>
  (Array.isArray(value) ? value : [value]).map((item) => word(item, name));

/** Digits that are read as octal: 755, 0755, '0755' and 0o755 are one mode. */
export const mode: Reader<string> = (value, name) => {
  const digits = MODE_TEXT.exec(isScalar(value) ? scalarText(value) : '')?.[1];
  if (!digits) throw expected(name, 'an octal mode such as 755', toPlain(value));
  return digits;
};

/** An argument that fills `field`. Without a reader, the state checks the plain value itself. */
export function to(field: string, read: Reader = toPlain): Argument {
  return { field, read };
}

/** Accepted silently: what it works around in Salt does not happen here. */
export const NOT_NEEDED: Argument = {};

/** Refused by name, unless it is False, empty, or one of the `harmless` values. */
export function refused(reason: string, ...harmless: Value[]): Argument {
  const isOff = (value: Value): boolean =>
    flagOf(value) === false || value === '' || (Array.isArray(value) && value.length === 0);
  return {
    choices: harmless,
    refusal: (value) => (isOff(value) || harmless.includes(value) ? undefined : reason),
  };
}

/** Refused by name if it is False. */
export function alwaysOn(reason: string): Argument {
  return { refusal: (value) => (flagOf(value) ? undefined : reason) };
}
