// Who keeps a mount busy.
import { readlinkSync } from 'node:fs';
import { type Holder, ignoring, messageOf, type SystemError } from '../base/errors.js';
import { type CallOptions, Deadline } from '../base/limits.js';
import { cleanPath, isWithin, nameOf } from '../base/paths.js';
import * as native from '../binding/mount.js';
import { listSwapAreas } from '../block/swap.js';
import { deviceNamed, isFileOfLoop } from '../block/volumes.js';
import { inspect } from '../fs/entries.js';
import { above, below, hostOf, mountsOf } from '../host/host.js';
import { exists, listKernelDirectory, readKernelFile } from '../host/kernel-file.js';
import type { MountEntry } from '../host/mountinfo.js';
import { liesOnRemote, type Mount } from '../host/table.js';
import { mountsWithin } from '../host/tracker.js';
import {
  copiesOf,
  type ForeignMount,
  findForeignMounts,
  mountHolder,
  processHolder,
  scanProcesses,
  sharedParentOf,
} from './foreign.js';
import { placeIn } from './identity.js';

/** A list of holders. `complete` is false when there may be others that can't be seen. */
export type Holders = Holder[] & { readonly complete: boolean };

const INITIAL_PID_NAMESPACE = 'pid:[4026531836]';
const NAMED_IN_MESSAGE = 5;
const SCAN_FOR_ERROR_MS = 5000;

export async function seesEveryProcess(): Promise<boolean> {
  if (process.geteuid?.() !== 0) {
    const proc = (await mountsOf(undefined).all({ mayLag: true })).at('/proc');
    if (proc?.superOptions.some((word) => word.startsWith('hidepid='))) return false;
  }
  try {
    return readlinkSync('/proc/self/ns/pid') === INITIAL_PID_NAMESPACE;
  } catch {
    return false;
  }
}

// sysfs spells the file as whoever attached it saw it, who may be in another namespace.
async function isFileHere(name: string, path: string, limits: CallOptions): Promise<boolean> {
  const { table } = mountsOf(limits);
  if (path.endsWith(' (deleted)') || liesOnRemote(path, table)) return true;
  const file = await inspect(path, limits).catch(
    ignoring('ENOTDIR', 'EACCES', 'ESTALE', 'ERR_UNSAFE_SYMLINK'),
  );
  if (!file) return true;
  return file.type !== 'absent' && isFileOfLoop(deviceNamed(name).device ?? '', path, file, limits);
}

/** The loop devices and swap files whose file `isHeld`. One with the name of `sought` may be that file too. */
export async function kernelHolders(
  isHeld: (path: string) => boolean,
  limits: CallOptions,
  sought = '',
): Promise<Holder[]> {
  const ask = async (name: string): Promise<Holder[]> => {
    const folder = `/sys/block/${name}/loop`;
    const shown =
      name.startsWith('loop') && exists(folder) && readKernelFile(`${folder}/backing_file`);
    const spelled = shown ? hostOf(limits).fromKernel(shown.slice(0, -1)) : '';
    const isNamesake =
      nameOf(spelled) === nameOf(sought) && !liesOnRemote(sought, mountsOf(limits).table);
    const path = spelled && (isHeld(spelled) ? spelled : isNamesake && sought);
    return path && (await isFileHere(name, path, limits))
      ? [{ kind: 'loop', path, device: `/dev/${name}` }]
      : [];
  };
  const loops = (await Promise.all(listKernelDirectory('/sys/block').map(ask))).flat();
  const swaps = listSwapAreas(limits).filter(({ path, isFile }) => isFile && isHeld(path));
  return [...loops, ...swaps.map(({ path }): Holder => ({ kind: 'swap', path }))];
}

