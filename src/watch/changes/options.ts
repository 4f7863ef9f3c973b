import {
  anyPath,
  boolean,
  callFields,
  type Fields,
  invalidField,
  oneOf,
  optional,
  readFields,
  withDefault,
} from '../../base/fields.js';
import type { CallOptions } from '../../base/limits.js';
import {
  POLL_FIELDS,
  type PollSettings,
  SCOPE_FIELDS,
  type ScopeSettings,
  window,
} from '../options.js';
import type { SnapshotOptions, WatchChangesOptions } from './types.js';

interface SnapshotSettings extends ScopeSettings, CallOptions {
  allowMissing: boolean;
  moves: boolean;
}

export interface ChangeSettings extends SnapshotSettings, PollSettings {
  snapshot: string | undefined;
  initial: boolean;
  settleMs: number;
  maxWaitMs: number | undefined;
  coalesceMs: number;
  backend: NonNullable<WatchChangesOptions['backend']>;
}

function snapshotPath(value: unknown, name: string, on?: CallOptions): string {
  const path = anyPath(value, name, on);
  if (/\/(\.\.)?$/.test(path)) throw invalidField(name, `must name a file, but is ${path}`);
  return path;
}

const SNAPSHOT_FIELDS: Fields<SnapshotSettings> = {
  ...SCOPE_FIELDS,
  allowMissing: withDefault(boolean, false),
  moves: withDefault(boolean, true),
  ...callFields,
};

const FIELDS: Fields<ChangeSettings> = {
  ...SNAPSHOT_FIELDS,
  ...POLL_FIELDS,
  snapshot: optional(snapshotPath),
  initial: withDefault(boolean, false),
  settleMs: withDefault(window, 0),
  maxWaitMs: optional(window),
  coalesceMs: withDefault(window, 20),
  backend: withDefault(oneOf('auto', 'inotify', 'fanotify'), 'auto'),
};

export function readChangeSettings(options: WatchChangesOptions): ChangeSettings {
  const settings = readFields(options, FIELDS);
  if (settings.initial && settings.snapshot !== undefined) {
    throw invalidField(
      'initial',
      "can't go with snapshot, which decides what the first batch holds",
    );
  }
  if (settings.maxWaitMs !== undefined && settings.settleMs === 0)
    throw invalidField('maxWaitMs', 'needs settleMs, since no file waits without it');
  if (settings.maxWaitMs !== undefined && settings.maxWaitMs < settings.settleMs) {
    throw invalidField('maxWaitMs', `must be at least settleMs, which is ${settings.settleMs}`);
  }
  if (settings.backend !== 'auto' && settings.poll === 'always')
    throw invalidField('backend', "can't go with poll: 'always', which uses none");
  return settings;
}

/** For one scan, with no watcher. */
export function readSnapshotSettings(file: unknown, options: SnapshotOptions): ChangeSettings {
  const snapshot = snapshotPath(file, 'file', options);
  return {
    ...readChangeSettings({ snapshot, poll: 'always' }),
    ...readFields(options, SNAPSHOT_FIELDS),
  };
}
