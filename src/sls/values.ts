// Python's values, as YAML gives them and templates compute with them.
import { HostStateError } from '../base/errors.js';
import { invalidField } from '../base/fields.js';

export const MAX_DEPTH = 100;

/** A float with nothing after the point. Python prints `1.0`, which a bare number would lose. */
export class WholeFloat {
  constructor(readonly value: number) {}
}

/** Whatever a template can hold that is not data: a function, a module, `loop`, undefined. */
export abstract class Thing {
  abstract readonly typeName: string;

  attribute(_name: string): Value | undefined {
    return undefined;
  }

  toString(): string {
    return `<${this.typeName}>`;
  }
}

/** A grain that Salt has and hoststate can't give. Using it is unsupported, never "undefined". */
export class LackingGrain extends Thing {
  readonly typeName: string;

  constructor(readonly name: string) {
    super();
    this.typeName = `grain that is not supported, ${name}`;
  }

  get message(): string {
    return `the grain ${this.name} is not supported; give it in /etc/salt/grains, or with --grains`;
  }

  override toString(): string {
    throw new HostStateError('ERR_INVALID_STATE', this.message);
  }
}

/** A whole number is a `bigint` only where a `number` would round it. */
export type Scalar = null | boolean | number | bigint | string | WholeFloat;
export type Value = Scalar | Value[] | Dict | Thing;
/** A Map, since an object would move keys such as `1` to the front. */
export type Dict = Map<Value, Value>;

export function float(value: number): number | WholeFloat {
  return Number.isInteger(value) ? new WholeFloat(value) : value;
}

export function whole(value: bigint): number | bigint {
  return Number.isSafeInteger(Number(value)) ? Number(value) : value;
}

export function isDict(value: unknown): value is Dict {
  return value instanceof Map;
}

export function isScalar(value: Value): value is Scalar {
  return typeof value !== 'object' || value === null || value instanceof WholeFloat;
}

function floatText(value: number): string {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? 'nan' : value > 0 ? 'inf' : '-inf';
  const size = Math.abs(value);
  if (size >= 1e16 || (size < 1e-4 && size > 0)) {
    return value.toExponential().replace(/e([+-])(\d)$/, 'e$10$2');
  }
  return Number.isInteger(value) ? `${Object.is(value, -0) ? '-0' : value}.0` : String(value);
}

/** Python's `str`. */
export function scalarText(value: Scalar): string {
  if (typeof value === 'string') return value;
  if (value === null) return 'None';
  if (typeof value === 'boolean') return value ? 'True' : 'False';
  if (value instanceof WholeFloat) return floatText(value.value);
  return typeof value === 'bigint' || Number.isInteger(value) ? String(value) : floatText(value);
}

/** The same data as JSON would hold it: objects, arrays and numbers. */
export function toPlain(value: Value): unknown {
  if (Array.isArray(value)) return Array.from(value, toPlain);
  if (isDict(value)) {
    return Object.fromEntries(
      Array.from(value, ([key, item]) => [isScalar(key) ? scalarText(key) : key, toPlain(item)]),
    );
  }
  if (value instanceof WholeFloat) return value.value;
  return typeof value === 'bigint' || value instanceof Thing ? String(value) : value;
}

/** The reverse, for a pillar or grains that a program passes. `name` is the option's. */
export function fromPlain(value: unknown, name: string, depth = 0): Value {
  if (value === null || value === undefined) return null;
  if (typeof value === 'bigint') return whole(value);
  if (value instanceof LackingGrain) return value;
  if (['string', 'number', 'boolean'].includes(typeof value)) return value as Scalar;
  if (depth >= MAX_DEPTH) throw invalidField(name, `is nested deeper than ${MAX_DEPTH} levels`);
  const convert = (item: unknown): Value => fromPlain(item, name, depth + 1);
  if (Array.isArray(value)) return Array.from(value, convert);
  const isObject = Object.prototype.toString.call(value) === '[object Object]';
  if (!isObject && !(value instanceof Map))
    throw invalidField(name, 'must hold only data, as JSON does');
  const entries: [unknown, unknown][] = value instanceof Map ? [...value] : Object.entries(value);
  return new Map(
    entries
      .filter(([, item]) => item !== undefined)
      .map(([key, item]) => [convert(key), convert(item)]),
  );
}
