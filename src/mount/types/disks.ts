// The filesystems on disks. ext4 and btrfs are asked by a remount. For the others, and for a
// superblock that has several mounts, there are only the spellings here.

import { ignoring } from '../../base/errors.js';
import type { CallOptions } from '../../base/limits.js';
import { cleanPath } from '../../base/paths.js';
import { defaultSubvolume } from '../../binding/block.js';
import { kernelNameOf } from '../../block/volumes.js';
import { atPath } from '../../host/at-path.js';
import { mountsOf } from '../../host/host.js';
import { readKernelFile } from '../../host/kernel-file.js';
import { isLinuxBefore } from '../../host/kernel-version.js';
import type { MountEntry } from '../../host/mountinfo.js';
import { findValue, keyOf, valueIn } from '../../host/option-words.js';
import type { Mount } from '../../host/table.js';
import { parseSize } from '../options.js';
import type { Filesystem } from './filesystem.js';
import { byRules, respelling } from './rules.js';

export const ext4: Filesystem = {
  errorCount: ({ device }) =>
    Number(readKernelFile(`/sys/fs/ext4/${kernelNameOf(device)}/errors_count`) ?? 0),
  keepsOnRemount: true,
  ...byRules({
    respell: respelling(
      [/^barrier=0$/, 'nobarrier'],
      [/^auto_da_alloc=0$/, 'noauto_da_alloc'],
      [/^(barrier|auto_da_alloc)=\d+$/, '$1'],
      [/^commit=0$/, 'commit=5'],
      [/^stripe=1$/, 'stripe=0'],
      [/^no_mbcache$/, 'nombcache'],
      [/^noload$/, 'norecovery'],
      [/^bsdgroups$/, 'grpid'],
      [/^sysvgroups$/, 'nogrpid'],
      [/^dioread_lock$/, 'nodioread_nolock'],
    ),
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
      'dax=inode',
    ],
    // A kernel that is built without `inlinecrypt` accepts the word and drops it.
    hidden:
      /^(sb=|inlinecrypt|journal_(dev|path|ioprio)=|(no)?bh$|oldalloc|orlov|(no)?check|(no)?reservation|i_version|(no)?mblk_io_submit|prefetch_block_bitmaps|mb_optimize_scan|data_err=ignore|(usr|grp)jquota=$|debug_want_extra_isize)/,
    remounts: (setting, word) =>
      word !== 'nodelalloc' &&
      !/^(data|dax|recovery|sb|journal_(?!ioprio)\w+|dioread_\w+|mbcache)$/.test(setting),
    allOptions: ({ device }) =>
      readKernelFile(`/proc/fs/ext4/${kernelNameOf(device)}/options`)
        ?.trim()
        .split('\n'),
  }),
};

const subvolumePath = (path: string): string => cleanPath(`/${path}`);

function asBtrfsTakes(word: string, { superOptions }: MountEntry): string | string[] {
  if (word === 'nodatacow') return ['nodatasum', word];
  // A mount cuts this down to a block, and a remount does not.
  if (keyOf(word) === 'max_inline' && (parseSize(valueIn(word) ?? '') ?? 0) > 4096)
    return 'max_inline=4096';
  // Newer kernels have dropped the first version of the cache, and go without.
  const isDropped = /^space_cache(=v1)?$/.test(word) && superOptions.includes('nospace_cache');
  return isDropped ? 'nospace_cache' : word;
}

const BTRFS_HIDDEN = /^(clear_cache|usebackuproot|rescan_uuid_tree|thread_pool=|max_inline=2048$)/;
const BTRFS_HIDDEN_BEFORE_7_3 = new RegExp(`${BTRFS_HIDDEN.source}|^rescue=usebackuproot`);

const btrfsRules = byRules({
  respell: respelling(
    [/^compress(-force)?=no(ne)?$/, 'compress=no'],
    [/^compress(-force)?$/, '$&=zlib'],
    [/^(compress(?:-force)?=(?:zstd|zlib))(:0)?$/, '$1:3'],
    [/=zstd:(1[6-9]|[2-9]\d)$/, '=zstd:15'],
    [/^commit=0$/, 'commit=30'],
    [/^discard$/, 'discard=sync'],
    [/^(norecovery|nologreplay)$/, 'rescue=nologreplay'],
  ),
  expand: (data, entry) => data.flatMap((word) => asBtrfsTakes(word, entry)),
  defaults: [
    'compress=no',
    'noautodefrag',
    'commit=30',
    'barrier',
    'noflushoncommit',
    'datacow',
    'datasum',
  ],
  resets: [
    'nodiscard',
    'acl',
    'nossd',
    'treelog',
    'nossd_spread',
    'noenospc_debug',
    'fatal_errors=bug',
    'metadata_ratio=0',
  ],
  // Linux 6.18 clears `rescue=usebackuproot` once it has mounted, and 7.3 goes on showing it.
  get hidden(): RegExp {
    return isLinuxBefore('7.3') ? BTRFS_HIDDEN_BEFORE_7_3 : BTRFS_HIDDEN;
  },
  remounts: (setting) => !/^(space|clear)_cache$/.test(setting),
  ignored: /^(subvol|subvolid|device)$/,
});

