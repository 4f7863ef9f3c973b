// Keeps a host's MountTable up to date, at a cost that follows what changed and what is asked about.

import { type CallOptions, nextTurn, now } from '../base/limits.js';
import { isWithin, parentOf } from '../base/paths.js';
import { serializeShared } from '../base/serialize.js';
import { call, type NativeHost, nativeHostOf, replyCount } from '../binding/call.js';
import { monitorMounts, mountTablePart, SYNC, updateMounts } from '../binding/mount-table.js';
import { parseMountinfoLine } from './mountinfo.js';
import { type Mount, MountTable } from './table.js';

// So many changes take the event loop a few milliseconds.
const CHANGES_A_TURN = 1000;
const FEW_MOUNTS = 16;
const LARGE_TABLE = 200;
// A poll this recent is as good as a new one: a thread's call takes longer.
const RECENT_POLL_MS = 0.05;

/** A mount that came has no `before`, and one that went has no `after`. */
export interface MountChange {
  before?: Mount | undefined;
  after?: Mount | undefined;
}

/** Ids are used again, so the same key is the same mount only if it shows the same thing. */
export function isSameMount(a: Mount, b: Mount): boolean {
  const isSameView = a.device === b.device && a.root === b.root && a.source === b.source;
  return a.key === b.key && a.target === b.target && isSameView;
}

/** Chooses mounts from the table as last known. */
export type MountPicker = (table: MountTable) => (Mount | undefined)[];

export interface TableQuery {
  /** The mounts whose paths and options are read again. The cost of `true` follows the host. */
  fresh?: true | MountPicker;
  /** A reading made at this time or later will do. By default, now. */
  since?: number | undefined;
  /** For choosing a lane: without mount events, a large table may be a moment old. */
  mayLag?: true;
}

/** The mount that `path` lies on, and all that are at or below it, wherever a rename has put them. */
export function mountsWithin(path: string): MountPicker {
  return (table) => {
    const own = table.containing(path);
    if (!own) return table.all();
    if (own.target === path) return [own, ...table.descendantsOf(own)];
    // Mounts in one directory move together, so one of them stands for the rest.
    const children = table.childrenOf(own);
    const samples = new Map(children.map((child) => [parentOf(child.target), child]));
    const inside = children.filter(({ target }) => isWithin(target, path));
    return [
      own,
      ...samples.values(),
      ...inside.flatMap((one) => [one, ...table.descendantsOf(one)]),
    ];
  };
}

type Answer = MountTable | Promise<MountTable>;

/**
 * Answers two questions: `one` mount, or `all`. The kernel announces mounts and unmounts. It does
 * not say which mount a remount changed, nor that a directory above a mount was renamed or a disk
 * turned read-only. So a mount's path and options are certain only where they were read again.
 */
export class MountTracker {
  /** As last known. It changes in place. */
  readonly table = new MountTable();
  /** Called for every change, whichever question found it, so that a watcher misses none. */
  readonly listeners = new Set<(changes: MountChange[]) => void>();
  readonly #byKey = new Map<number, Mount>();
  #flags = 0;
  /** When the last reading of everything began, unless a change has been announced since. */
  #wholeAt = Number.NEGATIVE_INFINITY;
  /** The same for single mounts, by key. The states of a batch mostly lie on one. */
  readonly #askedAt = new Map<number, number>();
  #announcements = 0;
  #burst = { startedAt: 0, count: 0 };
  #wantsRescan = false;
  #applying: Promise<MountTable> | undefined;
  #mayLagUntil = 0;
  #polledAt = 0;
  /** Until when the last poll stands, unless another call has returned. */
  #quiet = { until: 0, replies: 0 };

  #on: CallOptions | undefined;

  /** `nameHost` gives limits that name the host. */
  constructor(private readonly nameHost: () => CallOptions) {}

  // With no timeout: reading the table waits for no filesystem.
  private get unlimited(): CallOptions {
    this.#on ??= { ...this.nameHost(), timeoutMs: Number.POSITIVE_INFINITY };
    return this.#on;
  }

  private get native(): NativeHost {
    return nativeHostOf(this.unlimited);
  }

