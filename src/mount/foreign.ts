// Mounts of other namespaces, and the copies of ours that propagation has made.

import type { Holder } from '../base/errors.js';
import type { CallOptions } from '../base/limits.js';
import { call, type NativeCall } from '../binding/call.js';
import * as native from '../binding/mount.js';
import { hostOf, mountsOf } from '../host/host.js';
import { type MountEntry, parseMountinfoLine } from '../host/mountinfo.js';
import type { Mount, MountTable } from '../host/table.js';
import { placeIn } from './identity.js';

// Odd, since pids often come in even steps.
const SCAN_THREADS = 3;

/** `seenBy` is a process of its namespace, and `root` what the kernel calls that one's root. */
export interface ForeignMount extends MountEntry {
  seenBy: native.Process & { root: string };
}

/** In lanes, so that a process that is stuck with its memory locked costs one thread, not all. */
export function scanProcesses<Args, Value>(
  scan: NativeCall<Args & native.Share, Value>,
  args: Args,
  what: string,
  limits: CallOptions,
): Promise<Value[]> {
  const scanShare = (_: unknown, share: number): Promise<Value> =>
    call(
      scan,
      { ...args, share, shares: SCAN_THREADS },
      { what, lane: `${scan.name} ${share}` },
      limits,
    );
  return Promise.all(Array.from({ length: SCAN_THREADS }, scanShare));
}

/** The mounts of these devices, sources or types. It sees only namespaces that have a process. */
export async function findForeignMounts(
  filter: { devices: string[]; sources?: string[]; types?: string[]; withChildren?: boolean },
  limits: CallOptions,
): Promise<ForeignMount[]> {
  const args = {
    sources: [],
    types: [],
    withChildren: false,
    ...filter,
    except: hostOf(limits).namespace,
  };
  const views = await scanProcesses(
    native.findForeignMounts,
    args,
    'reading other mount namespaces',
    limits,
  );
  const byId = new Map<number, ForeignMount>();
  for (const seenBy of views.flat().sort((a, b) => a.pid - b.pid)) {
    for (const line of seenBy.lines.split('\n')) {
      const entry = line && parseMountinfoLine(line);
      if (entry && !byId.has(entry.id)) byId.set(entry.id, Object.assign(entry, { seenBy }));
    }
  }
  return [...byId.values()];
}

export function processHolder(
  kind: Holder['kind'],
  path: string,
  process: native.Process,
  limits: CallOptions,
): Holder {
  const { pid, command, namespace, cgroups } = process;
  const holder: Holder = { kind, path, pid, command };
  if (namespace === '' || namespace === hostOf(limits).namespace) return holder;
  holder.namespace = namespace;
  // As Docker, containerd, CRI-O and Podman name a cgroup, with or without systemd's driver.
  const container = /.*[/:-]([\da-f]{64})(?![\da-f])/.exec(cgroups)?.[1];
  const pod = /[/-]pod([\da-f]{8}(?:[-_][\da-f]{4}){3}[-_][\da-f]{12})/.exec(cgroups)?.[1];
  if (container) holder.container = container;
  if (pod) holder.pod = pod.replaceAll('_', '-');
  return holder;
}

export function mountHolder(mount: MountEntry | ForeignMount, limits: CallOptions): Holder {
  if (!('seenBy' in mount)) return { kind: 'submount', path: mount.target };
  return processHolder('submount', mount.target, mount.seenBy, limits);
}

/** The mount that `entry` is on, if what is mounted on that spreads to others. */
export async function sharedParentOf(
  entry: Mount,
  limits: CallOptions,
): Promise<Mount | undefined> {
  // Propagation is not announced when it changes.
  const table = await mountsOf(limits).all({ fresh: (known) => [known.parentOf(entry)] });
  const parent = table.parentOf(entry);
  return parent?.peerGroup === undefined ? undefined : parent;
}

/**
 * The mounts that an unmount of `entry` would take along: those at the same place on each peer and
 * slave of its parent. `foreign` must have the mounts of both their devices.
 */
export async function copiesOf(
  entry: Mount,
  parent: Mount,
  foreign: ForeignMount[],
  limits: CallOptions,
): Promise<(Mount | ForeignMount)[]> {
  const related = (known: MountTable): Mount[] => known.onDevice(parent.device);
  const table = await mountsOf(limits).all({ fresh: related });
  const candidates = [
    ...related(table),
    ...foreign.filter(({ device }) => device === parent.device),
  ];
  const receivers = new Map<number, MountEntry>();
  // A set is also iterated over what is added meanwhile: a slave may have peers and slaves in turn.
  const groups = new Set([parent.peerGroup]);
  for (const group of groups) {
    for (const one of candidates) {
      if (one.peerGroup !== group && one.master !== group) continue;
      receivers.set(one.id, one);
      if (one.peerGroup !== undefined) groups.add(one.peerGroup);
    }
  }
  const place = placeIn(parent, entry.target);
  return [...table.onDevice(entry.device), ...foreign].filter(({ id, parentId, target }) => {
    const receiver = id === entry.id ? undefined : receivers.get(parentId);
    return receiver && placeIn(receiver, target) === place;
  });
}

/** `copiesOf`, for one who has not read the other namespaces. Undefined where nothing spreads. */
export async function findCopies(
  entry: Mount,
  limits: CallOptions,
): Promise<(Mount | ForeignMount)[] | undefined> {
  const parent = await sharedParentOf(entry, limits);
  if (!parent) return undefined;
  const foreign = await findForeignMounts({ devices: [entry.device, parent.device] }, limits);
  return copiesOf(entry, parent, foreign, limits);
}
