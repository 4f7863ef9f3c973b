/// <reference types="node" preserve="true" />
export { HostStateError, SystemError } from '../base/errors.js';
export type { CallOptions, Host } from '../base/limits.js';
export type { Transport } from './addresses.js';
export type { SettingValue, UnitProperties } from './assignments.js';
export {
  type BusCall,
  type BusClient,
  type BusObject,
  type BusOptions,
  connectBus,
} from './dbus/client.js';
export type { BusSignal, SignalMatch, SignalStream, SignalStreamEvents } from './dbus/signals.js';
export type { Variant } from './dbus/signature.js';
export { SystemdError } from './errors.js';
export type { JobMode } from './jobs.js';
export { type JournalEntry, type JournalOptions, journal } from './journal.js';
export type { UnitSummary } from './list.js';
export type {
  ConnectOptions,
  JobOptions,
  KillOptions,
  ListOptions,
  Manager,
  RunOptions,
  ScopeOptions,
  SetPropertiesOptions,
  UnitFileOptions,
} from './manager.js';
export { connect } from './manager.js';
export type { Notification, StoredFds } from './notification.js';
export type { ListenFd, NotifyOutcome, Watchdog, WatchdogOptions } from './notify.js';
export { listenFds, notify, notifyBarrier, watchdog } from './notify.js';
export type { UnitStatus } from './status.js';
export type { UnitFileChange } from './unit-files.js';
export type { Scope } from './unit-name.js';
export type { UnitUsage } from './usage.js';
export type { UnitChange, UnitWatcher, UnitWatcherEvents } from './watcher.js';
