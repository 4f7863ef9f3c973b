// What tells `keep` that a path may have drifted. The watchers load only when `keep` needs them.
import type { WatchContext } from '../engine/state.js';
import type { EntryType } from './watching/entries.js';

export type Disarm = () => unknown;

/** Arms all, or none. */
export async function watchAll(...arming: (Promise<Disarm> | false)[]): Promise<Disarm> {
  const outcomes = await Promise.allSettled(arming);
  const disarm = (): Promise<unknown> =>
    Promise.all(outcomes.map((one) => one.status === 'fulfilled' && one.value && one.value()));
  const failure = outcomes.find((one) => one.status === 'rejected');
  if (!failure) return disarm;
  await disarm();
  throw failure.reason;
}

/** Mounts that come, go or change at or above `path`; and a timer while it lies on a network mount. */
export async function watchMountsOver(path: string, context: WatchContext): Promise<Disarm> {
  const { MountHub } = await import('./watching/mounts.js');
  const hub = context.shared(
    'mount events',
    () => new MountHub(context.probeIntervalMs),
    (made) => made.close(),
  );
  return hub.add(path, context);
}

async function watchInode(path: string, context: WatchContext, type: EntryType): Promise<Disarm> {
  const { EntryHub } = await import('./watching/entries.js');
  const hub = context.shared(
    `${type} events`,
    () => new EntryHub(type),
    (made) => made.close(),
  );
  return hub.add(path, context);
}

/** The same, and the entry itself: made, removed, replaced, its attributes and a file's contents. */
export function watchEntry(
  path: string,
  context: WatchContext,
  type: EntryType = 'file',
): Promise<Disarm> {
  return watchAll(watchMountsOver(path, context), watchInode(path, context, type));
}

export function watchFstab(fstab: string | undefined, context: WatchContext): Promise<Disarm> {
  return watchInode(fstab ?? context.fstab, context, 'file');
}
