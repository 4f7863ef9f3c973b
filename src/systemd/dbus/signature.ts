// D-Bus signatures, and the names that a message has.
import { expected, type Field } from '../../base/fields.js';

/** One complete type. `code` is its first character, and `members` are the types inside it. */
export interface BusType {
  code: string;
  signature: string;
  members: BusType[];
}

/** A value of the type `v`, which carries its own signature. */
export interface Variant {
  signature: string;
  value: unknown;
}

const BASIC = 'ybnqiuxtdsogh';
const MAX_LENGTH = 255;
const MAX_NESTING = 32;
const MAX_CACHED = 1000;
const parsed = new Map<string, BusType[]>();

function parse(signature: string): BusType[] | undefined {
  let at = 0;
  const until = (close: string, arrays: number, structs: number): BusType[] | undefined => {
    const members: BusType[] = [];
    while ((signature[at] ?? '') !== close) {
      const member = one(arrays, structs);
      if (!member) return undefined;
      members.push(member);
    }
    at++;
    return members;
  };
  const inside = (code: string, arrays: number, structs: number): BusType[] | undefined => {
    if (code === 'a') {
      const element = arrays < MAX_NESTING && one(arrays + 1, structs);
      return element ? [element] : undefined;
    }
    if (code !== '(' && code !== '{') return `${BASIC}v`.includes(code) ? [] : undefined;
    const isElement = signature[at - 2] === 'a';
    if (structs === MAX_NESTING) return undefined;
    const members = until(code === '(' ? ')' : '}', arrays, structs + 1);
    if (!members?.[0]) return undefined;
    const isEntry = isElement && members.length === 2 && BASIC.includes(members[0].code);
    return code === '(' || isEntry ? members : undefined;
  };
  const one = (arrays: number, structs: number): BusType | undefined => {
    const start = at;
    const code = signature[at++] ?? '?';
    const members = inside(code, arrays, structs);
    return members && { code, signature: signature.slice(start, at), members };
  };
  return signature.length > MAX_LENGTH ? undefined : until('', 0, 0);
}

/** Undefined if it is no signature. */
export function typesOf(signature: string): BusType[] | undefined {
  let types = parsed.get(signature);
  if (types) return types;
  if (parsed.size >= MAX_CACHED) parsed.clear();
  types = parse(signature);
  if (types) parsed.set(signature, types);
  return types;
}

export const signatureField: Field<string> = (value, name) => {
  if (typeof value === 'string' && typesOf(value)) return value;
  throw expected(name, 'a D-Bus signature, such as "sa{sv}"', value);
};

function nameField(pattern: RegExp, what: string, longest = MAX_LENGTH): Field<string> {
  return (value, name) => {
    if (typeof value === 'string' && value.length <= longest && pattern.test(value)) return value;
    throw expected(name, what, value);
  };
}

export const pathField: Field<string> = nameField(
  /^(\/|(\/\w+)+)$/,
  'an object path, such as /org/freedesktop/login1',
  2 ** 16,
);
export const interfaceField: Field<string> = nameField(
  /^[A-Za-z_]\w*(\.[A-Za-z_]\w*)+$/,
  'an interface name, such as org.freedesktop.login1.Manager',
);
export const memberField: Field<string> = nameField(/^[A-Za-z_]\w*$/, 'a name such as Inhibit');
export const busNameField: Field<string> = nameField(
  /^(:[\w-]+(\.[\w-]+)+|[A-Za-z_-][\w-]*(\.[A-Za-z_-][\w-]*)+)$/,
  'a bus name, such as org.freedesktop.login1',
);
