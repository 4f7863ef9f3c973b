// native/binding/mount_table.cc
import type { NativeCall, NativeHost } from './call.js';
import { addon } from './load.js';
import { holdMonitor, type Started } from './monitor.js';

/** `Flag` in native/host/mount_table.h. */
export const SYNC = {
  hasChanges: 1,
  needsUpdate: 2,
  announced: 4,
  rescanned: 8,
  hasStatmount: 16,
  hasEvents: 32,
  explained: 64,
} as const;

interface MountTablePart {
  syncMounts(host: NativeHost, wantsRescan: boolean, keys?: number[]): number;
  takeMountChanges(host: NativeHost, count: number): string;
  monitorMounts(host: NativeHost, onChange: () => void): Started;
  memoryLayout(): { pageSize: number; totalPages: number };
}

export const mountTablePart = (): MountTablePart => addon<MountTablePart>();

export const updateMounts: NativeCall<{ host: NativeHost; wantsRescan: boolean }, void> = {
  name: 'updateMounts',
};

/** Calls `onChange` after the table changed, and keeps the process alive until it is stopped. */
export function monitorMounts(host: NativeHost, onChange: () => void): () => void {
  return holdMonitor(mountTablePart().monitorMounts(host, onChange));
}
