// Answers placement's questions from a real host.
import type { CallOptions } from './base/limits.js';
import { loopImageOf } from './block/volumes.js';
import { haveSameContents } from './fs/contents.js';
import { inspect } from './fs/entries.js';
import { mountsOf } from './host/host.js';
import { Aliases, walkAll } from './host/walks.js';
import { typeToMount } from './mount/types/index.js';
import { holdsFilesInMemory, isRemote } from './mount/types/traits.js';
import type { Disk } from './placement/disk.js';
import { layerNamesOf } from './states/layers.js';
import { watchPaths } from './states/watching/index.js';

export function diskOf(options: CallOptions): Disk {
  const mounts = mountsOf(options);
  const aliases = new Aliases(mounts.table);
  return {
    // The states meet any failure again, and report it.
    readMounts: () => mounts.all({ mayLag: true }).catch(() => {}),
    mountAt(path) {
      const mount = mounts.table.at(path);
      return mount && (isRemote(mount.fstype) ? 'remote' : 'local');
    },
    isInMemoryAt(path) {
      const mount = mounts.table.at(path);
      return mount?.root === '/' && holdsFilesInMemory(mount.fstype);
    },
    // A share only reads its credentials file.
    holdsSources: (fstype) => !isRemote(fstype),
    filesUnder(path) {
      const mount = mounts.table.at(path);
      if (!mount) return [];
      const image = mount.source.startsWith('/dev/loop') && loopImageOf(mount.device, options);
      return image ? [image.path] : layerNamesOf(mount);
    },
    filesOf(fstype, source) {
      if (isRemote(typeToMount(fstype, source))) return 'remote';
      return holdsFilesInMemory(fstype) ? undefined : 'local';
    },
    walk: (paths) => walkAll(paths, options),
    exists: async (path) => (await inspect(path, options)).type !== 'absent',
    async differenceOf(copy, source) {
      const [a, b] = await Promise.all([inspect(copy, options), inspect(source, options)]);
      if (a.type !== 'file' || b.type !== 'file') return undefined;
      if (a.size === b.size && (await haveSameContents(a, b, options))) return undefined;
      return a.size === 0 ? 'empty' : 'contents';
    },
    note: (path) => aliases.note(path),
    aliasesOf: (path) => aliases.of(path),
    aliasesWithin: (directory) => aliases.within(directory),
    watch: watchPaths,
  };
}
