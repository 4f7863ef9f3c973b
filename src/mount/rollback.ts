// A way back to a tree of mounts that is being removed.

import { HostStateError, ignoring, messageOf, SystemError } from '../base/errors.js';
import { type CallOptions, Deadline } from '../base/limits.js';
import { cleanPath, isWithin } from '../base/paths.js';
import type { Image } from '../binding/block.js';
import { attemptCall, call } from '../binding/call.js';
import * as native from '../binding/mount.js';
import { loopImageOf } from '../block/volumes.js';
import { atPath } from '../host/at-path.js';
import { mountsOf } from '../host/host.js';
import type { Mount, MountTable } from '../host/table.js';
import { mountFlagsOf, superFlagsOf, wordsOfFlags } from './flags.js';
import { makeMount } from './mount.js';
import { parseWords } from './options.js';
import { ownSubmountsOf } from './submounts.js';
import { setMountFlags, setPropagation } from './syscalls.js';
import { shownData } from './types/rules.js';
import { hasSubvolumes, holdsFilesInMemory } from './types/traits.js';

const pathThrough = (mount: Mount, root: string): string =>
  cleanPath(`${mount.target}/${root.slice(mount.root.length)}`);

/** Where another mount of its filesystem shows the directory that a bind showed. */
function otherPathTo({ device, root }: Mount, table: MountTable): string | undefined {
  if (root.endsWith('//deleted')) return undefined;
  const other = table
    .onDevice(device)
    .find((one) => isWithin(root, one.root) && table.containing(pathThrough(one, root)) === one);
  return other && pathThrough(other, root);
}

interface Saved {
  /** A detached copy, which restores anything exactly. */
  held?: native.HeldMount | undefined;
  image?: Image | undefined;
}

export class MountRollback {
  /** The top first, and each mount before those on it. */
  readonly #tree: Mount[];
  readonly #parent: Mount | undefined;
  readonly #saved = new Map<number, Saved>();
  readonly #withPeers: Set<Mount>;

  /**
   * A copy keeps its superblock alive, so a new mount of that filesystem would get the old options.
   * Without `copiesTop`, the top's filesystem is therefore mounted anew from its line in mountinfo.
   */
  constructor(
    private readonly top: Mount,
    private readonly copiesTop: boolean,
    private readonly limits: CallOptions,
  ) {
    const { table } = mountsOf(limits);
    this.#tree = [top, ...ownSubmountsOf(top, table)];
    this.#parent = table.parentOf(top);
    const hasPeer = ({ device, peerGroup, master }: Mount): boolean =>
      master !== undefined ||
      (peerGroup !== undefined &&
        table
          .onDevice(device)
          .some(
            (other) =>
              !isWithin(other.target, top.target) &&
              (other.peerGroup === peerGroup || other.master === peerGroup),
          ));
    this.#withPeers = new Set(this.#tree.filter(hasPeer));
  }

  /** Call this just before `member` is unmounted. */
  async save({ target, key, device }: Mount): Promise<void> {
    const request = {
      call: native.holdMount,
      doing: 'copying the mount at',
      args: () => ({ mountId: key }),
    };
    const copy =
      this.copiesTop || device !== this.top.device
        ? await atPath(target, request, this.limits).catch(ignoring('ENOSYS', 'EPERM', 'EINVAL'))
        : undefined;
    // The loop device is looked up now, while it still exists.
    this.#saved.set(key, { held: copy?.value, image: loopImageOf(device, this.limits) });
  }

