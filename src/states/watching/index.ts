// What tells `keep` that a path may have drifted. The watchers load only when `keep` needs them.

import { repeat } from '../../base/limits.js';
import { parentOf } from '../../base/paths.js';
import { monitorSwap } from '../../block/swap.js';
import { type DeclaredPath, type Disarm, type WatchContext, watchAll } from '../../engine/state.js';
import { readKernelFile } from '../../host/kernel-file.js';
import type { EntryHub, EntryType } from './entries.js';
import type { Interest, MountHub } from './mounts.js';

export { type Disarm, watchAll };

// Each state asks for these, and an `import()` costs more than the rest of arming it.
let mountsModule: typeof import('./mounts.js') | undefined;
let entriesModule: typeof import('./entries.js') | undefined;

async function mountHub(context: WatchContext): Promise<MountHub> {
  mountsModule ??= await import('./mounts.js');
  const { MountHub } = mountsModule;
  return context.shared(
    'mount events',
    () => new MountHub(context),
    (made) => made.close(),
  );
}

/** Mounts that come, go or change at or above `path`; and a timer while it lies on a network mount. */
export async function watchMountsOver(
  path: string,
  context: WatchContext,
  interest: Interest = 'mount',
): Promise<Disarm> {
  return (await mountHub(context)).add(path, context, interest);
}

async function entryHub(context: WatchContext, type: EntryType): Promise<EntryHub> {
  entriesModule ??= await import('./entries.js');
  const { EntryHub } = entriesModule;
  const isConfined = context.limits.beneath !== undefined;
  return context.shared(
    `${type} events${isConfined ? ' beneath' : ''}`,
    () => new EntryHub(type, isConfined),
    (made) => made.close(),
  );
}

async function watchInode(
  path: string,
  context: WatchContext,
  type: EntryType,
  hint: () => void,
): Promise<Disarm> {
  return (await entryHub(context, type)).add(path, context, hint);
}

/**
 * Has `keep` check a state again when the entry at `path`, or a mount at or above it, changes. That
 * covers creation, removal, replacement, attributes and a file's contents.
 */
export async function watchEntry(
  path: string,
  context: WatchContext,
  type: EntryType = 'file',
): Promise<Disarm> {
  const mounts = await mountHub(context);
  const { hint } = context;
  const onEvent = (): void => void mounts.unlessIdle(path, hint);
  return watchAll(mounts.add(path, context, 'contents'), watchInode(path, context, type, onEvent));
}

/** As `watchEntry`, but of the name alone: a symlink that has it is not followed. */
export async function watchName(path: string, context: WatchContext): Promise<Disarm> {
  const hub = await entryHub(context, 'directory');
  return watchAll(
    Promise.resolve(hub.listen(path, () => context.hint())),
    watchEntry(parentOf(path), context, 'directory'),
    watchMountsOver(path, context),
  );
}

function watchPath({ use, path }: DeclaredPath, context: WatchContext): Promise<Disarm> {
  switch (use) {
    case 'mount':
    case 'unmount':
      return watchMountsOver(path, context);
    case 'need':
      return watchMountsOver(path, context, 'contents');
    case 'link':
    case 'remove':
    case 'test':
      return watchName(path, context);
    case 'directory':
    case 'tree':
      return watchEntry(path, context, 'directory');
    case 'name':
      return watchAll();
    case 'edit':
      return watchInode(path, context, 'file', () => context.hint());
    default:
      return watchEntry(path, context);
  }
}

/** What `keep` watches for any state: the real paths of its footprint. */
export function watchPaths(paths: DeclaredPath[], context: WatchContext): Promise<Disarm> {
  const arming = paths.map((path) => watchPath(path, context));
  return (arming.length === 1 && arming[0]) || watchAll(...arming);
}

/** One monitor for all the states that name this key. */
function shareMonitor(
  key: string,
  start: (onChange: () => void) => () => void,
  context: WatchContext,
  hint = (): void => context.hint(),
): Disarm {
  const make = (): { hints: Set<() => void>; stop(): void } => {
    const hints = new Set<() => void>();
    const stop = start(() => {
      for (const one of hints) one();
    });
    return { hints, stop };
  };
  const { hints } = context.shared(key, make, ({ stop }) => stop());
  hints.add(hint);
  return () => hints.delete(hint);
}

/** Block devices that come, go or change; with `word`, only the uevents that have that. */
export async function watchDevices(
  context: WatchContext,
  word?: string,
  hint?: () => void,
): Promise<Disarm> {
  const { onDeviceChange } = await import('../../block/watch-devices.js');
  return shareMonitor(
    `device events ${word}`,
    (onChange) => onDeviceChange(onChange, word),
    context,
    hint,
  );
}

/** The kernel sends no uevent when a partition is resized, so their sizes are read at each probe. */
export async function watchPartitions(context: WatchContext): Promise<Disarm> {
  const start = (onChange: () => void): (() => void) => {
    let sizes = readKernelFile('/proc/partitions');
    return repeat(context.probeIntervalMs, () => {
      const before = sizes;
      sizes = readKernelFile('/proc/partitions');
      if (sizes !== before) onChange();
    });
  };
  return shareMonitor('partition sizes', start, context);
}

export async function watchSwapAreas(context: WatchContext): Promise<Disarm> {
  return shareMonitor('swap events', monitorSwap, context);
}
