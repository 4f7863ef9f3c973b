// D-Bus calls to systemd, in the form that native/systemd/message.h unpacks.
import { packCall, type Target } from './dbus/encode.js';
import { objectPath, typeOf } from './unit-name.js';

export const SYSTEMD = 'org.freedesktop.systemd1';
export const MANAGER_PATH = '/org/freedesktop/systemd1';
export const MANAGER = `${SYSTEMD}.Manager`;
export const MANAGER_OBJECT: Target = [SYSTEMD, MANAGER_PATH, MANAGER];
export const UNIT = `${SYSTEMD}.Unit`;
export const PROPERTIES = 'org.freedesktop.DBus.Properties';

export type Argument = string | boolean | readonly string[];

/** One or more packed calls. Joined with `+`, they are pipelined and answered together. */
export type Calls = string;

/** A D-Bus error. */
export interface Fault {
  name: string;
  message: string;
}

/** The values that a call returned, or its error. */
export type Reply = unknown[] | Fault;

export function isFault(reply: Reply | undefined): reply is Fault {
  return reply !== undefined && !Array.isArray(reply);
}

/** The last part of an error's name, such as `NoSuchUnit`. */
export function kindOf({ name }: Fault): string {
  return name.slice(name.lastIndexOf('.') + 1);
}

/** A call whose signature follows from its arguments. */
export function pack(target: Target, member: string, args: readonly Argument[]): Calls {
  let signature = '';
  for (const one of args)
    signature += typeof one === 'string' ? 's' : typeof one === 'boolean' ? 'b' : 'as';
  return packCall(target, member, signature, args);
}

export function managerCall(member: string, ...args: Argument[]): Calls {
  return pack(MANAGER_OBJECT, member, args);
}

/** The names of the methods, each once. */
export function methodsOf(calls: Calls): string {
  const found = calls.matchAll(/\0\/[^\0]*\0\w+\.[\w.]+\0(\w+)\0/g);
  return [...new Set(Array.from(found, ([, method]) => method))].join(', ');
}

/** Reads each of `names` from one interface of an object. */
export function getCalls(path: string, iface: string, names: readonly string[]): Calls {
  const head = pack([SYSTEMD, path, PROPERTIES], 'Get', [iface, '']).slice(0, -1);
  let calls = '';
  for (const name of names) calls += `${head}${name}\0`;
  return calls;
}

/** Reads every property of a unit. */
export function getAllCall(unit: string): Calls {
  return pack([SYSTEMD, objectPath(unit), PROPERTIES], 'GetAll', ['']);
}

/** The interface that has what is particular to this type of unit. */
export function typeInterface(unit: string): string {
  const type = typeOf(unit);
  return `${SYSTEMD}.${type.charAt(0).toUpperCase()}${type.slice(1)}`;
}
