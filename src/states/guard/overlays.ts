// Which overlays, of any namespace, are built on a directory at or below a path.
import { ignoring } from '../../base/errors.js';
import type { CallOptions } from '../../base/limits.js';
import { isWithin } from '../../base/paths.js';
import type { StateContext } from '../../engine/state.js';
import { type Entry, inodeOf, inspect } from '../../fs/entries.js';
import type { ForeignMount } from '../../mount/foreign.js';
import { placeIn } from '../../mount/identity.js';
import { type LayerInUse, layerNamesOf, listLayers } from '../layers.js';
import type { View } from './mounts-on.js';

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
    if (path[0] === '/' ? isWithin(path, entry.path) : await mayBeWithin(path, entry, limits))
      return layer;
  }
  return undefined;
}

/** `views` are the other namespaces' mounts of the filesystem that has `place`. */
export function foreignOverlaysOn(
  place: string,
  overlays: readonly ForeignMount[],
  views: readonly View<ForeignMount>[],
): ForeignMount[] {
  return overlays.filter((one) => {
    const own = views.filter(({ mount }) => mount.seenBy === one.seenBy);
    const liesThere = (name: string): boolean =>
      own.some(
        ({ mount, children }) =>
          isWithin(name, mount.target) &&
          !children.some(({ id, target }) => id !== one.id && isWithin(name, target)) &&
          isWithin(placeIn(mount, name), place),
      );
    return own.length > 0 && layerNamesOf(one).some(liesThere);
  });
}
