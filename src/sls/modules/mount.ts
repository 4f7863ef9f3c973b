// mount.mounted, mount.unmounted, mount.swap, mount.fstab_present and mount.fstab_absent.

import { absolutePath, expected, oneOf } from '../../base/fields.js';
import { splitWords } from '../../host/option-words.js';
import { redactSource, redactWords } from '../../mount/secrets.js';
import { defineState } from '../../states/define.js';
import { directory } from '../../states/directory/index.js';
import { type MountBy, namingBy } from '../../states/fstab/by-tag.js';
import { type FstabPresentFields, fstabAbsent, fstabPresent } from '../../states/fstab/index.js';
import type { FstabColumn } from '../../states/fstab/line.js';
import { mountedKind } from '../../states/mounted/index.js';
import { wantedFields } from '../../states/mounted/wanted.js';
import { swap } from '../../states/swap.js';
import { unmounted } from '../../states/unmounted.js';
import { pythonRegExp } from '../patterns.js';
import {
  type Argument,
  flag,
  flagOf,
  NOT_NEEDED,
  number,
  type Reader,
  refused,
  type SaltFunction,
  to,
  unchecked,
  word,
  words,
} from './arguments.js';
import { inert } from './inert.js';
import { mountingNewLine } from './mount-new-line.js';

const COLUMNS = new Map<string, FstabColumn>([
  ['device', 'source'],
  ['name', 'target'],
  ['fstype', 'fstype'],
  ['opts', 'options'],
]);

const optionString: Reader<string> = (value, name) => words(value, name).join(',') || 'defaults';

const patterns: Reader<RegExp[]> = (value, name) =>
  words(value, name).map((pattern) => {
    try {
      return pythonRegExp(pattern);
    } catch {
      throw expected(name, 'a list of regular expressions', pattern);
    }
  });

const DEVICE: Argument = {
  ...to('source', word),
  show: (value) => redactSource(word(value, 'device')),
};
const OPTIONS: Argument = {
  ...to('options', optionString),
  like: words,
  show: (value) => redactWords(splitWords(optionString(value, 'opts'))).join(','),
};
const CONFIG = to('fstab', word);
const USER = refused('the syscall is made as the caller', 'root');
const NAMINGS = ['device', 'uuid', 'label', 'partuuid', 'partlabel'];
const MOUNT_BY: Argument = { ...to('mountBy', oneOf(...NAMINGS)), like: word, choices: NAMINGS };

// Salt's `auto` goes by the device for a disk, and so overwrites the line of another mount of it.
const MATCH_ON: Argument = {
  ...to('matchOn', (value, name) =>
    value === 'auto'
      ? undefined
      : words(value, name).map((one) => {
          if (!COLUMNS.has(one))
            throw expected(name, 'auto, or any of device, name, fstype and opts', one);
          return COLUMNS.get(one);
        }),
  ),
  like: words,
  choices: ['auto', ...COLUMNS.keys()],
  refusal: (value) =>
    [value].flat().some((one) => one === 'dump' || one === 'pass_num')
      ? 'a line is not found by dump or pass_num'
      : undefined,
};

const LINE_DEFAULTS = { options: 'defaults', dump: 0, pass: 0 };

/** The fields of `mounted` that `fstabPresent` has too. */
const OF_THE_LINE =
  /^(id|timeoutMs|needsMount|beneath|source|target|fstype|options|createTarget|fstab|dump|pass|matchOn)$/;

const mounted = defineState({
  ...mountedKind,
  fields: { ...wantedFields, remountsUnmanaged: () => true },
});

