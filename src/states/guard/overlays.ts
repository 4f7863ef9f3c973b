// Which overlays, of any namespace, are built on a directory at or below a path.
import { ignoring } from '../../base/errors.js';
import type { CallOptions } from '../../base/limits.js';
import { isWithin } from '../../base/paths.js';
import type { StateContext } from '../../engine/state.js';
import { type Entry, inodeOf, inspect } from '../../fs/entries.js';
import { mountsOf } from '../../host/host.js';
import type { ForeignMount } from '../../mount/foreign.js';
import { placeIn } from '../../mount/identity.js';
import { followLinks, type LayerInUse, layerNamesOf, listLayers } from '../layers.js';
import type { View } from './mounts-on.js';
import type { Survey } from './survey.js';

/** Nothing says where a relative name began, so it counts if it fits the end of the path and is there. */
async function mayBeWithin(name: string, { path }: Entry, limits: CallOptions): Promise<boolean> {
  const parts = name.split('/').filter((part) => part !== '.' && part !== '..');
  const count = parts.findLastIndex((_, at) =>
    path.endsWith(`/${parts.slice(0, at + 1).join('/')}`),
  );
  if (count < 0) return false;
  const whole = [path, ...parts.slice(count + 1)].join('/');
  return (await inspect(whole, limits).catch(ignoring('ENOTDIR')))?.type === 'directory';
}

/** In this namespace. In a dry run, an overlay that an earlier state would unmount does not count. */
export async function findLayerWithin(
  entry: Entry,
  context: StateContext,
): Promise<LayerInUse | undefined> {
  const { limits, forecast } = context;
  const inode = inodeOf(entry);
  for (const layer of await listLayers(context)) {
    if (forecast.covers(layer.mount.target)) continue;
    if (layer.inode === inode) return { ...layer, path: entry.path };
    const { path } = layer;
    // Another directory has taken its name.
    if (layer.inode !== undefined && path === entry.path) continue;
    if (path[0] === '/' ? isWithin(path, entry.path) : await mayBeWithin(path, entry, limits))
      return layer;
  }
  return undefined;
}

/** The acts of a batch share them. */
const followed = new WeakMap<ForeignMount, Promise<string[]>>();

const liesInPlace = (
  name: string,
  mount: ForeignMount,
  place: string,
  views: View<ForeignMount>[],
): boolean =>
  views.some(
    (view) =>
      isWithin(name, view.mount.target) &&
      !view.children.some(({ id, target }) => id !== mount.id && isWithin(name, target)) &&
      isWithin(placeIn(view.mount, name), place),
  );

/** Those of other namespaces. Their links can't be read, so ours of the same names stand for them. */
export async function foreignOverlaysOn(
  entry: Entry,
  place: string,
  { foreign, foreignOverlays }: Survey,
  { limits }: StateContext,
): Promise<ForeignMount[]> {
  const { table } = mountsOf(limits);
  const found: ForeignMount[] = [];
  for (const mount of foreignOverlays.filter(({ device }) => table.onDevice(device).length === 0)) {
    const views = foreign.filter((view) => view.mount.seenBy === mount.seenBy);
    if (views.length === 0) continue;
    const names = followed.get(mount) ?? followLinks(layerNamesOf(mount), limits);
    followed.set(mount, names);
    const verdicts = (await names).map((name) =>
      name[0] === '/' ? liesInPlace(name, mount, place, views) : mayBeWithin(name, entry, limits),
    );
    if ((await Promise.all(verdicts)).includes(true)) found.push(mount);
  }
  return found;
}
