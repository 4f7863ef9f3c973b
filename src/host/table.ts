// An index of mounts. Its paths are free of symlinks, and so must be those asked about.
import { isRemote } from '../mount/types/traits.js';
import type { MountEntry } from './mountinfo.js';

/** A mount as hoststate knows it. */
export interface Mount extends MountEntry {
  /** What a call is held to. From Linux 6.13 no later mount has the same; before, it is `id`. */
  key: number;
}

/** The table's own entries are shared, so callers get copies. */
export function copyEntry({ key: _, ...entry }: Mount): MountEntry {
  return { ...entry, options: [...entry.options], superOptions: [...entry.superOptions] };
}

class Groups<Key> extends Map<Key, Set<Mount>> {
  join(key: Key, mount: Mount): void {
    if (!this.get(key)?.add(mount)) this.set(key, new Set<Mount>().add(mount));
  }

  leave(key: Key, mount: Mount): void {
    const group = this.get(key);
    if (group?.delete(mount) && group.size === 0) this.delete(key);
  }
}

export class MountTable {
  readonly #byId = new Map<number, Mount>();
  readonly #byTarget = new Groups<string>();
  readonly #byParent = new Groups<number>();
  readonly #byDevice = new Groups<string>();
  /** The answers of `at` since the last change. */
  readonly #visible = new Map<string, Mount>();
  /** The last answer of `containing`, which is often asked the same several times in a row. */
  #lastPath: string | undefined;
  #lastMount: Mount | undefined;

  constructor(mounts: Iterable<Mount> = []) {
    for (const mount of mounts) this.add(mount);
  }

  get size(): number {
    return this.#byId.size;
  }

  /** It takes the place of one that has its id. */
  add(mount: Mount): void {
    const earlier = this.#byId.get(mount.id);
    if (earlier) this.delete(earlier);
    this.#forgetAnswers();
    this.#byId.set(mount.id, mount);
    this.#byTarget.join(mount.target, mount);
    this.#byParent.join(mount.parentId, mount);
    this.#byDevice.join(mount.device, mount);
  }

  delete(mount: Mount): void {
    if (this.#byId.get(mount.id) !== mount) return;
    this.#forgetAnswers();
    this.#byId.delete(mount.id);
    this.#byTarget.leave(mount.target, mount);
    this.#byParent.leave(mount.parentId, mount);
    this.#byDevice.leave(mount.device, mount);
  }

  /** In no particular order. */
  all(): Mount[] {
    return [...this.#byId.values()];
  }

  /** The mount that `path` lies on. In a chroot there may be none. */
  containing(path: string): Mount | undefined {
    if (path === this.#lastPath) return this.#lastMount;
    let current = this.#root();
    for (let end = 0; end < path.length && path !== '/'; ) {
      end = path.indexOf('/', end + 1);
      if (end < 0) end = path.length;
      const stack = this.#byTarget.get(path.slice(0, end));
      if (stack) current = this.#topOf(stack, current);
    }
    this.#lastPath = path;
    this.#lastMount = current;
    return current;
  }

  /** The visible mount at exactly `target`. */
  at(target: string): Mount | undefined {
    const known = this.#visible.get(target);
    if (known || !this.#byTarget.has(target)) return known;
    const entry = this.containing(target);
    if (entry?.target !== target) return undefined;
    this.#visible.set(target, entry);
    return entry;
  }

  withId(id: number): Mount | undefined {
    return this.#byId.get(id);
  }

  /** Whether that very mount is still there. */
  has({ id, key, device, target }: Mount): boolean {
    const found = this.#byId.get(id);
    return found?.key === key && found.device === device && found.target === target;
  }

  parentOf(entry: Mount): Mount | undefined {
    return entry.parentId === entry.id ? undefined : this.withId(entry.parentId);
  }

  childrenOf(parent: Mount): Mount[] {
    return [...(this.#byParent.get(parent.id) ?? [])].filter(({ id }) => id !== parent.id);
  }

  /** All that is mounted below `top`, each mount before those on it. */
  descendantsOf(top: Mount): Mount[] {
    const found = new Set([top]);
    for (const entry of found) for (const child of this.childrenOf(entry)) found.add(child);
    return [...found].slice(1);
  }

  /** Every mount of the superblock with this `major:minor`. */
  onDevice(device: string): Mount[] {
    return [...(this.#byDevice.get(device) ?? [])];
  }

  #forgetAnswers(): void {
    if (this.#visible.size > 0) this.#visible.clear();
    this.#lastPath = undefined;
  }

  // Of a stack on /, the process lives in the one that the other mounts hang from.
  #root(): Mount | undefined {
    const roots = this.#byTarget.get('/');
    if (!roots || roots.size === 1) return roots?.values().next().value;
    const isInhabited = (root: Mount): boolean => {
      for (const { target } of this.#byParent.get(root.id) ?? []) if (target !== '/') return true;
      return false;
    };
    return [...roots].findLast(isInhabited) ?? [...roots][0];
  }

  // The top is found by following parents. The order is usually theirs, and then one pass finds it.
  #topOf(stack: Set<Mount>, base: Mount | undefined): Mount | undefined {
    let top = base;
    for (let height = 0, before = -1; height > before && height < stack.size; ) {
      before = height;
      for (const entry of stack) {
        if (top ? entry.parentId !== top.id || entry === top : this.parentOf(entry)) continue;
        top = entry;
        height++;
      }
    }
    return top;
  }
}

export function liesOnRemote(path: string, table: MountTable): boolean {
  return isRemote(table.containing(path)?.fstype ?? '');
}
