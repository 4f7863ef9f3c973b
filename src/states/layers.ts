// Which directories a live overlay is built on. The kernel shows only the names that it was given,
// and those lead elsewhere after a link is switched, a volume replaced or a layer renamed.
import { posix } from 'node:path';
import { hasCode } from '../base/errors.js';
import type { CallOptions } from '../base/limits.js';
import { isWithin, nameOf } from '../base/paths.js';
import type { StateContext } from '../engine/state.js';
import { type Entry, inodeOf, inspect } from '../fs/entries.js';
import { mountsOf } from '../host/host.js';
import type { MountEntry } from '../host/mountinfo.js';
import { findValue } from '../host/option-words.js';
import type { Mount } from '../host/table.js';
import { walkAll } from '../host/walks.js';
import { isInMemory } from '../mount/identity.js';
import type { Difference } from '../mount/types/filesystem.js';
import { filesystemFor } from '../mount/types/index.js';
import { type Layer, recall, recallAll, remember } from './mounted/record.js';

const MAX_LINKS = 8;

export const layerNamesOf = ({ fstype, superOptions }: MountEntry): string[] =>
  filesystemFor(fstype).pathsIn?.(superOptions) ?? [];

/** Undefined if the name says nothing now, as when the overlay itself hides that directory. */
async function lookAt(name: string, mount: Mount, limits: CallOptions): Promise<Entry | undefined> {
  if (name[0] !== '/' || isWithin(name, mount.target)) return undefined;
  const entry = await inspect(name, limits).catch((error: unknown) => {
    if (hasCode(error, 'ERR_TIMEOUT', 'ERR_ABORTED', 'ERR_CLOSED')) throw error;
  });
  return entry?.type === 'directory' && !isWithin(entry.path, mount.target) ? entry : undefined;
}

async function findLayers(mount: Mount, limits: CallOptions): Promise<Layer[]> {
  const found = layerNamesOf(mount).map(async (name) => {
    const entry = await lookAt(name, mount, limits);
    if (!entry) return [];
    const holder = mountsOf(limits).table.containing(entry.path);
    const inMemoryOn = holder && isInMemory(holder) ? holder.device : undefined;
    return { name, path: entry.path, inode: inodeOf(entry), inMemoryOn };
  });
  return (await Promise.all(found)).flat();
}

/** Records where the names lead now, unless that was done before. */
export async function noteLayers(mount: Mount, context: StateContext): Promise<void> {
  if (context.dryRun || layerNamesOf(mount).length === 0) return;
  const record = await recallAll(mount, context);
  if (record.layers) return;
  await remember(mount, { ...record, layers: await findLayers(mount, context.limits) }, context);
}

/** For a link or a mount that is about to be replaced. */
export async function noteLayersBehind(path: string, context: StateContext): Promise<void> {
  const mayUse = (name: string): boolean => name.split('/').includes(nameOf(path));
  for (const mount of (await mountsOf(context.limits).all()).all())
    if (layerNamesOf(mount).some(mayUse)) await noteLayers(mount, context);
}

/** An overlay's root has the times of its top layer, so that one can be checked without a record. */
async function movedTop(mount: Mount, limits: CallOptions): Promise<string | undefined> {
  const names = layerNamesOf(mount);
  const upper = findValue(mount.superOptions, 'upperdir');
  const name = upper === undefined ? names[0] : names.find((one) => one === upper);
  const before = name && (await lookAt(name, mount, limits));
  if (!before) return undefined;
  const root = await inspect(mount.target, limits);
  const isSteady = (await lookAt(name, mount, limits))?.version === before.version;
  return isSteady && root.type === 'directory' && root.version !== before.version
    ? name
    : undefined;
}

/** For each name that has come to lead to another directory than the overlay shows. */
export async function movedLayers(mount: Mount, context: StateContext): Promise<Difference[]> {
  const { limits } = context;
  const moved = (from: string, to: string): Difference => ({
    from: `layer ${from}${from === to ? ' as it was' : ''}`,
    to: `layer ${to}`,
    remountWith: undefined,
  });
  const recorded = await recall('layers', mount, context);
  if (!recorded) {
    const top = await movedTop(mount, limits);
    if (top !== undefined) return [moved(top, top)];
    await noteLayers(mount, context);
    return [];
  }
  const now = new Map((await findLayers(mount, limits)).map((layer) => [layer.name, layer]));
  return recorded.flatMap(({ name, path, inode }) => {
    const layer = now.get(name);
    return layer && layer.inode !== inode ? moved(path, layer.path) : [];
  });
}

/** The paths that `names` go through, in one batch for each link and with no wait for a dead mount. */
export async function followLinks(names: string[], limits: CallOptions): Promise<string[]> {
  const paths = [...names];
  let open = names.filter((name) => name[0] === '/');
  for (let round = 0; round < MAX_LINKS && open.length > 0; round++) {
    open = [...(await walkAll(open, limits))].flatMap(([path, end]) =>
      end?.target === undefined
        ? []
        : posix.resolve(end.path, '..', end.target, `.${path.slice(end.path.length)}`),
    );
    paths.push(...open);
  }
  return paths;
}

/** A directory that an overlay uses. Its path is relative if the overlay was given it so. */
export interface LayerInUse {
  path: string;
  inode?: string;
  mount: Mount;
}

// A container host has thousands of layers, and those of a mount never change.
const known = new WeakMap<Mount, LayerInUse[]>();

export async function listLayers(context: StateContext): Promise<LayerInUse[]> {
  const read = async (mount: Mount): Promise<LayerInUse[]> => {
    const recorded = (await recall('layers', mount, context)) ?? [];
    const unknown = layerNamesOf(mount).filter((one) => !recorded.some(({ name }) => name === one));
    const paths = await followLinks(unknown, context.limits);
    const layers = [...recorded, ...paths.map((path) => ({ path }))].map((one) => ({
      ...one,
      mount,
    }));
    known.set(mount, layers);
    return layers;
  };
  const overlays = (await mountsOf(context.limits).all())
    .all()
    .filter(({ fstype }) => filesystemFor(fstype).pathsIn);
  return (await Promise.all(overlays.map((mount) => known.get(mount) ?? read(mount)))).flat();
}
