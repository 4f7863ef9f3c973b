export { pathFromBytes, pathToBytes } from './bytes.js';
export { apply, validate } from './engine/apply.js';
export type { Keeper, KeeperEvents, KeeperStatus, KeepOptions } from './engine/keeper.js';
export type { KeptStatus } from './engine/kept.js';
export type { PaceOptions } from './engine/pace.js';
export type { Report, ResultError, StateResult } from './engine/report.js';
export type { ApplyOptions } from './engine/session.js';
export type {
  Change,
  CommonFields,
  Forecast,
  Place,
  Plan,
  RunContext,
  State,
  StateContext,
  StateDefinition,
  StateRef,
  Step,
  WatchContext,
} from './engine/state.js';
export { defineState } from './engine/state.js';
export { type Holder, HostStateError, type Missing, SystemError } from './errors.js';
export { keep } from './keep.js';
export type { CallOptions } from './limits.js';
export type { OptionWords } from './mount/options.js';
export { type DirectoryFields, directory, type RecurseFields } from './states/directory.js';
export * from './states/file.js';
export type { FstabColumn } from './states/mount/persist.js';
export type { MountedFields } from './states/mount/wanted.js';
export { mounted } from './states/mounted.js';
export type { OwnershipFields } from './states/ownership.js';
export * from './states/package-installed.js';
export * from './states/services.js';
export { type UnmountedFields, unmounted } from './states/unmounted.js';
