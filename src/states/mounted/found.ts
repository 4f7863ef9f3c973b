// What `mounted` observes: plain data, and all that its plan may know of the host.

import type { HostStateError } from '../../base/errors.js';
import type { Attached } from '../../block/attached.js';
import type { Growth } from '../../block/grow.js';
import type { Change } from '../../engine/state.js';
import type { Absent, Entry } from '../../fs/entries.js';
import type { Mount } from '../../host/table.js';
import type { Holders } from '../../mount/holders.js';
import type { BindOrigin } from '../../mount/identity.js';
import type { MountOptions } from '../../mount/options.js';
import type { Difference, MountHistory } from '../../mount/types/filesystem.js';
import type { PersistLook } from '../fstab/persist.js';
import type { OwnershipLook } from '../ownership.js';
import type { Wanted } from './wanted.js';

/** The declared mount is there. */
export interface Present {
  is: 'present';
  entry: Mount;
  origin: BindOrigin | undefined;
  /** The other mounts of its superblock, if that may have to change. */
  siblings: readonly Mount[];
  /** What is mounted below it, if its propagation is declared for those too. */
  submounts: readonly Mount[];
  /** For an rbind: each submount of its source, and the copy of that if it has one. */
  copies: readonly { original: Mount; copy: Mount | undefined }[];
  /** The declared data as the kernel would get it, and how the live mount differs. */
  data: readonly string[];
  differences: readonly Difference[];
  /** The declared words of which the kernel shows nothing. */
  unseen?: string[];
  /** What to give a remount that mends the differences. */
  remountData?: readonly string[];
  history?: MountHistory | undefined;
  /** What it may have without its being declared. */
  implicit?: MountOptions | undefined;
  /** Why its superblock is read-only, if it is and that is not simply an option. */
  readOnlyBy?: 'nature' | 'loop' | 'errors' | undefined;
  /** Its root directory, if the options declare a mode or an owner for that. */
  root?: { entry: Entry; ownership: OwnershipLook };
  /** `_netdev` is declared, and utab does not have it. */
  lacksNetdev?: boolean;
  /** With `grow`, if there is room to gain. */
  growth?: Growth | undefined;
}

/** An automount point with nothing on it, and what it mounts when it is used. */
export type Idle = { is: 'idle'; placeholder: Mount; path: string } & (
  | { mounts: 'declared'; warnings: string[] }
  | { mounts: 'other'; other: string; isOutdated: boolean }
  /** `rewritesLine`: `persist` is about to change the line that the unit was made from. */
  | { mounts: 'other options'; change: Change; rewritesLine?: boolean }
  | { mounts: 'nothing' | 'unknown' }
);

export type Found =
  | Present
  | Idle
  | { is: 'stale'; entry: Mount; error: HostStateError }
  | { is: 'other'; entry: Mount; image: string | undefined }
  | { is: 'vacant'; point: Entry | Absent; mountId: number | undefined }
  /** In a dry run, an earlier state would put another filesystem there. */
  | { is: 'unknown' };

/** What matters only where the mount that was found would have to be unmounted. */
export interface Obstruction {
  /** Who would keep it from being unmounted. */
  holders?: Holders | undefined;
  /** The declared mount, if it lies hidden directly underneath. */
  hidden?: Mount | undefined;
  /** In a dry run, why it can't be replaced. */
  refusal?: unknown;
}

export interface Observed {
  found: Found;
  obstruction?: Obstruction;
  /** The declaration with the options that its `owner` stands for. */
  wanted?: Wanted;
  /** The device that a new mount is to be made from, if that was looked for. */
  device?: Attached | undefined;
  /** A removable disk can't be mounted now. `point` is an empty mount point that was made for it. */
  waiting?: { reason: string; point?: Entry | undefined };
  /** systemd has bound the mount point to a disk that is absent. */
  isBoundToAbsentDisk?: boolean;
  /** With `persist`. `busy` if someone is writing fstab, and the mount must not wait for that. */
  fstab?: PersistLook | 'busy';
}
