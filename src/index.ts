/// <reference types="node" preserve="true" />
export { type ApplyOptions, apply, type EnsureError, ensure, validate } from './apply.js';
export { pathFromBytes, pathToBytes } from './base/bytes.js';
export type { ErrorCode } from './base/error-code.js';
export {
  type Holder,
  HostStateError,
  type Missing,
  racedError,
  SystemError,
} from './base/errors.js';
export type { Field } from './base/fields.js';
export type { CallOptions, Host } from './base/limits.js';
export type { TraceMessage } from './base/trace.js';
export type { Keeper, KeeperEvents, KeeperStatus } from './engine/keeper.js';
export { formatMetrics } from './engine/metrics.js';
export type { KeptStatus } from './engine/record.js';
export type { Report, ResultError, StateResult } from './engine/report.js';
export type {
  Change,
  CommonFields,
  Footprint,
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
export type { FileEntry } from './fs/contents.js';
export type { Absent, Attributes, Entry } from './fs/entries.js';
export { type HostOptions, openHost } from './host/open.js';
export { type KeepOptions, keep } from './keep.js';
export type { OptionWords } from './mount/options.js';
export { type AbsentFields, absent } from './states/absent.js';
export { defineState } from './states/define.js';
export { type DirectoryFields, directory, type RecurseFields } from './states/directory/index.js';
export {
  checkRemoval,
  createDirectory,
  inspectEntry,
  type NewContents,
  type RemoveOptions,
  readContents,
  removeEntry,
  setAttributes,
  writeContents,
} from './states/entries.js';
export { type FieldChecks, field } from './states/field.js';
export { type FileFields, file } from './states/file/index.js';
export type { FstabColumn } from './states/fstab/line.js';
export { mounted } from './states/mounted/index.js';
export type { MountedFields } from './states/mounted/wanted.js';
export type { OwnershipFields } from './states/ownership.js';
export { type PackageInstalledFields, packageInstalled } from './states/package-installed.js';
export * from './states/service/index.js';
export { type SwapFields, swap } from './states/swap.js';
export { type SymlinkFields, symlink } from './states/symlink.js';
export { type SysctlFields, sysctl } from './states/sysctl/index.js';
export { type UnitFileFields, unitFile } from './states/unit-file/index.js';
export type { RawText, UnitSections, UnitSetting, UnitValue } from './states/unit-file/text.js';
export { type UnmountedFields, unmounted } from './states/unmounted.js';
export { watchEntry } from './states/watching/index.js';
