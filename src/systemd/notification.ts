// The text of an sd_notify(3) message. Nothing here sends it.
import {
  boolean,
  expected,
  type Field,
  type Fields,
  integer,
  invalidField,
  listOf,
  optional,
  readFields,
} from '../base/fields.js';

/** File descriptors for systemd to keep, and to hand back at the next start. */
export interface StoredFds {
  fds: readonly number[];
  /** What `listenFds` will call them. `stored` by default. */
  name?: string | undefined;
  /** False keeps them even after a hangup or an error on them. */
  poll?: boolean | undefined;
}

/** What a service tells systemd. All that is given goes in one message. */
export interface Notification {
  /** The start, or a reload, has finished. */
  ready?: boolean | undefined;
  /** A reload has begun; send `ready` when it ends. */
  reloading?: boolean | undefined;
  /** The service is shutting down. */
  stopping?: boolean | undefined;
  /** One line for `systemctl status`. Control characters become spaces, and a long one is cut. */
  status?: string | undefined;
  /** Why the service fails, as an errno. Node's negative ones are fine. */
  errno?: number | undefined;
  /** Asks for this long, from now, to finish starting or stopping. */
  extendTimeoutMs?: number | undefined;
  /** Names another process as the main one. */
  mainPid?: number | undefined;
  /** True feeds the watchdog once; `trigger` makes systemd act as if it had starved. */
  watchdog?: boolean | 'trigger' | undefined;
  /** Needs `FileDescriptorStoreMax=` in the unit; without it systemd silently drops them. */
  fdStore?: StoredFds | undefined;
  /** Has systemd close the stored fds of this name. */
  fdStoreRemove?: string | undefined;
}

// systemd drops a longer message, and the sender is not told.
const MAX_MESSAGE_BYTES = 4096;
const MAX_FDS = 253;
const INT_MAX = 2 ** 31 - 1;

const fdName: Field<string> = (value, name) => {
  if (typeof value === 'string' && /^[ -9;-~]{1,255}$/.test(value)) return value;
  throw expected(name, 'at most 255 printable ASCII characters without a colon', value);
};

const storedFdsFields: Fields<StoredFds> = {
  fds: (value, name) => {
    const fds = listOf(integer(0, INT_MAX))(value, name);
    if (fds.length > 0 && fds.length <= MAX_FDS) return fds;
    throw invalidField(name, `must list 1 to ${MAX_FDS} file descriptors`);
  },
  name: optional(fdName),
  poll: optional(boolean),
};

const fields: Fields<Notification> = {
  ready: optional(boolean),
  reloading: optional(boolean),
  stopping: optional(boolean),
  status: optional((value, name) => {
    if (typeof value !== 'string') throw expected(name, 'a string', value);
    return value;
  }),
  errno: optional(integer(-4095, 4095)),
  extendTimeoutMs: optional((value, name) => {
    if (typeof value === 'number' && value >= 0 && value * 1000 <= Number.MAX_SAFE_INTEGER)
      return value;
    throw expected(name, 'a finite number of milliseconds', value);
  }),
  mainPid: optional(integer(1, INT_MAX)),
  watchdog: optional((value, name) => {
    if (typeof value === 'boolean' || value === 'trigger') return value;
    throw expected(name, 'true, false or "trigger"', value);
  }),
  fdStore: optional((value, name) => readFields(value, storedFdsFields, name)),
  fdStoreRemove: optional(fdName),
};

function statusLine(status: string, roomBytes: number): string {
  // systemd ignores a status that holds a noncharacter.
  const line = status.slice(0, roomBytes).replace(/[\p{Cc}\p{Noncharacter_Code_Point}]/gu, ' ');
  if (line.length * 3 <= roomBytes) return line;
  const room = Buffer.alloc(roomBytes);
  return room.toString('utf8', 0, room.write(line));
}

/** Checks a notification, and gives its text and the fds that go with it. */
export function composeNotification(input: unknown): { text: string; fds: number[] } {
  const given = readFields(input, fields, 'the notification');
  const { status, errno, extendTimeoutMs, mainPid, watchdog, fdStore, fdStoreRemove } = given;
  if (fdStore && fdStoreRemove !== undefined) {
    throw invalidField(
      'fdStoreRemove',
      "can't share a message with fdStore; send one after the other",
    );
  }
  let text = '';
  if (given.reloading) text += `RELOADING=1\nMONOTONIC_USEC=${process.hrtime.bigint() / 1000n}\n`;
  if (given.ready) text += 'READY=1\n';
  if (given.stopping) text += 'STOPPING=1\n';
  if (errno !== undefined) text += `ERRNO=${Math.abs(errno)}\n`;
  if (extendTimeoutMs !== undefined)
    text += `EXTEND_TIMEOUT_USEC=${Math.round(extendTimeoutMs * 1000)}\n`;
  if (mainPid !== undefined) text += `MAINPID=${mainPid}\n`;
  if (watchdog) text += `WATCHDOG=${watchdog === true ? 1 : watchdog}\n`;
  if (fdStore) text += 'FDSTORE=1\n';
  if (fdStore?.name) text += `FDNAME=${fdStore.name}\n`;
  if (fdStore?.poll === false) text += 'FDPOLL=0\n';
  if (fdStoreRemove !== undefined) text += `FDSTOREREMOVE=1\nFDNAME=${fdStoreRemove}\n`;
  if (status !== undefined) {
    text += `STATUS=${statusLine(status, MAX_MESSAGE_BYTES - text.length - 'STATUS=\n'.length)}\n`;
  }
  if (text === '')
    throw invalidField('the notification', 'is empty; give it ready, status or another field');
  return { text: text.slice(0, -1), fds: fdStore ? [...fdStore.fds] : [] };
}
