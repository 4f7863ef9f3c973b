/// <reference types="node" preserve="true" />
export { pathFromBytes, pathToBytes } from '../base/bytes.js';
export { type Holder, HostStateError, type Missing, SystemError } from '../base/errors.js';
export type { CallOptions, Host } from '../base/limits.js';
export type { Usage } from '../fs/entries.js';
export { type Fstab, type FstabEntry, type FstabProblem, parseFstab } from '../fstab/parse.js';
export { type MountEntry, type Propagation, parseMountinfo } from '../host/mountinfo.js';
export { type HostOptions, openHost } from '../host/open.js';
export { type CanMountOptions, canMount, type Mountability } from './can-mount.js';
export { eject } from './eject.js';
export { findHolders } from './find-holders.js';
export type { Holders } from './holders.js';
export { findMount, type ListMountsOptions, listMounts, mountOf } from './list.js';
export { type MountArguments, mount } from './mount.js';
export type { OptionWords } from './options.js';
export { type Probe, probe } from './probe.js';
export { remount } from './remount.js';
export { type UnmountMode, unmount } from './unmount.js';
export {
  type MountEvent,
  type MountWatcher,
  type MountWatcherEvents,
  watchMounts,
} from './watch-mounts.js';
