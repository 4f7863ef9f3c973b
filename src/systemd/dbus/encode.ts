// Checks values against a signature, and packs them as native/systemd/message.h unpacks them.
import { expected, invalidField } from '../../base/fields.js';
import { type BusType, pathField, signatureField, typesOf, type Variant } from './signature.js';

const RANGES: Record<string, [min: number | bigint, max: number | bigint]> = {
  y: [0, 2 ** 8 - 1],
  n: [-(2 ** 15), 2 ** 15 - 1],
  q: [0, 2 ** 16 - 1],
  i: [-(2 ** 31), 2 ** 31 - 1],
  u: [0, 2 ** 32 - 1],
  h: [0, 2 ** 31 - 1],
  x: [-(2n ** 63n), 2n ** 63n - 1n],
  t: [0n, 2n ** 64n - 1n],
};
// A bus hangs up on a message that is nested deeper, or has a longer array.
const MAX_DEPTH = 64;
const MAX_ARRAY_BYTES = 2 ** 26;
const NOT_IN_STRINGS = /[\0\p{Surrogate}\p{Noncharacter_Code_Point}]/u;
const doubleBits = new DataView(new ArrayBuffer(8));

function integerWord(code: string, value: unknown, name: string): string {
  const [min, max] = RANGES[code] as [number, number];
  const isWhole = typeof value === 'bigint' || Number.isSafeInteger(value);
  if (isWhole && (value as number) >= min && (value as number) <= max) return String(value);
  const noun = typeof max === 'bigint' ? 'a bigint or safe integer' : 'a whole number';
  throw expected(
    name,
    `${code === 'h' ? 'an fd' : `${noun} from ${min} to ${max}`} (${code})`,
    value,
  );
}

/** A string that D-Bus and systemd take. */
export function busString(value: unknown, name: string): string {
  if (typeof value !== 'string') throw expected(name, 'a string', value);
  if (!NOT_IN_STRINGS.test(value)) return value;
  throw invalidField(name, 'must not contain a NUL, a lone surrogate or a Unicode noncharacter');
}

function basicWord(code: string, value: unknown, name: string): string {
  switch (code) {
    case 's':
      return busString(value, name);
    case 'o':
      return pathField(value, name);
    case 'g':
      return signatureField(value, name);
    case 'b':
      if (typeof value !== 'boolean') throw expected(name, 'true or false (b)', value);
      return value ? '1' : '0';
    case 'd':
      if (typeof value !== 'number') throw expected(name, 'a number (d)', value);
      doubleBits.setFloat64(0, value);
      return String(doubleBits.getBigUint64(0));
    default:
      return integerWord(code, value, name);
  }
}

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  return Object.prototype.toString.call(value) === '[object Object]';
}

class Encoder {
  words = '';

  constructor(private readonly fds: number[]) {}

  list(types: BusType[], values: unknown, name: string, depth: number): void {
    const signature = (): string => types.map((type) => type.signature).join('');
    if (!Array.isArray(values)) throw expected(name, `a list for "${signature()}"`, values);
    if (values.length > types.length) {
      throw invalidField(`${name}[${types.length}]`, `is one too many for "${signature()}"`);
    }
    for (const [at, type] of types.entries()) this.value(type, values[at], `${name}[${at}]`, depth);
  }

  value(type: BusType, value: unknown, name: string, depth: number): void {
    const { code, members } = type;
    if (depth > MAX_DEPTH) throw invalidField(name, `is nested more than ${MAX_DEPTH} deep`);
    if (code === '(') this.list(members, value, name, depth + 1);
    else if (code === 'a') this.#array(members[0] as BusType, value, name, depth + 1);
    else if (code === 'v') this.#variant(value, name, depth + 1);
    else {
      const word = basicWord(code, value, name);
      this.words += `${code === 'h' ? this.fds.push(Number(word)) - 1 : word}\0`;
    }
  }

  #variant(given: unknown, name: string, depth: number): void {
    const { signature, value } = (given ?? {}) as Partial<Variant>;
    if (signature === undefined) throw expected(name, '{ signature, value } (v)', given);
    const [type, more] = typesOf(signatureField(signature, `${name}.signature`)) as BusType[];
    if (!type || more) throw expected(`${name}.signature`, 'one complete type', signature);
    this.words += `${signature}\0`;
    this.value(type, value, `${name}.value`, depth);
  }

  #array(element: BusType, value: unknown, name: string, depth: number): void {
    if (element.code === 'y') this.#bytes(value, name);
    else if (element.code === '{') this.#dictionary(element, value, name, depth + 1);
    else if (!Array.isArray(value)) throw expected(name, `a list (a${element.signature})`, value);
    else {
      this.words += `${value.length}\0`;
      for (const [at, item] of value.entries()) this.value(element, item, `${name}[${at}]`, depth);
    }
  }

  #bytes(value: unknown, name: string): void {
    const bytes = Array.isArray(value)
      ? Uint8Array.from(value, (byte, at) => Number(integerWord('y', byte, `${name}[${at}]`)))
      : value;
    if (!(bytes instanceof Uint8Array)) throw expected(name, 'a Uint8Array (ay)', value);
    if (bytes.length > MAX_ARRAY_BYTES) throw invalidField(name, 'is longer than 64 MiB');
    this.words += `${Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString('hex')}\0`;
  }

  #dictionary({ members, signature }: BusType, value: unknown, name: string, depth: number): void {
    const entries =
      value instanceof Map ? [...value] : isPlainObject(value) && Object.entries(value);
    if (!entries) throw expected(name, `an object or a Map (a${signature})`, value);
    this.words += `${entries.length}\0`;
    for (const [key, item] of entries) {
      this.value(members[0] as BusType, key, `a key of ${name}`, depth);
      this.value(members[1] as BusType, item, `${name}.${String(key)}`, depth);
    }
  }
}

/** The destination, path and interface of a call. */
export type Target = readonly [destination: string, path: string, iface: string];

/** One packed call. The fds among `args` are added to `fds`. An error names the argument. */
export function packCall(
  [destination, path, iface]: Target,
  member: string,
  signature: string,
  args: readonly unknown[],
  fds: number[] = [],
): string {
  const encoder = new Encoder(fds);
  encoder.list(typesOf(signature) as BusType[], args, 'args', 0);
  return `${destination}\0${path}\0${iface}\0${member}\0${signature}\0${encoder.words}`;
}

/** Throws unless `value` is a variant that can be sent. */
export function checkVariant(value: Variant, name: string): void {
  new Encoder([]).value({ code: 'v', signature: 'v', members: [] }, value, name, 0);
}
