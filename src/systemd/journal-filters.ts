// Which entries of the journal are wanted, as `JournalSource` in native/systemd/journal.h takes it.
import { expected, type Field, invalidField, text } from '../base/fields.js';
import type { CallOptions } from '../base/limits.js';
import { call, nativeHostOf } from '../binding/call.js';
import { listBootsCall } from '../binding/systemd.js';
import { isPlainObject } from './dbus/encode.js';
import { isLoadFailure, noJournalLibrary } from './library.js';
import type { Scope } from './unit-name.js';

const CORE_DUMP = 'MESSAGE_ID=fc2e22bc6ee647b6b90729ab34a250b1';

/**
 * Where `journalctl -u` looks for a unit's name: a field, and what else the entry must have.
 * Anyone can write a field that has no underscore, so those count only from a trusted sender.
 */
export function unitFields(scope: Scope): [field: string, ...needed: string[]][] {
  if (scope === 'system') {
    return [
      ['_SYSTEMD_UNIT'],
      ['UNIT', '_PID=1'],
      ['COREDUMP_UNIT', '_UID=0', CORE_DUMP],
      ['OBJECT_SYSTEMD_UNIT', '_UID=0'],
      ['_SYSTEMD_SLICE'],
    ];
  }
  const uid = `_UID=${process.geteuid?.()}`;
  return [
    ['_SYSTEMD_USER_UNIT', uid],
    ['USER_UNIT', uid],
    ['COREDUMP_USER_UNIT', uid],
    ['COREDUMP_USER_UNIT', '_UID=0'],
    ['OBJECT_SYSTEMD_USER_UNIT', uid],
    ['OBJECT_SYSTEMD_USER_UNIT', '_UID=0'],
    ['_SYSTEMD_USER_SLICE', uid],
  ];
}

/** Entries of these units, and about them. */
export function unitMatches(scope: Scope, units: readonly string[]): string[] {
  const fields = unitFields(scope);
  return units
    .flatMap((unit) => fields.flatMap(([field, ...needed]) => ['', `${field}=${unit}`, ...needed]))
    .slice(1);
}

export function oneOrMore(value: unknown, name: string): unknown[] {
  const list = Array.isArray(value) ? value : [value];
  if (list.length === 0) throw invalidField(name, 'must not be an empty list');
  return list;
}

export const matchField: Field<string[]> = (value, name) => {
  const words = isPlainObject(value)
    ? Object.entries(value).flatMap(([field, values]) =>
        oneOrMore(values, `${name}.${field}`).map((one) => {
          if (typeof one === 'string' || typeof one === 'number') return `${field}=${one}`;
          throw expected(`${name}.${field}`, 'a string or a number', one);
        }),
      )
    : oneOrMore(value, name);
  return words.map((word, at) => {
    if (word === '+' && at > 0 && at < words.length - 1 && words[at - 1] !== '+') return '';
    if (/^(?!__)[A-Z\d_]+=/.test(text(word, name))) return word as string;
    throw expected(
      name,
      'FIELD=value with the field in capitals, or a + between two of them',
      word,
    );
  });
};

export const bootField: Field<number | string | undefined> = (value, name) => {
  if (typeof value === 'boolean') return value ? 0 : undefined;
  if (Number.isSafeInteger(value)) return value as number;
  const id = typeof value === 'string' ? value.replaceAll('-', '').toLowerCase() : '';
  if (/^[\da-f]{32}$/.test(id)) return id;
  throw expected(name, 'true, a number such as -1, or the id of a boot', value);
};

/** Below another root the library also reads the journals that were copied there from other machines. */
export async function ownMachineMatches(limits: CallOptions): Promise<string[]> {
  if (!limits.host) return [];
  const { readTextFile } = await import('../fs/text-files.js');
  const id = (await readTextFile('/etc/machine-id', limits))?.trim() ?? '';
  return /^[\da-f]{32}$/.test(id) ? [`_MACHINE_ID=${id}`] : [];
}

/** 0 is the last boot, -1 the one before it, and 1 the first. */
export async function bootId(
  boot: number | string,
  ofMachine: string[],
  limits: CallOptions,
): Promise<string> {
  if (typeof boot === 'string') return boot;
  const source = { host: nativeHostOf(limits), matches: ofMachine };
  const ids = await call(
    listBootsCall,
    source,
    { what: 'listing the boots in the journal' },
    limits,
  ).catch((error: unknown) => {
    throw isLoadFailure(error) ? noJournalLibrary(error) : error;
  });
  const id = ids.at(boot - 1);
  if (id) return id;
  throw invalidField('boot', `is ${boot}, but the number of boots in the journal is ${ids.length}`);
}
