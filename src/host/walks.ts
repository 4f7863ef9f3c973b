// Where many paths lead, asked with one call for each lane, and without waiting for a dead mount.
import { type CallOptions, Deadline } from '../base/limits.js';
import { childOf, cleanPath, isWithin, nearest, parentOf, type WalkEnd } from '../base/paths.js';
import { call } from '../binding/call.js';
import { findWalkEnds } from '../binding/host.js';
import { holdsFilesInMemory } from '../mount/types/traits.js';
import { isAutomount } from './automounts.js';
import { mountsOf } from './host.js';
import { laneOf, remoteBehind } from './lanes.js';
import type { Mount, MountTable } from './table.js';
import { isTrustedOwner } from './trust.js';

const PATIENCE_MS = { local: 2000, remote: 200 };
// So that a long list leaves the lane free now and then.
const PATHS_A_CALL = 2000;

async function walkInLane(
  paths: string[],
  lane: string,
  limits: CallOptions,
  ends: Map<string, WalkEnd | null>,
): Promise<void> {
  for (let start = 0; start < paths.length; start += PATHS_A_CALL) {
    const part = paths.slice(start, start + PATHS_A_CALL);
    const placement = { what: `looking up ${part[0]}`, lane };
    const found = await call(findWalkEnds, { paths: part }, placement, new Deadline(limits));
    for (const path of part) ends.set(path, null);
    for (const { index, path, target, owner, hasFailed } of found) {
      const isTrusted = owner !== undefined && isTrustedOwner(owner);
      if (hasFailed) ends.delete(part[index] as string);
      else ends.set(part[index] as string, { path, target, isTrusted });
    }
  }
}

/** Gives each path its first symlink or missing component, or null. One with no answer is left out. */
export async function walkAll(
  paths: string[],
  { host, signal }: CallOptions,
): Promise<Map<string, WalkEnd | null>> {
  const { table } = mountsOf({ host });
  const ends = new Map<string, WalkEnd | null>();
  const byMount = new Map<Mount | undefined, string[]>();
  for (const path of paths) {
    const mount = table.containing(path);
    const group = byMount.get(mount);
    if (group) group.push(path);
    else byMount.set(mount, [path]);
  }
  const lanes = new Map<string, { groups: string[][]; timeoutMs: number }>();
  for (const [mount, group] of byMount) {
    // A walk would mount it.
    if (isAutomount(mount)) continue;
    const mayHang = mount && remoteBehind(mount, table);
    // These wait for no disk, so they need no call and thread each.
    const isInMemory = mount && !mayHang && holdsFilesInMemory(mount.fstype);
    const lane = isInMemory ? 'walks in memory' : laneOf(mount, table);
    const timeoutMs = PATIENCE_MS[mayHang ? 'remote' : 'local'];
    const known = lanes.get(lane) ?? { groups: [], timeoutMs };
    lanes.set(lane, known);
    known.groups.push(group);
  }
  // What is wrong with a path is for its own state to report.
  await Promise.allSettled(
    Array.from(lanes, async ([lane, { groups, timeoutMs }]) => {
      const [own, limits] = [groups.flat(), { host, signal, timeoutMs }];
      await walkInLane(own, lane, limits, ends);
      // A shortage may have passed, and other states are ordered by the answer.
      const failed = own.filter((path) => !ends.has(path));
      await walkInLane(failed, lane, limits, ends);
    }),
  );
  return ends;
}

/** The other names of a file, through binds and second mounts of its filesystem. */
export class Aliases {
  /** By device, and then by the root that they show: the targets of the mounts that were noted. */
  readonly #targets = new Map<string, Map<string, Set<string>>>();

  constructor(private readonly table: MountTable) {}

  note(path: string): void {
    const mount = this.table.containing(path);
    if (!mount) return;
    const byRoot = this.#targets.get(mount.device) ?? new Map<string, Set<string>>();
    this.#targets.set(mount.device, byRoot);
    const targets = byRoot.get(mount.root) ?? new Set<string>();
    if (targets.has(mount.target)) return;
    byRoot.set(mount.root, targets.add(mount.target));
    // A mount that propagates to one further up would hide the path too.
    this.note(parentOf(mount.target));
  }

  within(directory: string): { alias: string; path: string }[] {
    const own = this.table.containing(directory);
    if (!own) return [];
    const inner = cleanPath(childOf(own.root, directory.slice(own.target.length)));
    const parts = [...(this.#targets.get(own.device)?.keys() ?? [])]
      .filter((root) => root !== inner && isWithin(root, inner))
      .map((root) => cleanPath(childOf(directory, root.slice(inner.length))));
    return [directory, ...parts].flatMap((path) => this.of(path).map((alias) => ({ alias, path })));
  }

  of(path: string): string[] {
    const { table } = this;
    const own = table.containing(path);
    const byRoot = own && this.#targets.get(own.device);
    const aliases: string[] = [];
    if (
      !byRoot ||
      (byRoot.size === 1 &&
        byRoot.get(own.root)?.size === 1 &&
        byRoot.get(own.root)?.has(own.target))
    )
      return aliases;
    const inner = cleanPath(childOf(own.root, path.slice(own.target.length)));
    nearest(inner, (root) => {
      for (const target of byRoot.get(root) ?? []) {
        const alias = cleanPath(childOf(target, inner.slice(root.length)));
        const mount = table.containing(alias);
        const isShown =
          mount?.target === target && mount.device === own.device && mount.root === root;
        if (isShown && alias !== path) aliases.push(alias);
      }
    });
    return aliases;
  }
}
