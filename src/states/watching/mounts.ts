// One watcher of the mount table, and one timer, for all the states of a keeper.
import type { WatchContext } from '../../engine/state.js';
import { inspect } from '../../fs/entries.js';
import { now, repeat } from '../../limits.js';
import { isRemote, liesOnRemote, mountTable, recentMountTable } from '../../mount/table.js';
import { type MountEvent, MountWatcher } from '../../mount/watch-mounts.js';
import { isWithin } from '../../paths.js';

interface Subscription {
  /** As declared and, where symlinks lead elsewhere, as resolved. */
  paths: string[];
  hint(): void;
}

export class MountHub {
  readonly #subscriptions = new Set<Subscription>();
  readonly #watcher = new MountWatcher(undefined);
  readonly #stopProbing: () => void;

  constructor(probeIntervalMs: number) {
    this.#watcher.on('events', (events) => this.#dispatch(events));
    this.#stopProbing = repeat(probeIntervalMs, () => this.#probe());
  }

  async add(path: string, { hint, limits }: WatchContext): Promise<() => void> {
    const subscription = { paths: [path], hint };
    this.#subscriptions.add(subscription);
    if (!recentMountTable().at(path) && !liesOnRemote(path)) {
      // Whatever is wrong with the path, the look that follows will say.
      const found = await inspect(path, limits).catch(() => undefined);
      if (found && found.path !== path) subscription.paths.push(found.path);
    }
    return () => this.#subscriptions.delete(subscription);
  }

  close(): Promise<void> {
    this.#stopProbing();
    return this.#watcher.close();
  }

  #hintWhere(isConcerned: (path: string) => boolean): void {
    for (const { paths, hint } of this.#subscriptions) if (paths.some(isConcerned)) hint();
  }

  #dispatch(events: MountEvent[]): void {
    for (const { mount } of events) this.#hintWhere((path) => isWithin(path, mount.target));
  }

  #probe(): void {
    // The reading itself shows what the kernel does not announce, such as a disk turned read-only.
    const { entries } = mountTable(now());
    if (entries.some(({ fstype }) => isRemote(fstype))) this.#hintWhere(liesOnRemote);
  }
}
