import type { CallOptions } from '../../base/limits.js';
import type { StateContext } from '../../engine/state.js';
import type { Manager } from '../../systemd/manager.js';
import { isBootedWithSystemd } from '../shutdown.js';

export async function withManager<T>(
  limits: CallOptions,
  work: (manager: Manager) => Promise<T>,
): Promise<T> {
  const { connect } = await import('../../systemd/manager.js');
  const manager = await connect(limits);
  try {
    return await work(manager);
  } finally {
    await manager.close();
  }
}

export async function reloadSystemd(limits: CallOptions): Promise<void> {
  if (isBootedWithSystemd(limits))
    await withManager(limits, (manager) => manager.daemonReload(limits));
}

/**
 * systemd turns /etc/fstab into mount units, and keeps acting on the old ones until it reloads.
 * This has it reload once, after the last state, however many edits there were.
 */
export function reloadSystemdAfterFstabEdit(context: StateContext, fstabPath: string): void {
  if (fstabPath === '/etc/fstab')
    context.afterRun('daemon-reload after editing /etc/fstab', reloadSystemd);
}
