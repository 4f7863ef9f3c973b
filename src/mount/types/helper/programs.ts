// Finds the program that mounts a filesystem, where mount(8) would.
import { ignoring, type Missing } from '../../../base/errors.js';
import type { CallOptions } from '../../../base/limits.js';
import { inspect } from '../../../fs/entries.js';
import { HELPER_DIRECTORIES } from '../helper-directories.js';

/** Where mount.fuse looks for a daemon. It is fixed, since the caller's own PATH may be anyone's. */
export const HELPER_PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';

const PACKAGES = new Map(
  Object.entries({
    'mount.glusterfs': 'glusterfs-client (glusterfs-fuse on Fedora and RHEL)',
    'mount.fuse': 'fuse3',
    'mount.fuseblk': 'fuse3',
    'mount.davfs': 'davfs2',
    'mount.sshfs': 'sshfs',
    'mount.s3fs': 's3fs',
    'mount.ntfs-3g': 'ntfs-3g',
    'mount.lowntfs-3g': 'ntfs-3g',
    'mount.exfat-fuse': 'exfat-fuse',
    'cifs.upcall': 'cifs-utils',
    bindfs: 'bindfs',
    sshfs: 'sshfs',
    s3fs: 's3fs',
    rclone: 'rclone',
    mergerfs: 'mergerfs',
  }),
);

export function missingProgram(name: string): Missing {
  const known = PACKAGES.get(name);
  const hint = known ? `install the package ${known}` : `install the package that provides ${name}`;
  return { kind: 'helper', name, hint };
}

export async function findProgram(
  names: string[],
  limits: CallOptions,
  directories: string[] = HELPER_DIRECTORIES,
): Promise<string | undefined> {
  for (const path of names.flatMap((name) =>
    directories.map((directory) => `${directory}/${name}`),
  )) {
    const found = await inspect(path, limits).catch(ignoring('ENOTDIR', 'EACCES'));
    if (found?.type === 'file' && found.mode & 0o111) return path;
  }
  return undefined;
}

export interface HelperSearch {
  /** Undefined only if something is missing. */
  helper: { path: string; isGeneric: boolean } | undefined;
  missing: Missing[];
}

export async function findHelper(
  fstype: string,
  source: string | undefined,
  limits: CallOptions,
): Promise<HelperSearch> {
  const [, base, subtype] = /^(fuse(?:blk)?)(?:\.(.+))?$/s.exec(fstype) ?? [];
  const own = subtype === undefined && base ? [] : [`mount.${fstype}`];
  if (subtype === 'glusterfs') own.push('mount.glusterfs');
  const path = await findProgram(own, limits);
  if (path) return { helper: { path, isGeneric: false }, missing: [] };
  // For `type.subtype`, the helper of the type is told the whole name.
  const family = !base && /^([^.]+)\./.exec(fstype)?.[1];
  const shared = family && (await findProgram([`mount.${family}`], limits));
  if (shared) return { helper: { path: shared, isGeneric: true }, missing: [] };
  if (!base || subtype === 'glusterfs') {
    return { helper: undefined, missing: [missingProgram(own.at(-1) ?? '')] };
  }

  // mount.fuse starts the daemon that the type names, or else the source: `sshfs#host:/path`.
  const generic = await findProgram(['mount.fuse', 'mount.fuse3'], limits);
  const daemon = subtype ?? /^([\w.-]+)#/.exec(source ?? '')?.[1];
  const hasDaemon = !daemon || (await findProgram([daemon], limits, HELPER_PATH.split(':')));
  return {
    helper: generic ? { path: generic, isGeneric: true } : undefined,
    missing: [...(generic ? [] : ['mount.fuse']), ...(hasDaemon ? [] : [daemon])].map(
      missingProgram,
    ),
  };
}