  /** The mount that `path`, which has no symlinks, lies on, as it was at `since` or later. */
  async one(path: string, since: number = now()): Promise<Mount | undefined> {
    return (await this.#picked((table) => [table.containing(path)], since)).containing(path);
  }

  /** The table, with every mount and unmount so far. */
  async all({ fresh, since, mayLag }: TableQuery = {}): Promise<MountTable> {
    if (fresh === true) return this.#whole(since ?? now());
    if (fresh) return this.#picked(fresh, since ?? now());
    return mayLag ? this.recent() : this.#sync(false);
  }

  /** As `all` with `mayLag`, but there is no promise unless it has to wait. A batch shares one poll. */
  recent(): Answer {
    const time = now();
    const isJustPolled = time < this.#quiet.until && this.#quiet.replies === replyCount();
    if (isJustPolled || time < this.#mayLagUntil) return this.table;
    const table = this.#sync(false);
    if (table === this.table) this.#quiet = { until: time + RECENT_POLL_MS, replies: replyCount() };
    return table;
  }

  /** As `one`, but undefined where that would have to wait. */
  peek(target: string, since: number): Mount | undefined {
    const time = now();
    const isKnown =
      this.#wholeAt >= since && !this.#applying && time - this.#polledAt < RECENT_POLL_MS;
    if (isKnown) return this.table.at(target) ?? this.table.containing(target);
    const table = this.#picked((known) => [known.containing(target)], since);
    // Whoever then waits meets the same failure.
    if (table instanceof Promise) return void table.catch(() => {});
    this.#polledAt = time;
    return table.at(target) ?? table.containing(target);
  }

  /** Whether the latest announcement came with a mount event, and so need not be of a remount. */
  get isExplained(): boolean {
    return (this.#flags & SYNC.explained) !== 0;
  }

  /** Whether one mount can be asked about without reading all. Known once the table has been read. */
  get hasStatmount(): boolean {
    return (this.#flags & SYNC.hasStatmount) !== 0;
  }

  /** Whether reading every mount is quicker than asking about `count` of them. */
  isMuch(count: number): boolean {
    return count > FEW_MOUNTS + this.table.size / 32;
  }

  /** For after a change of ours that the kernel may not announce. */
  forget(): void {
    this.#wholeAt = Number.NEGATIVE_INFINITY;
    if (this.#askedAt.size > 0) this.#askedAt.clear();
    this.#announcements++;
    this.#quiet.until = 0;
    this.#burst.count = 0;
  }

  /** Every mount, in the kernel's order. */
  list(): Mount[] {
    const mounts = [...this.#byKey.values()];
    return this.hasStatmount ? mounts.sort((a, b) => a.key - b.key) : mounts;
  }

  /** Calls `onChange` whenever the kernel announces one, until the returned function is called. */
  onAnnouncement(onChange: () => void): () => void {
    return monitorMounts(this.native, onChange);
  }

  #whole(since: number): Answer {
    if (this.#wholeAt < since) return this.#sync(true);
    const current = this.#sync(false);
    return this.#wholeAt < since ? this.#sync(true) : current;
  }

  #picked(pick: MountPicker, since: number): Answer {
    if (!this.hasStatmount) return this.#whole(since);
    const current = this.#sync(false);
    return current instanceof Promise
      ? current.then(() => this.#verify(pick, since))
      : this.#verify(pick, since);
  }

  #verify(pick: MountPicker, since: number): Answer {
    if (this.#wholeAt >= since) return this.table;
    const keys: number[] = [];
    for (const mount of pick(this.table))
      if (mount && (this.#askedAt.get(mount.key) ?? -1) < since) keys.push(mount.key);
    if (keys.length === 0) return this.table;
    const time = now();
    // Where a batch asks about much of the table, one reading of it all is quicker.
    if (since === 0 || since > this.#burst.startedAt) this.#burst = { startedAt: time, count: 0 };
    this.#burst.count += keys.length;
    const isMuch = this.isMuch(this.#burst.count - Math.max(keys.length - FEW_MOUNTS, 0));
    if (isMuch) return this.#sync(true);
    const table = this.#sync(false, keys);
    if (table === this.table) for (const key of keys) this.#askedAt.set(key, time);
    return table;
  }

  #sync(wantsRescan: boolean, keys?: number[]): Answer {
    const startedAt = wantsRescan ? now() : 0;
    const flags = mountTablePart().syncMounts(this.native, wantsRescan, keys);
    this.#flags = flags;
    if (flags & SYNC.announced) this.forget();
    if (flags & SYNC.needsUpdate) return this.#update(wantsRescan || !(flags & SYNC.hasEvents));
    if (flags & SYNC.rescanned) this.#wholeAt = startedAt || now();
    return flags & SYNC.hasChanges || this.#applying ? this.#apply() : this.table;
  }

  #update(wantsRescan: boolean): Promise<MountTable> {
    this.#wantsRescan ||= wantsRescan;
    return serializeShared(this, () => this.#runUpdate());
  }

  async #runUpdate(): Promise<MountTable> {
    const args = { host: this.native, wantsRescan: this.#wantsRescan };
    this.#wantsRescan = false;
    // What was announced before this reading is in it.
    if (mountTablePart().syncMounts(this.native, false) & SYNC.announced) this.forget();
    const [startedAt, announcements] = [now(), this.#announcements];
    const placement = { what: 'reading the mount table', pool: 'table' } as const;
    await call(updateMounts, args, placement, this.unlimited);
    await this.#apply();
    if (args.wantsRescan && announcements === this.#announcements) this.#wholeAt = startedAt;
    const mayLag = this.table.size >= LARGE_TABLE && !(this.#flags & SYNC.hasEvents);
    this.#mayLagUntil = mayLag ? now() + (now() - startedAt) * 4 : 0;
    return this.table;
  }

  #apply(): Answer {
    if (this.#applying || this.#applySome()) return this.#applying ?? this.table;
    this.#applying = (async () => {
      do await nextTurn();
      while (!this.#applySome());
      this.#applying = undefined;
      return this.table;
    })();
    return this.#applying;
  }

  /** Whether that was all. */
  #applySome(): boolean {
    const lines = mountTablePart().takeMountChanges(this.native, CHANGES_A_TURN).split('\n');
    const changes: MountChange[] = [];
    for (const line of lines.slice(0, -1)) {
      const key = Number.parseInt(line, 10);
      const before = this.#byKey.get(key);
      const entry = parseMountinfoLine(line.slice(line.indexOf(' ') + 1));
      const after = entry && Object.assign(entry, { key });
      if (before) this.table.delete(before);
      // A mount that stays keeps its place in the order.
      if (before && !(after && isSameMount(before, after))) this.#byKey.delete(key);
      if (after) {
        this.table.add(after);
        this.#byKey.set(key, after);
      }
      if (before || after) changes.push({ before, after });
    }
    if (changes.length > 0) for (const listener of this.listeners) listener(changes);
    return lines.length <= CHANGES_A_TURN;
  }
}