/** By the name that /proc/pid/fd gives them, the Unix sockets that are bound to a held path. */
function boundSockets(isHeld: (path: string) => boolean): Map<string, string> {
  const sockets = new Map<string, string>();
  const table = readKernelFile('/proc/self/net/unix') ?? '';
  for (const [, inode, path = ''] of table.matchAll(/^(?:\S+ +){6}(\d+) (\/.*)$/gm)) {
    if (isHeld(path)) sockets.set(`socket:[${inode}]`, path);
  }
  return sockets;
}

/** A directory of a mount, as that mount's own namespace spells it. */
export interface Part {
  mount: MountEntry | ForeignMount;
  path: string;
}

export interface Sought {
  parts: Part[];
  /** For a reference whose mount the kernel does not tell. */
  isHeld(path: string): boolean;
  /** `major:minor` of devices whose every user counts. */
  devices?: string[];
}

/** The processes that use what is sought, and the ids of the mounts that they use. */
export async function findUsers(
  { parts, isHeld, devices = [] }: Sought,
  what: string,
  limits: CallOptions,
): Promise<{ holders: Holder[]; used: Set<number>; complete: boolean }> {
  const { rootPath } = hostOf(limits);
  const rootOf = (mount: Part['mount'] | undefined): string =>
    mount && 'seenBy' in mount ? mount.seenBy.root : rootPath;
  const byMount = new Map(parts.map((part) => [part.mount.id, part]));
  const sockets = boundSockets(isHeld);
  const directories = [...new Set(parts.map(({ mount, path }) => above(path, rootOf(mount))))];
  const args = { directories, sockets: [...sockets.keys()], devices };
  const scans = await scanProcesses(
    native.findReferences,
    args,
    `finding who holds ${what}`,
    limits,
  );

  const [byProcess, used] = [new Map<string, Holder>(), new Set<number>()];
  for (const reference of scans.flatMap(({ found }) => found).sort((a, b) => a.pid - b.pid)) {
    const { kind, pid, mountId } = reference;
    const part = byMount.get(mountId);
    const path = sockets.get(reference.path) ?? below(reference.path, rootOf(part?.mount));
    const isWithinPart = part && (part.path === part.mount.target || isWithin(path, part.path));
    if (!isWithinPart && !reference.isOnDevice && !(mountId < 0 && isHeld(path))) continue;
    used.add(mountId);
    byProcess.set(`${pid} ${kind} ${path}`, processHolder(kind, path, reference, limits));
  }
  const complete = scans.every((scan) => scan.complete) && (await seesEveryProcess());
  return { holders: [...byProcess.values()], used, complete };
}

export function toHolders(holders: Holder[], complete: boolean): Holders {
  return Object.defineProperty(holders, 'complete', { value: complete }) as Holders;
}

export const whole = (mount: Part['mount']): Part => ({ mount, path: mount.target });

/** What `theirs` shows of the directory `place` of its filesystem. */
function partShowing(theirs: ForeignMount, place: string): Part[] {
  if (isWithin(theirs.root, place)) return [whole(theirs)];
  if (!isWithin(place, theirs.root)) return [];
  return [
    { mount: theirs, path: cleanPath(`${theirs.target}/${place.slice(theirs.root.length)}`) },
  ];
}

function withDescendants(tops: MountEntry[], all: MountEntry[]): MountEntry[] {
  const found = new Map(tops.map((one) => [one.id, one]));
  for (let before = -1; before < found.size; ) {
    before = found.size;
    for (const one of all) if (found.has(one.parentId)) found.set(one.id, one);
  }
  return [...found.values()];
}

export interface Reach {
  /** The holders of these mounts at and below the path, which are not holders themselves. */
  tree?: Mount[];
  /** Also what other namespaces have of the same files, though that keeps no unmount from working. */
  everywhere?: boolean;
}

