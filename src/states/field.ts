// The checks of the built-in kinds' fields, for users' own kinds.

import type { Field } from '../base/fields.js';
import * as checks from '../base/fields.js';
import { modeField } from './ownership.js';

/** Checks for the `fields` of `defineState`. Each returns the value in the form that hooks get. */
export interface FieldChecks {
  /** A string that is not empty and has no NUL. */
  readonly text: Field<string>;
  /** Given without empty and `.` components. */
  readonly absolutePath: Field<string>;
  readonly boolean: Field<boolean>;
  /** A number such as `0o750`, or octal digits such as `'0750'`. Given as a number. */
  readonly mode: Field<number>;
  integer(min: number, max?: number): Field<number>;
  oneOf<const T extends string>(...choices: T[]): Field<T>;
  listOf<T>(item: Field<T>): Field<T[]>;
  optional<T>(check: Field<T>): Field<T | undefined>;
  withDefault<T>(check: Field<T>, fallback: T): Field<T>;
  /** What a check of your own, or `validate`, throws: `invalid('size', 'must be even')`. */
  invalid(name: string, problem: string): Error;
}

/** The checks that the built-in kinds use for their fields. */
export const field: FieldChecks = {
  text: checks.text,
  absolutePath: checks.absolutePath,
  boolean: checks.boolean,
  mode: modeField,
  integer: checks.integer,
  oneOf: checks.oneOf,
  listOf: checks.listOf,
  optional: checks.optional,
  withDefault: checks.withDefault,
  invalid: checks.invalidField,
};
