// The mode, user and group of an entry: what directories, files and a tmpfs's root have in common.

import {
  expected,
  type Field,
  type Fields,
  integer,
  invalidField,
  optional,
  text,
} from '../base/fields.js';
import type { CallOptions } from '../base/limits.js';
import type { Change, StateContext } from '../engine/state.js';
import type { Attributes, Entry } from '../fs/entries.js';
import { type AccountKind, accountId, accountName } from '../host/accounts.js';
import { hostOf } from '../host/host.js';
import { shownId, unmappedError } from '../host/ids.js';
import { isMapped } from '../host/privilege.js';

/** Who owns an entry, and its mode. One that is left out is not managed. */
export interface OwnershipFields {
  /** A number such as `0o750`, or octal digits such as `'0750'`. */
  mode?: number | string | undefined;
  /** A name or a uid. */
  user?: string | number | undefined;
  /** A name or a gid. */
  group?: string | number | undefined;
}

export interface Ownership extends OwnershipFields {
  mode?: number | undefined;
}

/** Whether the owner may read, and group and others may do no more than the owner. */
function isUsual(mode: number): boolean {
  return (mode & 0o400) !== 0 && (((mode >> 3) | mode) & ~(mode >> 6) & 7) === 0;
}

/** Whether it is a usual mode that lacks its `0o`. Below 512 most are modes too: 420 is 0o644. */
function lacksOctalPrefix(value: number): boolean {
  if (value < 512) return [400, 440, 444, 500].includes(value);
  if (!/^[0-7]{3,4}$/.test(`${value}`) || !isUsual(Number.parseInt(`${value}`, 8))) return false;
  return value < 1000 || value > 0o7777 || !isUsual(value);
}

export const modeField: Field<number> = (value, name) => {
  if (typeof value === 'string' && /^(0o?)?[0-7]{1,4}$/.test(value)) {
    return Number.parseInt(value.replace('o', ''), 8);
  }
  if (typeof value === 'number' && lacksOctalPrefix(value)) {
    const read =
      value > 0o7777 ? '' : `. If the mode ${formatMode(value)} is meant, give it as that string`;
    throw invalidField(
      name,
      `is the decimal number ${value}; write 0o${value} or '${value}'${read}`,
    );
  }
  if (typeof value === 'number' && Number.isInteger(value) && value >= 0 && value <= 0o7777) {
    return value;
  }
  throw expected(name, "a mode such as 0o750 or '0750'", value);
};

const accountField: Field<string | number> = (value, name) => {
  if (typeof value === 'number') return integer(0, 2 ** 32 - 2)(value, name);
  if (typeof value !== 'string') throw expected(name, 'a name or a number', value);
  return text(value, name);
};

export const ownershipFields: Fields<Ownership> = {
  mode: optional(modeField),
  user: optional(accountField),
  group: optional(accountField),
};

export function formatMode(mode: number): string {
  return mode.toString(8).padStart(4, '0');
}

/** For `claims`. A name and a number may be one account, so each is compared with its like. */
export function ownershipClaims({
  mode,
  user,
  group,
}: Ownership): Record<string, string | undefined> {
  const claim = (account: Ownership['user'], byName: string, byId: string): object => ({
    [/^\d+$/.test(`${account}`) ? byId : byName]: account?.toString(),
  });
  return {
    mode: mode === undefined ? undefined : formatMode(mode),
    ...claim(user, 'user', 'uid'),
    ...claim(group, 'group', 'gid'),
  };
}

/** How an entry's ownership stands to the wanted one. */
export interface OwnershipLook {
  /** What is wanted, as numbers. */
  attributes: Attributes;
  /** What differs; for an entry that does not exist yet, all that is wanted. */
  changes: Change[];
}

/** For the check after an act: the ids that its accounts were found to have just before. */
export function idsGiven({ done }: StateContext): Attributes | undefined {
  return (done.at(-1) as { attributes?: Attributes } | undefined)?.attributes;
}

/** Looks up the accounts that are not `known`, and compares. An unknown one rejects with `ERR_UNKNOWN_ACCOUNT`. */
export async function observeOwnership(
  wanted: Ownership,
  entry: Pick<Entry, 'mode' | 'uid' | 'gid'> | undefined,
  limits: CallOptions,
  known?: Attributes,
): Promise<OwnershipLook> {
  const changes: Change[] = [];
  if (wanted.mode !== undefined && wanted.mode !== entry?.mode) {
    const from = entry ? formatMode(entry.mode) : null;
    changes.push({ field: 'mode', from, to: formatMode(wanted.mode) });
  }
  const compare = async (kind: AccountKind, to: string | number): Promise<number> => {
    const idKind = kind === 'user' ? 'uid' : 'gid';
    const found = entry?.[idKind];
    const id = known?.[idKind] ?? (await accountId(kind, to, limits));
    if (id === found) return id;
    const { ids } = hostOf(limits);
    if (ids ? ids.ours(idKind, id) === undefined : !isMapped(idKind, id))
      throw unmappedError(idKind, to, ids ? "that host's" : 'this');
    const shown = found === undefined ? null : shownId(found);
    const isNamed = typeof to === 'string' && shown !== null;
    const from = isNamed ? await accountName(kind, shown, limits) : shown;
    changes.push({ field: kind, from, to });
    return id;
  };
  const uid = wanted.user === undefined ? undefined : await compare('user', wanted.user);
  const gid = wanted.group === undefined ? undefined : await compare('group', wanted.group);
  return { attributes: { mode: wanted.mode, uid, gid }, changes };
}
