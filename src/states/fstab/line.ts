// The line that a state declares, and what is wrong with it on any host.

import {
  absolutePath,
  type Fields,
  integer,
  invalidField,
  listOf,
  oneOf,
  optional,
} from '../../base/fields.js';
import { parseTag } from '../../block/volumes.js';
import { keyOf, valueIn } from '../../host/option-words.js';
import type { MountOptions } from '../../mount/options.js';
import { isSecret } from '../../mount/secrets.js';
import { isFuse } from '../../mount/types/fuse/rules.js';
import { filesystemFor } from '../../mount/types/index.js';
import { ignoresSource, isDiskType, isShareType } from '../../mount/types/lines.js';

/** A column by which a line of fstab can be found. */
export type FstabColumn = 'source' | 'target' | 'fstype' | 'options';

/** Options, dump and pass that are left out are not managed. */
export interface FstabLine {
  source: string;
  target: string;
  fstype: string;
  options: MountOptions | undefined;
  fstab: string | undefined;
  dump: number | undefined;
  pass: number | undefined;
  matchOn: FstabColumn[] | undefined;
}

/** What is wrong with a line, and whether it is therefore not written. If it is, the result warns. */
export interface Obstacle {
  cause: string;
  isFatal: boolean;
  /** It is refused for another reason than the boot. */
  bootsAnyway?: boolean;
}

export const fstabLineFields: Fields<Pick<FstabLine, 'fstab' | 'dump' | 'pass' | 'matchOn'>> = {
  fstab: optional(absolutePath),
  dump: optional(integer(0, 999_999_999)),
  pass: optional(integer(0, 999_999_999)),
  matchOn: optional(listOf(oneOf('source', 'target', 'fstype', 'options'))),
};

// Options whose value is a name, a path or a command, and so may hold spaces.
const TAKES_TEXT =
  /^([xX]-(?!systemd\..*timeout).*|comment|subvol|user(name)?|dom(ain)?|workgroup|fsname|.*(command|dir\+?|path|file)|cred(entials)?)$/i;

export function isSwapTarget(target: unknown): target is string {
  return target === 'swap' || target === 'none';
}

/** Whether a source names a block device or an image. */
export function namesVolume({ source, fstype, options }: FstabLine): boolean {
  if (options?.bind || ignoresSource(fstype)) return false;
  return /^\/(?!\/)|^\/\/dev\//.test(source) || parseTag(source) !== undefined;
}

function checkWord(word: string, fstype: string): void {
  const [key, value = ''] = [keyOf(word), valueIn(word)];
  if (isSecret(word) || !/\s/.test(value) || /^".*"$/s.test(value)) return;
  if (/\s\d+\s+\d+\s*$/.test(value)) {
    const cure = 'they are fields of their own, dump and pass (pass_num in an SLS file)';
    throw invalidField('options', `has two numbers after the value of ${key}; ${cure}`);
  }
  // A daemon's options are its own.
  if (TAKES_TEXT.test(key) || value.startsWith('/') || isFuse(fstype)) return;
  throw invalidField(
    'options',
    `has white space in the value of ${key}; separate options by a comma alone`,
  );
}

/** Refuses a line that mount(8) could mount on no host. */
export function checkLine(line: Omit<FstabLine, 'source'> & { source: string | undefined }): void {
  const { source, target, fstype, options } = line;
  for (const word of options?.words ?? []) checkWord(word, fstype);
  if (options?.userspace.some((word) => word.includes('\\,')))
    throw invalidField(
      'options',
      'has \\, where mount(8) would split; put the value in double quotes',
    );
  if (/\s/.test(fstype)) throw invalidField('fstype', 'must not contain white space');
  if (isSwapTarget(target) && fstype !== 'swap')
    throw invalidField('target', `can be "${target}" only for the type swap`);
  const needsPath = options?.bind || options?.loop.forced || isDiskType(fstype);
  if (source === undefined) {
    if (needsPath || isShareType(fstype) || fstype === 'auto')
      throw invalidField('source', 'is required to persist a mount');
  } else if (needsPath && source[0] !== '/' && (options?.bind || !parseTag(source))) {
    throw invalidField(
      'source',
      `must be an absolute path${options?.bind ? '' : ', or a tag such as UUID=…'}`,
    );
  } else if (ignoresSource(fstype) && !options?.bind && /^[^/]+=/.test(source)) {
    throw invalidField('source', 'must not contain "=", which in fstab names a device by a tag');
  }
  if (options?.bind) return;
  for (const word of options?.data ?? []) {
    if (
      filesystemFor(fstype)
        .pathsIn?.([word])
        .some((path) => path[0] !== '/')
    )
      throw invalidField(
        'options',
        `has a relative path in ${keyOf(word)}, which means another at boot`,
      );
  }
}
