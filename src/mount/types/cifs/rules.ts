// CIFS: whether a live mount is the declared one, and how its options differ.

import { findValue, keyOf, valueIn } from '../../../host/option-words.js';
import { isSecret } from '../../secrets.js';
import type { Difference, Filesystem } from '../filesystem.js';
import { byRules } from '../rules.js';
import { isSameHost } from '../servers.js';
import { parseCifsSource } from '../shares.js';

const SPELLINGS: [RegExp, string][] = [
  [/^user(?:name)?=(?:[^/\\%]*[/\\])?([^%]*).*/s, 'username=$1'],
  [/^(?:dom|workgroup)=/, 'domain='],
  [/^cred=/, 'credentials='],
  [/^dirmode=/, 'dir_mode='],
  [/^forcemandatorylock$/, 'forcemand'],
  [/^soft$/, 'nohard'],
  [/^nolock$/, 'nobrl'],
  [/^ignorecase$/, 'nocase'],
  [/^(no)?(?:linux|posix)$/, '$1unix'],
  [/^vers=3\.11$/, 'vers=3.1.1'],
  [/^vers=3\.0\.2$/, 'vers=3.02'],
];

/** Unlike any other mode, these are decimal to the kernel unless they start with 0. */
export const DECIMAL_MODE = /^(file_mode|dir_?mode)=([1-9]\d*)$/;

/** Of its many words, those that the kernel shows whenever they are in force. Linux 6.1 hides `nosharesock`. */
const SHOWN = `
  sec seal iocharset multiuser backupuid backupgid dynperm nocase forcemand nohandlecache handletimeout
  rwpidforward mapchars mapposix cifsacl idsfromsid modefromsid nouser_xattr nodfs noblocksend
  noautotune nostrictsync nolease locallease sfu fsc actimeo acregmax acdirmax max_credits esize
  resilienthandles persistenthandles multichannel max_channels tcpnodelay nosparse snapshot`
  .trim()
  .split(/\s+/);

const rules = byRules({
  respell: (word) =>
    SPELLINGS.reduce(
      (spelled, [from, to]) => spelled.replace(from, to),
      word.replace(DECIMAL_MODE, (_, key, mode) => `${key}=0${Number(mode).toString(8)}`),
    ),
  defaults: ['nohard', 'cache=strict', 'perm', 'brl', 'nomfsymlinks', 'uid=0', 'gid=0'],
  expand(data, { superOptions }) {
    const bothTimes = `=${findValue(superOptions, 'actimeo')}`;
    return data
      .flatMap((word) => (word === 'multiuser' ? [word, 'noperm'] : word))
      .map((word) =>
        word.replace(/^ac(?:reg|dir)max(=.*)/, (all, time) =>
          time === bothTimes ? `actimeo${time}` : all,
        ),
      );
  },
  resets: [
    'user_xattr',
    'strictsync',
    'handlecache',
    'noserverino',
    'nomapchars',
    'nomapposix',
    'nomultichannel',
    'noresilienthandles',
    'nopersistenthandles',
  ],
  hidden: new RegExp(`^(?!(${SHOWN.join('|')})(=|$))`),
  // Used only to log in, or left to the server. A new password is no reason to unmount.
  ignored: /^(pass(word)?2?|credentials|guest|ip|addr|unc|port|unix|sloppy|setuids)$/,
});

function isCutByServer({ from = '', to = '' }: Difference): boolean {
  const [has, asked] = [from, to].map((word) => Number(valueIn(word)));
  return /^[rw]size=/.test(from) && !((has ?? 0) > Math.max(asked || Infinity, 4096));
}

export const cifs: Filesystem = {
  hidesArguments: true,
  joinsOldSuperblock: true,
  addedWords: /^(addr|unc|prefixpath)$/,
  loginIn(words, data) {
    const login = words.filter((word) => /^(cred(entials)?=|guest$)/.test(word));
    return login.length > 0 || /^(none|krb5)/.test(findValue(data, 'sec') ?? '')
      ? login
      : undefined;
  },
  keepsOnRemount: true,
  learn: rules.learn,
  canonical: (word) =>
    isSecret(word) || /^user(name)?=.*[/\\]/s.test(word) ? word : rules.canonical(word),
  compare(data, entry, history) {
    // These leave the dialect to the server.
    const isOpen = (word: string): boolean => /^vers=(3|default)$/.test(word);
    const isNamed = (word: string): boolean => !isOpen(word);
    const given = history && { ...history, data: history.data.filter(isNamed) };
    const hasOpenVersion = data.some(isOpen);
    // Some kernels read these the wrong way round.
    const unseen = data
      .filter((word) => /^(no)?setuids$/.test(word))
      .map(
        (to): Difference => ({ from: undefined, to, remountWith: undefined, certainty: 'unseen' }),
      );
    return rules
      .compare(data.filter(isNamed), entry, given)
      .filter(({ from }) => !(hasOpenVersion && keyOf(from ?? '') === 'vers'))
      .filter((difference) => !isCutByServer(difference))
      .concat(unseen)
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
};
