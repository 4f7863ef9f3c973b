// What systemd's states of a unit mean to us.

export interface Phase {
  activeState: string;
  subState: string;
}

export function isRunning({ activeState }: Phase): boolean {
  return activeState === 'active' || activeState === 'reloading' || activeState === 'refreshing';
}

export function isStopped({ activeState }: Phase): boolean {
  return activeState === 'inactive' || activeState === 'failed';
}

/** It ended, and systemd waits to start it again. That counts as `activating`, but nothing is. */
export function awaitsRestart({ subState }: Phase): boolean {
  return subState.startsWith('auto-restart');
}

/** It is on its way up or down, and will get there by itself. */
export function isInTransit(phase: Phase): boolean {
  return !isRunning(phase) && !isStopped(phase) && !awaitsRestart(phase);
}
