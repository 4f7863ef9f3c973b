/// <reference types="node" preserve="true" />
export { type Holder, HostStateError, SystemError } from '../base/errors.js';
export type { CallOptions, Host } from '../base/limits.js';
// biome-ignore lint/style/noRestrictedImports: a busy device names the mounts that hold it
export { detachLoop } from '../mount/device-holders.js';
export type { DeviceDetails } from './details.js';
export {
  type BlockDevice,
  type DetailedDevice,
  type ListDevicesOptions,
  listDevices,
} from './devices.js';
export { type Growth, growFilesystem } from './grow.js';
export { type Identification, identify } from './identify.js';
export {
  type AttachLoopOptions,
  attachLoop,
  type DetachLoopOptions,
  findLoops,
  resizeLoop,
} from './loop.js';
export {
  type DeviceEvent,
  type DeviceWatcher,
  type DeviceWatcherEvents,
  type WatchDevicesOptions,
  watchDevices,
} from './watch-devices.js';
