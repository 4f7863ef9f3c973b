// How the local filesystems show their options.
import { memoryLayout } from '../../binding/mount.js';
import { readKernelFile } from '../../fs/kernel-file.js';
import { now } from '../../limits.js';
import { cleanPath } from '../../paths.js';
import { parseSize } from '../options.js';
import { kernelNameOf } from '../volumes.js';
import { findValue, keyOf, valueIn } from '../words.js';
import type { Filesystem } from './filesystem.js';
import { byRules } from './rules.js';

let memory = { pageSize: 0, totalPages: 0, readAt: Number.NEGATIVE_INFINITY };

// A balloon or hot-plug changes the size of memory, but not many times a second.
function currentMemory(): typeof memory {
  if (now() - memory.readAt > 1000) memory = { ...memoryLayout(), readAt: now() };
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

export const tmpfs: Filesystem = {
  showsEverything: true,
  ...byRules({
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
  }),
};

export const ext4: Filesystem = byRules({
  respell: (word) =>
    ({
      'barrier=1': 'barrier',
      'barrier=0': 'nobarrier',
      'commit=0': 'commit=5',
      norecovery: 'noload',
    })[word] ?? word,
  defaults: [
    'nodiscard',
    'barrier',
    'commit=5',
    'auto_da_alloc',
    'max_dir_size_kb=0',
    'inode_readahead_blks=32',
  ],
  resets: [
    'data=ordered',
    'delalloc',
    'errors=continue',
    'nogrpid',
    'acl',
    'user_xattr',
    'stripe=0',
    'block_validity',
  ],
  remounts: (setting) => !/^(data|dax|load|sb|journal_\w+|dioread_\w+)$/.test(setting),
  allOptions: ({ device }) =>
    readKernelFile(`/proc/fs/ext4/${kernelNameOf(device)}/options`)
      ?.trim()
      .split('\n'),
});

export const xfs: Filesystem = byRules({
  respell: (word) =>
    word
      .replace(/^(u|uqno|)quota$/, 'usrquota')
      .replace(/^gquota$/, 'grpquota')
      .replace(/^pquota$/, 'prjquota')
      .replace(/^bsdgroups$/, 'grpid')
      .replace(/^sysvgroups$/, 'nogrpid'),
  defaults: [
    'inode64',
    'nodiscard',
    'nolargeio',
    'nogrpid',
    'uuid',
    'nousrquota',
    'nogrpquota',
    'noprjquota',
  ],
  // It accepts the others on a remount, and ignores them.
  remounts: (setting) => setting === 'inode',
});

const subvolumePath = (path: string): string => cleanPath(`/${path}`);

export const btrfs: Filesystem = {
  ...byRules({
    respell: (word) =>
      word
        .replace(/^compress=none$/, 'compress=no')
        .replace(/^(compress(?:-force)?=(?:zstd|zlib))$/, '$1:3'),
    defaults: ['compress=no', 'noautodefrag', 'commit=30', 'barrier', 'noflushoncommit', 'datacow'],
    resets: ['nodiscard', 'datasum', 'acl', 'nossd'],
    ignored: /^(subvol|subvolid|device)$/,
  }),
  showsPart({ root, superOptions }, data) {
    const shown = findValue(superOptions, 'subvol') ?? root;
    const path = findValue(data, 'subvol') ?? shown;
    const id = findValue(data, 'subvolid')?.replace(/^0$/, '5');
    return (
      root === subvolumePath(path) &&
      (id === undefined || id === findValue(superOptions, 'subvolid'))
    );
  },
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
  defaults: ['lowerdir=', 'upperdir=', 'workdir='],
  remounts: () => false,
});

export const overlay: Filesystem = {
  canonical: overlayRules.canonical,
  compare: (data, entry, history) =>
    overlayRules.compare(
      joinLayers(data),
      { ...entry, superOptions: [...joinLayers(entry.superOptions)] },
      history && { ...history, data: [...joinLayers(history.data)] },
    ),
  isReadOnly: ({ superOptions }) => findValue(superOptions, 'upperdir') === undefined,
  pathsIn: (data) =>
    joinLayers(data)
      .filter((word) => LAYER_KEY.test(keyOf(word)))
      .flatMap(layersIn),
};

export const generic: Filesystem = byRules({});

export const readOnly: Filesystem = { ...generic, isReadOnly: () => true };
