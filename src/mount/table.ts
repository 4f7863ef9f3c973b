// This process's mount table, read again only when needed.
import { mountinfoChanged, readMountinfo } from '../binding/mount.js';
import { now } from '../limits.js';
import { type MountEntry, parseMountinfoLine } from './mountinfo.js';

const LARGE_TABLE = 200;

function groupBy<K>(entries: MountEntry[], key: (entry: MountEntry) => K): Map<K, MountEntry[]> {
  const groups = new Map<K, MountEntry[]>();
  for (const entry of entries) {
    const group = groups.get(key(entry));
    if (group) group.push(entry);
    else groups.set(key(entry), [entry]);
  }
  return groups;
}

/** One reading of mountinfo. Its paths are free of symlinks, and so must be those asked about. */
export class MountTable {
  readonly #byTarget: Map<string, MountEntry[]>;
  readonly #root: MountEntry | undefined;
  #byParent: Map<number, MountEntry[]> | undefined;
  #byDevice: Map<string, MountEntry[]> | undefined;
  #byId: Map<number, MountEntry[]> | undefined;

  constructor(readonly entries: MountEntry[]) {
    this.#byTarget = groupBy(entries, ({ target }) => target);
    // Of a stack on /, the process lives in the one that the other mounts hang from.
    const roots = this.#byTarget.get('/') ?? [];
    const isInhabited = (root: MountEntry): boolean =>
      this.childrenOf(root).some(({ target }) => target !== '/');
    this.#root = roots.length > 1 ? (roots.findLast(isInhabited) ?? roots[0]) : roots[0];
  }

  /** The mount that `path` lies on. In a chroot there may be none. */
  containing(path: string): MountEntry | undefined {
    let current = this.#root;
    for (let end = 0; end < path.length && path !== '/'; ) {
      end = path.indexOf('/', end + 1);
      if (end < 0) end = path.length;
      const stack = this.#byTarget.get(path.slice(0, end));
      if (stack) current = this.#topOf(stack, current);
    }
    return current;
  }

  /** The visible mount at exactly `target`. */
  at(target: string): MountEntry | undefined {
    const entry = this.#byTarget.has(target) ? this.containing(target) : undefined;
    return entry?.target === target ? entry : undefined;
  }

  withId(id: number): MountEntry | undefined {
    this.#byId ??= groupBy(this.entries, (entry) => entry.id);
    return this.#byId.get(id)?.[0];
  }

  parentOf(entry: MountEntry): MountEntry | undefined {
    return entry.parentId === entry.id ? undefined : this.withId(entry.parentId);
  }

  childrenOf(parent: MountEntry): MountEntry[] {
    this.#byParent ??= groupBy(this.entries, ({ parentId }) => parentId);
    return this.#byParent.get(parent.id)?.filter((child) => child !== parent) ?? [];
  }

  /** All that is mounted below `top`, each mount before those on it. */
  descendantsOf(top: MountEntry): MountEntry[] {
    const found = new Set([top]);
    for (const entry of found) for (const child of this.childrenOf(entry)) found.add(child);
    return [...found].slice(1);
  }

  /** Every mount of the superblock with this `major:minor`. */
  onDevice(device: string): MountEntry[] {
    this.#byDevice ??= groupBy(this.entries, (entry) => entry.device);
    return this.#byDevice.get(device) ?? [];
  }

  // The order of lines says nothing: the top is found by following parents.
  #topOf(stack: MountEntry[], base: MountEntry | undefined): MountEntry | undefined {
    let top = base;
    for (let height = 0; height < stack.length; height++) {
      const below = top;
      const next = stack.find((entry) =>
        below ? entry.parentId === below.id : !this.parentOf(entry),
      );
      if (!next) break;
      top = next;
    }
    return top;
  }
}

let table = new MountTable([]);
let tableText = '';
let readAt = Number.NEGATIVE_INFINITY;
let readCostMs = 0;
let isOutdated = true;
let nextReading: Promise<MountTable> | undefined;
// An unchanged line keeps its entry, so entries can be compared, and cached on, by identity.
let entryOfLine = new Map<string, MountEntry>();

/** Told of every new table, whoever read it, so that a watcher misses none that a look has seen. */
export const tableListeners = new Set<(table: MountTable) => void>();

function isCurrent(since: number): boolean {
  isOutdated ||= mountinfoChanged();
  return !isOutdated && readAt >= since;
}

function read(): MountTable {
  const startedAt = now();
  const text = readMountinfo();
  if (text !== tableText) {
    const known = entryOfLine;
    entryOfLine = new Map();
    for (const line of text.split('\n')) {
      const entry = known.get(line) ?? parseMountinfoLine(line);
      if (entry) entryOfLine.set(line, entry);
    }
    tableText = text;
    table = new MountTable([...entryOfLine.values()]);
    for (const listener of tableListeners) listener(table);
  }
  isOutdated = false;
  readAt = startedAt;
  readCostMs = now() - startedAt;
  return table;
}

/**
 * The table as it is now, read no earlier than `since`. The kernel announces mounts, unmounts and
 * remounts, but not a renamed parent or a filesystem that turned read-only: pass `now()` for those.
 */
export function mountTable(since = 0): MountTable {
  return isCurrent(since) ? table : read();
}

/** The same, but callers in one turn of the event loop share a reading while the table churns. */
export function sharedMountTable(since = 0): MountTable | Promise<MountTable> {
  if (isCurrent(since)) return table;
  if (table.entries.length < LARGE_TABLE || !isOutdated) return read();
  nextReading ??= new Promise((resolve) => setImmediate(resolve)).then(() => {
    nextReading = undefined;
    return mountTable(now());
  });
  return nextReading;
}

/** The table, if it needs no new reading. */
export function tableReadSince(since: number): MountTable | undefined {
  return isCurrent(since) ? table : undefined;
}

/** For choosing a lane, where a large table may be a moment old: reading it costs more than the call. */
export function recentMountTable(): MountTable {
  const mayLag = table.entries.length >= LARGE_TABLE && now() - readAt < readCostMs * 4;
  return mayLag ? table : mountTable();
}

/** For after a change of ours that the kernel may not announce. */
export function forgetMountTable(): void {
  isOutdated = true;
}

const REMOTE = /^(nfs4?|cifs|smb3|ceph|9p|afs|lustre|virtiofs|fuse|fuseblk)(\.|$)/;

/** Whether a server or daemon stands behind this type, so that it can go stale or hang. */
export function isRemote(fstype: string): boolean {
  return REMOTE.test(fstype);
}

export function liesOnRemote(path: string): boolean {
  return isRemote(recentMountTable().containing(path)?.fstype ?? '');
}
