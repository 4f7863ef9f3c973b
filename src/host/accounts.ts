// Users and groups: our own through the C library and so through NSS, another host's from its files.

import { pathFromBytes } from '../base/bytes.js';
import { HostStateError, ignoring } from '../base/errors.js';
import { type CallOptions, Deadline, within } from '../base/limits.js';
import { call } from '../binding/call.js';
import * as native from '../binding/fs.js';
import { atPath } from './at-path.js';
import { hostOf } from './host.js';

export type AccountKind = 'user' | 'group';

type Key = { name: string } | { id: number };
type Found = Promise<{ name: string; id: number } | undefined>;

const FILES = { user: '/etc/passwd', group: '/etc/group' };
const READING = {
  call: native.readFile,
  doing: 'reading',
  args: () => ({ maxBytes: 64 * 2 ** 20, whileWritten: true }),
};

async function findInFile(kind: AccountKind, key: Key, options: CallOptions): Found {
  const file = await atPath(FILES[kind], READING, options).catch(ignoring('ENOENT', 'ENOTDIR'));
  const text = file?.value ? pathFromBytes(file.value.contents) : '';
  for (const [, name = '', digits] of text.matchAll(
    /^[ \t]*([^#+\-:\s][^:\n]*):[^:\n]*:(\d{1,10})(?::|$)/gm,
  )) {
    const id = Number(digits);
    if (id < 2 ** 32 - 1 && ('name' in key ? name === key.name : id === key.id))
      return { name, id };
  }
  return undefined;
}

const describe = (kind: AccountKind, key: Key): string =>
  `looking up the ${kind} ${'name' in key ? key.name : key.id}`;

function lookUp(kind: AccountKind, key: Key, limits: CallOptions): Found {
  if (limits.host) return findInFile(kind, key, limits);
  const placement = { what: describe(kind, key), lane: 'accounts' };
  return call(native.findAccount, { isGroup: kind === 'group', ...key }, placement, limits);
}

interface Lookup {
  hasStarted: boolean;
  /** Undefined if it failed, as it may by the limits of the caller who made it. */
  outcome: Promise<{ found: Awaited<Found> } | undefined>;
}

const latestLookups = (): Map<string, Lookup> => new Map();

/** Those who ask while a lookup is under way share the next, so no answer is older than its question. */
async function find(kind: AccountKind, key: Key, options?: CallOptions): Found {
  const limits = Deadline.from(options);
  const lookups = hostOf(limits).slot(latestLookups);
  const what = describe(kind, key);
  const subject = `${'name' in key} ${what}`;
  const latest = lookups.get(subject);
  if (latest && !latest.hasStarted) {
    const outcome = await within(latest.outcome, what, limits);
    return outcome ? outcome.found : lookUp(kind, key, limits);
  }
  const turn = latest ? within(latest.outcome, what, limits) : Promise.resolve();
  const result = turn
    .finally(() => {
      own.hasStarted = true;
    })
    .then(() => lookUp(kind, key, limits));
  const own: Lookup = {
    hasStarted: false,
    outcome: result.then(
      (found) => ({ found }),
      () => undefined,
    ),
  };
  lookups.set(subject, own);
  try {
    return await result;
  } finally {
    if (lookups.get(subject) === own) lookups.delete(subject);
  }
}

/** The id for a name or number. An unknown name rejects with `ERR_UNKNOWN_ACCOUNT`. */
export async function accountId(
  kind: AccountKind,
  account: string | number,
  options?: CallOptions,
): Promise<number> {
  if (typeof account === 'number') return account;
  if (/^\d{1,10}$/.test(account) && Number(account) < 2 ** 32 - 1) return Number(account);
  const found = await find(kind, { name: account }, options);
  if (found) return found.id;
  const where = options?.host ? `in that host's ${FILES[kind]}` : 'on this host';
  const message = `there is no ${kind} "${account}" ${where}; create it first, or give its number`;
  throw new HostStateError('ERR_UNKNOWN_ACCOUNT', message);
}

/** The name for an id, or the id if it has none. */
export async function accountName(
  kind: AccountKind,
  id: number,
  options?: CallOptions,
): Promise<string | number> {
  return (await find(kind, { id }, options))?.name ?? id;
}
