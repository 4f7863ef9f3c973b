// What is special about a type of filesystem is written down once, in src/mount/types.
import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';

const root = new URL('../../', import.meta.url).pathname;
const TYPES = [
  'nfs[4d]?|cifs|smb3|ceph|9p|afs|lustre|virtiofs|vboxsf|gfs2|ocfs2|glusterfs|sshfs|fuse(?:blk)?',
  '(?:dev)?tmpfs|ramfs|hugetlbfs|autofs|overlay|devpts|nsfs|cgroup2',
  'ext(?:[234]|\\[\\d+\\])|xfs|btrfs|zfs|f2fs|vfat|exfat|ntfs3?|squashfs|erofs|iso9660|udf',
].join('|');
// As code compares it: in a string or a pattern of its own, or as a directory of /sys/fs. A message
// may name one, and so may a comment.
const NAMED = new RegExp(`(?:['"\`^(|]|/(?:sys|proc)/fs/)(?:${TYPES})(?:['"\`$|)/(]|\\\\?\\.)`);

const namesType = (line) =>
  !/^\s*(\/\/|\/?\*|#include)/.test(line) && NAMED.test(line.replace(/ \/\/ .*/, ''));

test.for([
  "fstype === 'btrfs'",
  "fstype.startsWith('fuse.')",
  '/^(nfs4?|cifs)$/',
  '/^ext[23]$/',
  'type != "overlay"',
  "'/sys/fs/ext4/sda'",
])('the search finds %s', (line) => expect(namesType(line)).toBe(true));

test('no code outside src/mount/types names a type of filesystem', () => {
  const found = ['src', 'native']
    .flatMap((top) => readdirSync(root + top, { recursive: true }).map((file) => `${top}/${file}`))
    .filter((file) => /\.(ts|cc|h)$/.test(file) && !file.startsWith('src/mount/types/'))
    .flatMap((file) =>
      readFileSync(root + file, 'utf8')
        .split('\n')
        .filter(namesType)
        .map((line) => `${file}: ${line.trim()}`),
    );
  expect(found).toEqual([]);
});