const mountedFunction: SaltFunction = {
  nameField: 'target',
  watches: true,
  arguments: {
    device: { ...DEVICE, required: true, keepsNone: true },
    fstype: { ...to('fstype', word), required: true },
    opts: OPTIONS,
    mkmnt: to('createTarget', flag),
    dump: to('dump', number),
    pass_num: to('pass', number),
    config: CONFIG,
    persist: to('persist', flag),
    mount: to('mount', flag),
    user: USER,
    match_on: MATCH_ON,
    device_name_regex: { ...to('sourcePatterns', patterns), like: words },
    hidden_opts: NOT_NEEDED,
    extra_mount_invisible_options: NOT_NEEDED,
    extra_mount_invisible_keys: NOT_NEEDED,
    extra_mount_ignore_fs_keys: NOT_NEEDED,
    extra_mount_translate_options: NOT_NEEDED,
    bind_mount_copy_active_opts: NOT_NEEDED,
    replace: to('replace', flag),
    on_drift: to('onDrift', word),
    on_stale: to('onStale', word),
    lazy: to('lazy', flag),
    grow: to('grow', flag),
    removable: to('removable', flag),
    owner: to('owner'),
    helpers: to('helpers', flag),
  },
  declare({ mount, ...given }, call) {
    const fields: Record<string, unknown> = {
      // A line for a disk that may be absent would stop the boot, unless it is meant for that.
      persist: !given.removable,
      remountOn: call.triggers,
      dump: 0,
      pass: 0,
      ...given,
    };
    // Salt compares only the options that are named, so without `opts` a live mount keeps its own.
    if (mount !== false) return mounted(unchecked(fields));
    const line = Object.fromEntries(
      Object.entries(fields).filter(([key]) => OF_THE_LINE.test(key)),
    );
    if (fields.persist) return fstabPresent(unchecked({ ...LINE_DEFAULTS, ...line }));
    const { id, timeoutMs, needsMount, beneath, target } = line;
    if (line.createTarget)
      return directory(
        unchecked({
          id,
          timeoutMs,
          needsMount,
          beneath,
          path: absolutePath(target, 'target'),
          parents: true,
        }),
      );
    call.warn('mount', 'with mount and persist both False, there is nothing to do');
    return inert('mounted', { id: String(id), name: String(target) });
  },
};

const unmountedFunction: SaltFunction = {
  nameField: 'target',
  arguments: {
    device: DEVICE,
    config: CONFIG,
    persist: to('persist', flag),
    user: USER,
    lazy: to('lazy', flag),
    force: to('force', flag),
    recursive: to('recursive', flag),
    remove_target: to('removeTarget', flag),
  },
  declare(fields, call) {
    call.refuseEmptyComponent();
    return unmounted(unchecked(fields));
  },
};

const swapFunction: SaltFunction = {
  nameField: 'source',
  arguments: {
    persist: to('persist', flag),
    config: CONFIG,
    priority: to('priority', number),
    discard: {
      ...to('discard', (value, name) => flagOf(value) ?? word(value, name)),
      like: flag,
      choices: ['once', 'pages'],
    },
  },
  declare: (fields) => swap(unchecked({ persist: true, ...fields })),
};

const fstabPresentFunction: SaltFunction = {
  nameField: 'source',
  arguments: {
    fs_file: to('target', word),
    fs_vfstype: to('fstype', word),
    fs_mntops: OPTIONS,
    fs_freq: to('dump', number),
    fs_passno: to('pass', number),
    config: CONFIG,
    match_on: MATCH_ON,
    not_change: { ...to('update', (value, name) => !flag(value, name)), like: flag },
    mount_by: MOUNT_BY,
    mount: to('mount', flag),
    helpers: to('helpers', flag),
    // This is for AIX.
    fs_mount: NOT_NEEDED,
  },
  declare({ mount = true, mountBy, helpers, ...given }) {
    const fields = unchecked<FstabPresentFields>({ ...LINE_DEFAULTS, ...given });
    const line = namingBy(fstabPresent(fields), mountBy as MountBy | undefined);
    const { source, target, fstype, options } = fields;
    if (!mount || fstype === 'swap' || !target.startsWith('/')) return line;
    return mountingNewLine(line, { source, target, fstype, options, helpers: helpers === true });
  },
};

const fstabAbsentFunction: SaltFunction = {
  nameField: 'source',
  arguments: { fs_file: to('target', word), config: CONFIG, mount_by: MOUNT_BY },
  declare: ({ mountBy, ...fields }) =>
    namingBy(fstabAbsent(unchecked(fields)), mountBy as MountBy | undefined),
};

export const mountFunctions: Record<string, SaltFunction> = {
  'mount.mounted': mountedFunction,
  'mount.unmounted': unmountedFunction,
  'mount.swap': swapFunction,
  'mount.fstab_present': fstabPresentFunction,
  'mount.fstab_absent': fstabAbsentFunction,
};
