// The filesystems that have neither a device nor a server. A scratch mount tells what their words mean.

import { now } from '../../base/limits.js';
import { cleanPath } from '../../base/paths.js';
import { mountTablePart } from '../../binding/mount-table.js';
import { findValue, keyOf, valueIn } from '../../host/option-words.js';
import { parseSize } from '../options.js';
import type { Filesystem, OptionRules } from './filesystem.js';
import { byRules } from './rules.js';

/** Each mount has a superblock of its own. `remounts` counts only where no scratch mount can be made. */
function separate(rules: OptionRules): Filesystem {
  return { ...byRules(rules), isVirtual: true, scratchWords: () => [] };
}

export const proc: Filesystem = separate({
  resets: ['hidepid=off', 'gid=0'],
  remounts: () => true,
});
export const devpts: Filesystem = separate({
  resets: ['mode=600', 'ptmxmode=000'],
  remounts: () => true,
});
/** ramfs, hugetlbfs and bpf. */
export const inMemory: Filesystem = separate({});

/** All mounts are one superblock, which a scratch mount would change. A remount is honoured. */
export const single: Filesystem = { ...byRules({ remounts: () => true }), isVirtual: true };

let memory = { pageSize: 0, totalPages: 0, readAt: Number.NEGATIVE_INFINITY };

// A balloon or hot-plug changes the size of memory, but not many times a second.
function currentMemory(): typeof memory {
  if (now() - memory.readAt > 1000) memory = { ...mountTablePart().memoryLayout(), readAt: now() };
  return memory;
}

function tmpfsPages(word: string): number | undefined {
  const { pageSize, totalPages } = currentMemory();
  const value = valueIn(word) ?? '';
  const amount = parseSize(value.replace(/%$/, ''));
  if (amount === undefined || keyOf(word) === 'nr_blocks') return amount;
  const bytes = value.endsWith('%') ? Math.floor((amount * pageSize * totalPages) / 100) : amount;
  return Math.ceil(bytes / pageSize);
}

const tmpfsRules = separate({
  // Most mounts have just a size, and that is not worth a scratch mount.
  exact: /^(size|nr_inodes)$/,
  respell(word) {
    const pages = /^(size|nr_blocks)=/.test(word) ? tmpfsPages(word) : undefined;
    return pages === undefined ? word : `size=${pages * currentMemory().pageSize}`;
  },
  defaults() {
    const half = Math.floor(currentMemory().totalPages / 2);
    return [`nr_blocks=${half}`, `nr_inodes=${half}`, 'huge=never', 'mpol=default', 'swap'];
  },
  remounts: (setting) => !/swap|quota/.test(setting),
  // The root's mode and owner are read from the root itself.
  ignored: /^(mode|uid|gid)$/,
});

export const tmpfs: Filesystem = {
  ...tmpfsRules,
  showsEverything: true,
  hasRootOptions: true,
  keepsOnRemount: true,
  // One that has no limit counts nothing, and so can't be given one.
  compare: (data, entry, history) =>
    tmpfsRules
      .compare(data, entry, history)
      .map((difference) =>
        /^(size=0k?|nr_inodes=0)$/.test(difference.from ?? '')
          ? { ...difference, remountWith: undefined }
          : difference,
      ),
};

const LAYER_KEY = /^(lowerdir|upperdir|workdir)$/;
/** One more layer, whose name is taken as it is. */
const ADDED_LAYER = /^(lowerdir|datadir)\+=/;

/** The same words, with layers that were added one at a time as one `lowerdir=`. */
function joinLayers(words: readonly string[]): readonly string[] {
  const added = words.filter((word) => ADDED_LAYER.test(word));
  if (added.length === 0) return words;
  const layers = added.map((word) => valueIn(word)?.replace(/[\\:]/g, '\\$&'));
  return [...words.filter((word) => !ADDED_LAYER.test(word)), `lowerdir=${layers.join(':')}`];
}

function layersIn(word: string): string[] {
  const layers =
    keyOf(word) === 'lowerdir' ? valueIn(word)?.match(/(?:\\.|[^:])+/gs) : [valueIn(word) ?? ''];
  return (layers ?? []).map((layer) => cleanPath(layer.replace(/\\(.)/gs, '$1')));
}

const overlayRules = byRules({
  respell: (word) =>
    LAYER_KEY.test(keyOf(word)) ? `${keyOf(word)}=${layersIn(word).join('\0')}` : word,
  // What `uuid=auto` comes to depends on the upper layer's past.
  expand: (data) => joinLayers(data).filter((word) => word !== 'uuid=auto'),
  defaults: ['lowerdir=', 'upperdir=', 'workdir='],
  exact: /^((lower|upper|work|data)dir\+?|uuid)$/,
  hidden: /^(?!uuid=)/,
});

export const overlay: Filesystem = {
  ...overlayRules,
  findsPathsByName: true,
  isVirtual: true,
  keepsOnRemount: true,
  compare: (data, entry, history) =>
    overlayRules.compare(
      data,
      { ...entry, superOptions: [...joinLayers(entry.superOptions)] },
      history,
    ),
  // Empty layers, since a second overlay would clear the workdir of the first.
  scratchWords: ({ superOptions }) =>
    findValue(superOptions, 'upperdir')
      ? ['lowerdir=l1', 'upperdir=u', 'workdir=w']
      : ['lowerdir=l1:l2'],
  isReadOnly: ({ superOptions }) => findValue(superOptions, 'upperdir') === undefined,
  pathsIn: (data) =>
    joinLayers(data)
      .filter((word) => LAYER_KEY.test(keyOf(word)))
      .flatMap(layersIn),
};
