// What a type of filesystem means for its line in fstab.

import { findValue, keyOf } from '../../host/option-words.js';
import { isSecret } from '../secrets.js';
import { applyLoginWord, type Credentials, splitUserName } from './cifs/credentials.js';
import { isFuse } from './fuse/rules.js';

const test =
  (names: RegExp) =>
  (fstype: string): boolean =>
    names.test(fstype);

/** Whether its source is a device or an image. Of a list of types, the first decides. */
export const isDiskType: (fstype: string) => boolean = test(
  /^(ext[234]|xfs|btrfs|squashfs|erofs|vfat|exfat|ntfs3?|iso9660|udf|f2fs)(,|$)/,
);

export const isShareType: (fstype: string) => boolean = test(/^(nfs4?|cifs|smb3)(,|$)/);

/** Whether its source is only a name, even one that looks like a path. */
export const ignoresSource: (fstype: string) => boolean = test(/^(tmpfs|ramfs|overlay)$/);

/** Whether systemd mounts it after the network is up, with no `_netdev`. This is systemd's list. */
export const isNetworkType: (fstype: string) => boolean = test(
  /^(fuse\.)?(afs|ceph|cifs|smb3|smbfs|sshfs|ncpfs|ncp|nfs4?|gfs2?|glusterfs|pvfs2|ocfs2|lustre|davfs)$/,
);

/** Whether it has no helper, which would take options that the kernel does not know. */
export const isParsedByKernel: (fstype: string) => boolean = test(/^(tmpfs|ext[234]|xfs|btrfs)$/);

/** Whether mountinfo's name for it is one that can't be mounted. */
export const isDriverName: (fstype: string) => boolean = test(/^fuseblk/);

/** Whether it is a daemon whose source names a server. */
export function isDaemonOfServer(fstype: string, source: string): boolean {
  return isFuse(fstype) && (fstype.endsWith('s3fs') || /^s3fs#|^[^/]+:/.test(source));
}

/** The words for a line, and what the file that they name must hold. */
export interface LineLogin {
  words: readonly string[];
  contents?: string;
}

function cifsLogin(words: readonly string[], path: string): LineLogin {
  const given: Credentials = {};
  const rest = words.filter((word) => !(word.includes('=') && applyLoginWord(given, word)));
  const { username, domain, password, password2 } = splitUserName(given);
  // mount.cifs takes one file, and then there is no telling which password would count.
  if (rest.some((word) => /^cred(entials)?=/.test(word))) return { words };
  const pairs = (login: Credentials): string[] =>
    Object.entries(login).flatMap(([key, value]) => (value === undefined ? [] : `${key}=${value}`));
  const user = pairs({ username: username || undefined, domain: domain || undefined });
  // mount.cifs refuses `domain/name` and `name%password` on its command line.
  if (!password && !password2)
    return {
      words:
        username === (given.username ?? '') ? words : [...rest, ...user, ...pairs({ password })],
    };
  // Before cifs-utils 7.1, any line that starts with `pass` is the password, and the last one counts.
  const lines = [...user, ...pairs({ password2, password })];
  if (lines.some((line) => /[\r\n]/.test(line))) return { words };
  return { words: [...rest, `credentials=${path}`], contents: `${lines.join('\n')}\n` };
}

/** Moves the secrets of `words` to a file at `path`, as far as the type's helper reads such a file. */
export function loginForLine(fstype: string, words: readonly string[], path: string): LineLogin {
  if (/^(cifs|smb3)$/.test(fstype)) return cifsLogin(words, path);
  const key = fstype === 'ceph' && findValue(words, 'secret');
  if (!key) return { words };
  const rest = words.filter((word) => !(isSecret(word) && keyOf(word) === 'secret'));
  return { words: [...rest, `secretfile=${path}`], contents: `${key}\n` };
}
