import { type CallOptions, Deadline } from '../base/limits.js';
import type { RunContext } from '../engine/state.js';
import type { OtherHost } from '../host/host.js';
import { exists } from '../host/kernel-file.js';
import type { Manager } from '../systemd/manager.js';

// A systemd that does not answer is no reason to leave a mount missing.
const PATIENCE_MS = 5000;

interface Slot {
  manager?: Promise<Manager> | undefined;
}

/** Whether systemd is taking the host down, in which case a repair would fight it. */
export async function isShuttingDown(
  context: RunContext & { limits: CallOptions },
): Promise<boolean> {
  const { host } = context.limits;
  if (!isBootedWithSystemd({ host })) return false;
  const slot = context.shared<Slot>(
    'system state',
    () => ({}),
    async ({ manager }) => (await manager)?.close(),
  );
  const limits = new Deadline({ timeoutMs: PATIENCE_MS });
  slot.manager ??= import('../systemd/manager.js').then(({ connect }) =>
    connect({ timeoutMs: PATIENCE_MS, host }),
  );
  const manager = await slot.manager.catch(() => {
    slot.manager = undefined;
  });
  return (await manager?.systemState(limits).catch(() => undefined)) === 'stopping';
}

/** The test that sd_booted(3) makes. Our own /run is a tmpfs, so this can't hang. */
export function isBootedWithSystemd({ host }: CallOptions): boolean {
  return host ? (host as OtherHost).hasSystemd : exists('/run/systemd/system');
}