/** Who would keep an unmount at `path` from working, here or in a copy that it would take along. */
export async function holdersWithin(
  path: string,
  limits: CallOptions,
  { tree, everywhere }: Reach = {},
): Promise<Holders> {
  const table = await mountsOf(limits).all({ fresh: mountsWithin(path) });
  const mount = table.containing(path);
  const own = tree ?? (mount ? [mount] : []);
  const ids = new Set(mount ? own.map(({ id }) => id) : [undefined]);
  const isHeld = (held: string): boolean =>
    isWithin(held, path) && ids.has(table.containing(held)?.id);
  const parent = mount?.target === path ? await sharedParentOf(mount, limits) : undefined;
  const devices = [...new Set([...own, ...(parent ? [parent] : [])].map(({ device }) => device))];
  const foreign =
    mount && (parent || everywhere) ? await findForeignMounts({ devices }, limits) : [];
  const copies = mount && parent ? await copiesOf(mount, parent, foreign, limits) : [];
  const along = tree
    ? withDescendants(copies, [...devices.flatMap((one) => table.onDevice(one)), ...foreign])
    : copies;
  const goesAlong = new Set(along.map(({ id }) => id));
  const others = foreign
    .filter(({ id, device }) => everywhere && device === mount?.device && !goesAlong.has(id))
    .flatMap((theirs) => partShowing(theirs, placeIn(mount as Mount, path)));

  // In a chroot a path may lie on no mount that has a line.
  const here = mount
    ? own.map((one) => ({ mount: one, path: one === mount ? path : one.target }))
    : [{ mount: { id: -1 } as MountEntry, path }];
  const parts = [...here, ...along.map(whole), ...others];
  const [{ holders, used, complete }, inKernel] = await Promise.all([
    findUsers({ parts, isHeld }, path, limits),
    kernelHolders(isHeld, limits, everywhere ? path : ''),
  ]);
  const submounts = (mount && !tree ? table.childrenOf(mount) : []).filter(({ target }) =>
    isWithin(target, path),
  );
  const idle = others.flatMap((part) =>
    part.path === part.mount.target && !used.has(part.mount.id) ? part.mount : [],
  );
  const mounts = [...submounts, ...idle].map((one) => mountHolder(one, limits));
  return toHolders([...holders, ...mounts, ...inKernel], complete);
}

export function describeHolder(holder: Holder): string {
  const { kind, path, pid, command, device, namespace, container, pod } = holder;
  if (pid === undefined) {
    if (kind === 'loop')
      return `the ${device?.startsWith('/dev/loop') ? 'loop ' : ''}device ${device} on ${path}`;
    return `${kind === 'swap' ? 'the swap file' : 'the mount at'} ${path}`;
  }
  const where = container
    ? `the container ${container.slice(0, 12)}${pod ? ` of the pod ${pod}` : ''}`
    : namespace;
  return `${command} (pid ${pid}, ${kind === 'submount' ? 'mount' : kind} ${path}${where ? ` in ${where}` : ''})`;
}

export function nameHolders(holders: Holder[]): string {
  const named = holders.slice(0, NAMED_IN_MESSAGE).map(describeHolder);
  if (holders.length > named.length) named.push(`${holders.length - named.length} more`);
  return named.join(', ');
}

export function describeHolders(holders: Holder[], complete: boolean): string {
  const who = holders.length > 0 ? `It is held by ${nameHolders(holders)}` : 'No holder was found';
  return complete ? who : `${who}; some processes could not be seen`;
}

/** `busy`, with the holders of the mount at `target` in its fields and its message. */
export async function withHolders(
  busy: SystemError,
  target: string,
  message: string,
  limits: CallOptions,
  find: (target: string, limits: CallOptions) => Promise<Holders> = holdersWithin,
): Promise<SystemError> {
  try {
    // The call's own time may be used up, and the error is worth little without them.
    const found = await find(
      target,
      new Deadline({ signal: limits.signal, timeoutMs: SCAN_FOR_ERROR_MS }, limits),
    );
    const details = { holders: [...found], holdersComplete: found.complete };
    return busy.explain(`${message}. ${describeHolders(found, found.complete)}`, details);
  } catch (error) {
    const details = { holders: [], holdersComplete: false };
    return busy.explain(`${message}. Its holders are unknown: ${messageOf(error)}`, details);
  }
}
