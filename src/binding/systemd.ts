import type { NativeCall, NativeHost } from './call.js';
import type { NativeFailure } from './failure.js';
import { addon } from './load.js';

/** Where a bus is. `brokered` is a message bus, and not a socket straight to systemd. */
export interface BusAddress {
  address: string;
  brokered: boolean;
}

/** `Bus` in native/systemd/bus.h. After `close`, the listener is not called again. */
export interface NativeBus {
  /** It takes over `fds`. Without any calls, it cancels the request that had this id. */
  send(id: number, packedCalls: string, fds?: number[]): void;
  follow(signal: string, followed: boolean): void;
  close(): void;
}

/** Gets a JSON array of events, or at last the failure that ended the connection. */
export type BusListener = (mail: string | NativeFailure) => void;

/** `JournalSource` in native/systemd/journal.h. */
interface JournalSource {
  host: NativeHost;
  matches: string[];
}

/** `Options` in native/systemd/journal_reader.h. */
export interface JournalStart extends JournalSource {
  patterns: string[];
  unitFields: string[];
  follows: boolean;
  cursor: string;
  lines: number | undefined;
  sinceUsec: number;
  untilUsec: number | undefined;
  newSinceUsec: number | undefined;
}

/** Each request brings the listener one batch. Without `waits` it is empty at the end. */
export interface NativeJournal {
  request(waits: boolean): void;
  close(): void;
}

interface SystemdPart {
  duplicateFd(fd: number): number | NativeFailure;
  openBus(
    options: BusAddress & { exact?: boolean },
    listener: BusListener,
    host: NativeHost,
  ): NativeBus | NativeFailure;
  openJournal(options: JournalStart, listener: BusListener): NativeJournal | NativeFailure;
  notify(socket: string, text: string, fds: number[], waitMs: number): NativeFailure | undefined;
}

export const systemdAddon = (): SystemdPart => addon<SystemdPart>();

/** Gives its file name. */
export const loadBusLibraryCall: NativeCall<object, string> = {
  name: 'loadBusLibrary',
  staysOutside: true,
};

export const notifyBarrierCall: NativeCall<{ socket: string; waitMs: number }, undefined> = {
  name: 'notifyBarrier',
  staysOutside: true,
};

/** `JournalQuery` in native/systemd/journal.h. */
export interface JournalQuery extends JournalSource {
  sinceUsec: number;
  maxLines: number;
  awaited: string[];
  waitMs: number;
  entry?: string | undefined;
}

export const listBootsCall: NativeCall<JournalSource, string[]> = {
  name: 'listBoots',
  staysOutside: true,
};

export const readJournalCall: NativeCall<JournalQuery, string[]> = {
  name: 'readJournal',
  staysOutside: true,
};
