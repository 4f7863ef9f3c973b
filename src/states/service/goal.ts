// What the service states share: each kind is a goal for one unit.
import type { StateRef, Step } from '../../engine/state.js';
import type { JobType } from '../../systemd/jobs.js';
import type { UnitSummary } from '../../systemd/list.js';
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

/** A restart or reload that a trigger has made due, as `runDir` holds it. */
export interface Debt {
  /** Unique: the run that wrote it, a dot and a number. */
  token: string;
  /** The id of the state that owes it. */
  state: string;
  /** The key of the state that caused it. */
  trigger: string;
  action: 'restart' | 'reload';
  /** The trigger is a unit file or drop-in, which systemd must read first. */
  unitFile: boolean;
}

export interface Observed extends Omit<UnitSummary, 'description'> {
  /** Empty without a unit file. Read only when the goal turns on it. */
  unitFileState?: string;
  /** Its files are newer than what systemd has read. */
  outdated: boolean;
  /** A oneshot without `RemainAfterExit=`, which is never active. */
  runsToEnd: boolean;
  /** Read only for `forceReload`. */
  canReload?: boolean;
  debts: Debt[];
  /** In a dry run: earlier states would have made a unit file, or removed the mask, by now. */
  foreseen: boolean;
}

/** `unit` is the primary name. `pays` are the tokens of the debts that a job settles. */
export type ServiceStep = Step &
  (
    | { action: 'daemon-reload' }
    | { action: UnitFileAction; unit: string; runtime: boolean }
    | { action: JobType; unit: string; pays: string[] }
  );