  /** Whether the top, which nobody can reach any more, holds something. False without a copy. */
  async holdsFiles(): Promise<boolean> {
    const held = this.#saved.get(this.top.key)?.held;
    const placement = { what: `reading the old mount of ${this.top.target}` };
    return !!held && !(await call(native.isHeldMountEmpty, { held }, placement, this.#fresh()));
  }

  /**
   * Puts back what is missing, and says how the tree then differs from what it was. With `overOthers`
   * the top goes back even on a mount that has come meanwhile.
   */
  async restore({ overOthers }: { overOthers: boolean }): Promise<string[]> {
    const limits = this.#fresh();
    const mounts = mountsOf(limits);
    const faults: string[] = [];
    const restored = new Map([[this.top.parentId, this.#parent]]);
    for (const member of this.#tree) {
      const { id, parentId, target } = member;
      const parent = restored.get(parentId);
      try {
        if (member !== this.top && !parent) continue;
        // A copy of the whole tree, or propagation, may have brought it back.
        const isBack = (one: Mount): boolean =>
          one.target === target && one.root === member.root && one.device === member.device;
        const find = async (): Promise<Mount | undefined> =>
          parent && (await mounts.all()).childrenOf(parent).find(isBack);
        let found = await find();
        const onto = overOthers && member === this.top ? undefined : parent?.key;
        if (!found) await this.#putBack(member, onto, limits);
        found ??= (await mounts.all()).at(target);
        restored.set(id, found);
        if (found) faults.push(...(await this.#restorePropagation(member, found, limits)));
      } catch (error) {
        faults.push(`${target} could not be put back: ${messageOf(error)}`);
      }
    }
    await this.discard();
    return faults;
  }

  async discard(): Promise<void> {
    for (const saved of this.#saved.values()) {
      const { held } = saved;
      saved.held = undefined;
      const placement = { what: `releasing the old mount of ${this.top.target}` };
      // One that hangs is let go of whenever its call returns.
      if (held) await call(native.releaseMount, { held }, placement, this.#fresh()).catch(() => {});
    }
  }

  // These calls matter most once the caller's own time has run out.
  #fresh(): Deadline {
    return new Deadline({}, this.limits);
  }

  async #putBack(member: Mount, mountId: number | undefined, limits: Deadline): Promise<void> {
    const { target, fstype, root, key } = member;
    const saved = this.#saved.get(key) ?? {};
    const { held, image } = saved;
    if (held) {
      saved.held = undefined;
      const args = { held, path: target, mountId };
      const what = `restoring ${target}`;
      const { failure } = await attemptCall(native.releaseMount, args, { what }, limits);
      if (!failure) return;
      // Where a copy may be made but not attached, it is made anew.
      if (failure.code !== 'ENOSYS') throw new SystemError(failure);
    }
    const { top } = this;
    const request = { target, mountId, fstype, helpers: false, warn: () => {} };
    const isInMemory = holdsFilesInMemory(fstype);
    const isOfTop = member !== top && member.device === top.device && isWithin(root, top.root);
    const source = isOfTop
      ? pathThrough(top, root)
      : (root !== '/' || isInMemory) && otherPathTo(member, await mountsOf(limits).all());
    if (source) {
      await makeMount({ ...request, source, options: parseWords(['bind']) }, limits);
      const bound = (await mountsOf(limits).all()).at(target);
      return bound && setMountFlags(bound, mountFlagsOf(member), limits);
    }
    if (held && isInMemory) {
      const message = 'a seccomp filter or a security module does not let its copy be attached';
      throw new HostStateError('ERR_CANNOT_MOUNT', message);
    }
    if ((root !== '/' && !hasSubvolumes(fstype)) || (member !== top && !this.#saved.has(key))) {
      throw new HostStateError('ERR_CANNOT_MOUNT', 'the kernel kept no copy of it');
    }
    const options = parseWords([
      ...wordsOfFlags(mountFlagsOf(member) | superFlagsOf(member)),
      ...shownData(member),
      ...(image ? [`offset=${image.offset}`, `sizelimit=${image.sizeLimit}`] : []),
    ]);
    await makeMount({ ...request, source: image?.path ?? member.source, options }, limits);
  }

  async #restorePropagation(was: Mount, found: Mount, limits: Deadline): Promise<string[]> {
    const table = await mountsOf(limits).all({ fresh: () => [found] });
    const now = table.withId(found.id) ?? found;
    if (now.propagation !== was.propagation && table.at(now.target) === now) {
      await setPropagation(now, { type: was.propagation, recursive: false }, limits);
    }
    const isLinkedAsBefore = now.peerGroup === was.peerGroup && now.master === was.master;
    return isLinkedAsBefore || !this.#withPeers.has(was)
      ? []
      : [`${was.target} no longer shares mounts with its peers as it did`];
  }
}
