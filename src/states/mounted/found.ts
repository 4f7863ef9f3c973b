// What a look at a declared mount finds: plain data, and all that its plan may know of the host.

import type { HostStateError } from '../../base/errors.js';
import type { Change } from '../../engine/state.js';
import type { Absent, Entry } from '../../fs/entries.js';
import type { Mount } from '../../host/table.js';
import type { Present } from './present.js';

/** An automount point with nothing on it, and what it mounts when it is used. */
export type Idle = { is: 'idle'; placeholder: Mount; path: string } & (
  | { mounts: 'declared'; warnings: string[] }
  | { mounts: 'other'; other: string; isOutdated: boolean }
  /** `next` is what is to be done about that; without it, nothing until it is mounted. */
  | { mounts: 'other options'; change: Change; next?: 'mount' | 'foresee' }
  | { mounts: 'nothing' | 'unknown' }
);

export type Found =
  | Present
  | Idle
  | { is: 'stale'; entry: Mount; error: HostStateError }
  | { is: 'other'; entry: Mount; image: string | undefined }
  | { is: 'vacant'; point: Entry | Absent; mountId: number | undefined }
  /** Not to be told yet: in a dry run, an earlier state would put another filesystem there. */
  | { is: 'unknown' };
