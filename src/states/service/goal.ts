// What the service states share: each kind is a goal for one unit.
import type { StateRef, Step } from '../../engine/state.js';
import type { JobType } from '../../systemd/jobs.js';
import type { UnitSummary } from '../../systemd/list.js';
import type { Phase } from '../../systemd/phases.js';
import type { UnitFileAction } from '../../systemd/unit-files.js';
import type { Scope } from '../../systemd/unit-name.js';

export type MaskKind = 'persistent' | 'runtime';

/** What is left out is not managed. */
export interface Goal {
  unit: string;
  scope: Scope;
  running?: boolean;
  enabled?: boolean | undefined;
  mask?: MaskKind;
  /** True is both kinds. */
  unmask?: boolean | MaskKind | undefined;
  restartOn?: readonly StateRef[] | undefined;
  reloadOn?: readonly StateRef[] | undefined;
  forceReload?: boolean | undefined;
  settleMs?: number | undefined;
}

export function subjectOf(scope: Scope, unit: string): string {
  return `the ${scope} unit ${unit}`;
}

/** A restart or reload that a trigger has made due, as `runDir` holds it. */
export interface PendingRestart {
  /** Unique: the run that wrote it, a dot and a number. */
  token: string;
  /** The id of the state that must carry it out. */
  state: string;
  /** The key of the state that caused it. */
  trigger: string;
  action: 'restart' | 'reload';
  /** The trigger is a unit file or drop-in, which systemd must read first. */
  unitFile: boolean;
}

/** How the links of a unit, and of those in its `Also=`, differ from what is declared. */
export interface Links {
  /** Those to make for a unit that is declared enabled, or else those to remove. */
  differing: string[];
  /** Whether `[Install]` asks for any. */
  areAsked?: boolean;
  /** Aliases that it asks for, and that another unit has. */
  taken?: string[];
  needsInstance?: boolean;
}

/** Whether a unit starts at boot. */
export interface Boot {
  name: string;
  /** Empty without a unit file. Read only when the goal depends on it. */
  unitFileState?: string;
  /** Without them, `unitFileState` is all that is known. */
  links?: Links | undefined;
  initScript?: { path: string; isEnabled: boolean } | undefined;
}

export interface Observed extends Omit<UnitSummary, 'description'>, Boot {
  /** Its files are newer than what systemd has read. */
  outdated: boolean;
  /** systemd wants a reload, though perhaps only for another unit's sake. */
  mayBeOutdated: boolean;
  /** A oneshot without `RemainAfterExit=`, which is never active. */
  isOneshot: boolean;
  /** A socket or timer that is active, but does nothing until it is restarted. */
  isDead?: boolean;
  /** Read only for `forceReload`. */
  canReload?: boolean;
  pendingRestarts: PendingRestart[];
  /** In a dry run: earlier states would have made a unit file, or removed the mask, by now. */
  willBeLoadable: boolean;
  /** In a dry run: earlier states would have written its file or a drop-in by now. */
  willBeEdited: boolean;
}

/**
 * `unit` is the primary name. Of a job, `seen` is the phase that it was planned for, and `clears`
 * are the tokens of the pending restarts that it covers.
 */
export type ServiceStep = Step &
  (
    | { action: 'daemon-reload'; name: string; hasJob: boolean }
    | { action: UnitFileAction; unit: string; runtime: boolean }
    | { action: JobType; unit: string; seen: Phase; clears: string[] }
  );
