// CIFS: whether a live mount is the declared one, and how its options differ.
import { isSameHost } from '../hosts.js';
import { isSecret } from '../secrets.js';
import { parseCifsSource } from '../shares.js';
import { findValue, keyOf } from '../words.js';
import type { Filesystem } from './filesystem.js';
import { byRules } from './rules.js';

const SPELLINGS: [RegExp, string][] = [
  [/^user(?:name)?=(?:[^/\\%]*[/\\])?([^%]*).*/s, 'username=$1'],
  [/^(?:dom|workgroup)=/, 'domain='],
  [/^cred=/, 'credentials='],
  [/^dirmode=/, 'dir_mode='],
  [/^soft$/, 'nohard'],
  [/^nolock$/, 'nobrl'],
  [/^ignorecase$/, 'nocase'],
  [/^(no)?(?:linux|posix)$/, '$1unix'],
  [/^vers=3\.11$/, 'vers=3.1.1'],
  [/^vers=3\.0\.2$/, 'vers=3.02'],
];

/** Unlike any other mode, these are decimal to the kernel unless they start with 0. */
export const DECIMAL_MODE = /^(file_mode|dir_?mode)=([1-9]\d*)$/;

const rules = byRules({
  respell: (word) =>
    SPELLINGS.reduce(
      (spelled, [from, to]) => spelled.replace(from, to),
      word.replace(DECIMAL_MODE, (_, key, mode) => `${key}=0${Number(mode).toString(8)}`),
    ),
  defaults: ['nohard', 'cache=strict', 'perm', 'brl', 'nomfsymlinks', 'uid=0', 'gid=0'],
  remounts: () => false,
  // Used only to log in, or left to the server. A new password is no reason to unmount.
  ignored: /^(pass(word)?2?|credentials|guest|ip|addr|unc|port|[rw]size|serverino|unix|sloppy)$/,
});

export const cifs: Filesystem = {
  canonical: (word) =>
    isSecret(word) || /^user(name)?=.*[/\\]/s.test(word) ? word : rules.canonical(word),
  compare(data, entry, history) {
    // These leave the dialect to the server.
    const isOpen = (word: string): boolean => /^vers=(3|default)$/.test(word);
    const isNamed = (word: string): boolean => !isOpen(word);
    const given = history && { ...history, data: history.data.filter(isNamed) };
    const hasOpenVersion = data.some(isOpen);
    return rules
      .compare(data.filter(isNamed), entry, given)
      .filter(({ from }) => !(hasOpenVersion && keyOf(from ?? '') === 'vers'))
      .map((difference) => ({ ...difference, separates: true }));
  },
  pathsIn: (data) => data.flatMap((word) => /^cred(?:entials)?=(.+)/s.exec(word)?.[1] ?? []),
  // A path below the share is shown in the source, and often as the root too.
  showsPart: ({ root, source }) =>
    root === '/' || source.toLowerCase().endsWith(root.toLowerCase()),
  isMountOf(entry, source, options, limits) {
    const [wanted, shown] = [parseCifsSource(source), parseCifsSource(entry.source)];
    if (!wanted || !shown || wanted.path.toLowerCase() !== shown.path.toLowerCase()) return false;
    const address = findValue(entry.superOptions, 'addr');
    const declared = findValue(options.data, 'ip') ?? findValue(options.data, 'addr');
    const isSameName = wanted.host.toLowerCase() === shown.host.toLowerCase();
    return isSameName || isSameHost(declared ?? wanted.host, { host: shown.host, address }, limits);
  },
  mounter: () => import('../network/cifs-mount.js'),
};