async function unnamedSubvolume(
  { target, key, root, superOptions }: Mount,
  data: readonly string[],
  limits: CallOptions,
): Promise<{ word: string; warning: string } | undefined> {
  if (data.some((word) => /^subvol(id)?=/.test(word))) return undefined;
  const request = {
    call: defaultSubvolume,
    doing: 'asking for the default subvolume of',
    args: () => ({ mountId: key }),
  };
  const usual = await atPath(target, request, limits).catch(ignoring('EPERM', 'EACCES', 'ENOTDIR'));
  if (usual ? usual.value === findValue(superOptions, 'subvolid') : root === '/') return undefined;
  const verdict = usual
    ? 'is not the default, so a new mount would show another'
    : 'may not be the default';
  return {
    word: `subvol=${root}`,
    warning: `${target} shows the subvolume ${root}, which ${verdict}; declare subvol=`,
  };
}

export const btrfs: Filesystem = {
  ...btrfsRules,
  addedWords: /^subvolid$/,
  unnamedPart: unnamedSubvolume,
  missingPart(data) {
    const name = findValue(data, 'subvol') ?? findValue(data, 'subvolid');
    return name && `it has no subvolume ${name}`;
  },
  keepsOnRemount: true,
  // Only a read-only superblock takes the options for rescue.
  compare: (data, entry, history, implicit) =>
    btrfsRules.compare(data, entry, history, implicit).map((difference) => {
      const isRescue = btrfsRules.canonical(difference.to ?? '').startsWith('rescue=');
      return isRescue && !entry.superOptions.includes('ro')
        ? { ...difference, remountWith: undefined }
        : difference;
    }),
  // The first subvolume to be mounted sets the options of the whole pool.
  async implicitWords(_source, { device, superOptions }, limits) {
    const subvolume = findValue(superOptions, 'subvolid');
    const isShared = mountsOf(limits)
      .table.onDevice(device)
      .some((other) => findValue(other.superOptions, 'subvolid') !== subvolume);
    return isShared ? superOptions.filter((word) => word !== 'ro') : [];
  },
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

/** The filesystem drops `discard` for a device that can't. */
function withoutIdleDiscard(data: readonly string[], { device }: MountEntry): readonly string[] {
  if (!data.includes('discard')) return data;
  const [own, ofDisk] = ['', '../'].map((up) =>
    readKernelFile(`/sys/dev/block/${device}/${up}queue/discard_max_bytes`),
  );
  return Number(own ?? ofDisk) === 0 ? data.filter((word) => word !== 'discard') : data;
}

export const xfs: Filesystem = {
  keepsOnRemount: true,
  ...byRules({
    respell: respelling(
      [/^u?quota$/, 'usrquota'],
      [/^qnoenforce$/, 'uqnoenforce'],
      [/^gquota$/, 'grpquota'],
      [/^pquota$/, 'prjquota'],
      [/^bsdgroups$/, 'grpid'],
      [/^sysvgroups$/, 'nogrpid'],
    ),
    expand: withoutIdleDiscard,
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
    resets: ['dax=inode', 'lifetime', 'noikeep', 'attr2', 'sunit=0', 'swidth=0'],
    hidden: /^((no)?barrier|ikeep|noattr2)$/,
    // It accepts the others on a remount, and ignores them.
    remounts: (setting) => setting === 'inode',
  }),
};

function splitUmask(data: readonly string[], { superOptions }: MountEntry): readonly string[] {
  if (findValue(superOptions, 'fmask') === undefined) return data;
  return data.flatMap((word) =>
    keyOf(word) === 'umask' ? [`fmask=${valueIn(word)}`, `dmask=${valueIn(word)}`] : word,
  );
}

/** vfat, msdos and exfat. They accept any remount, and ignore its options. */
export const fat: Filesystem = {
  keepsOnRemount: true,
  ...byRules({
    respell: respelling(
      [/^(utf8|uni_xlate|nonumtail)=(1|yes|true)$/, '$1'],
      [/^(utf8|uni_xlate|nonumtail)=(0|no|false)$/, 'no$1'],
      [/^check=([nrs])\w+$/, 'check=$1'],
      [/^nocase$/, 'shortname=win95'],
      [/^nfs$/, 'nfs=stale_rw'],
      [/^tz=UTC$/, 'time_offset=0'],
    ),
    expand: (data, entry) =>
      entry.fstype === 'exfat'
        ? withoutIdleDiscard(splitUmask(data, entry), entry).filter(
            (word) => !/^(utf8|debug|namecase=|codepage=|time_offset=0$)/.test(word),
          )
        : splitUmask(data, entry),
    resets: [
      'uid=0',
      'gid=0',
      'check=n',
      'allow_utime=0',
      'noutf8',
      'nouni_xlate',
      'nononumtail',
      'nodiscard',
    ],
    hidden: /^(debug|conv=|fat=|blocksize=|cvf_|posix)/,
  }),
};

/** Any other type: a word that it does not show can't be told. */
export const generic: Filesystem = byRules({ expand: splitUmask });

export const readOnly: Filesystem = { ...generic, isReadOnly: () => true };

export const squashfs: Filesystem = {
  ...readOnly,
  ...byRules({
    respell: respelling([/^threads=1$/, 'threads=single']),
    resets: ['errors=continue'],
    hidden: /^(?!errors=|threads=)/,
  }),
};

export const erofs: Filesystem = {
  ...readOnly,
  ...byRules({
    respell: respelling([/^dax$/, 'dax=always']),
    resets: ['fsoffset=0', 'nodirectio'],
    hidden: /^(device=|cache_strategy=|directio)/,
  }),
};
