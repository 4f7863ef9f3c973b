// NFS: whether a live mount is the declared one, and how its options differ.

import { serverOf } from '../../../host/lanes.js';
import type { MountEntry } from '../../../host/mountinfo.js';
import type { MountTable } from '../../../host/table.js';
import { MS } from '../../words.js';
import type { Difference, Filesystem, MountHistory } from '../filesystem.js';
import { shownData } from '../rules.js';
import { isSameHost } from '../servers.js';
import { parseNfsSource } from '../shares.js';
import { canonicalNfsWord, readSettings, type Setting, type Settings } from './settings.js';

// What a mount has when nothing is said. Settings that are not here are negotiated, or unknown.
const DEFAULT_WORDS =
  'hard ac cto lock acl rdirplus sharecache resvport nofsc noposix acregmin=3 acregmax=60 acdirmin=30 ' +
  'acdirmax=60 lookupcache=all write=lazy xprtsec=none nconnect=1 max_connect=1 ' +
  'nomigration notrunkdiscovery';
const ONLY_V3 = /^(lock|local_lock|acl)$/;
// The server has the last word on these, or the kernel never shows them.
const NEVER_COMPARED = /^(namlen|bsize)$/;
/** The first mount from a server fixes these for all that follow. */
const PER_SERVER = /^(nconnect|max_connect|clientaddr)$/;
/** A new mount that differs in these alone joins the superblock that is there, and gets its values. */
export const NOT_SEPARATING = /^(timeo|retrans|nconnect|max_connect|clientaddr)$/;

const isUdp = (shown: Settings): boolean => !!shown.get('proto')?.value.startsWith('udp');
const isV3 = (shown: Settings): boolean => shown.get('vers')?.value === '3';

function defaultsFor(shown: Settings): Settings {
  const timing = isUdp(shown) ? 'timeo=11 retrans=3' : 'timeo=600 retrans=2';
  const port = shown.get('proto')?.value.startsWith('rdma') ? 20049 : 2049;
  return readSettings(`${DEFAULT_WORDS} ${timing}${isV3(shown) ? '' : ` port=${port}`}`.split(' '));
}

// The kernel shows `hard` and `nolock` after the words that they would undo if they were given so.
function shownSettings(entry: MountEntry): Settings {
  const words = shownData(entry);
  return readSettings([...words, ...words.filter((word) => /^(softreval|local_lock=)/.test(word))]);
}

// With every lock local either way, the kernel lets the two share a superblock, and shows the first's word.
function isSameLocking(name: string, wanted: Settings, shown: Settings): boolean {
  return name === 'lock' && [wanted, shown].every((one) => one.get('local_lock')?.value === 'all');
}

/** Whether the kernel, given `wanted`, may show `found`. */
function satisfies(name: string, wanted: string, found: string, shown: Settings): boolean {
  if (wanted === found) return true;
  switch (name) {
    case 'vers':
      return found.startsWith(`${wanted}.`);
    case 'rsize':
    case 'wsize':
      // It is rounded down and cut to the server's limit. Only a tiny one is raised.
      return wanted === '0' || Number(found) <= Math.max(Number(wanted), 4096);
    case 'timeo':
      return Number(found) === Math.min(Number(wanted), isUdp(shown) ? 600 : 6000);
    case 'proto':
      return wanted === `${found.replace(/6$/, '')}*`;
    case 'port':
      return wanted === '0';
    case 'sec':
      return wanted.split(':').includes(found);
    default:
      return false;
  }
}

function sharesServer(entry: MountEntry, table: MountTable | undefined): boolean {
  const address = serverOf(entry);
  return !!table
    ?.all()
    .some(
      (other) =>
        other.device !== entry.device &&
        other.fstype === entry.fstype &&
        serverOf(other) === address,
    );
}

/** The settings that `data` names and the live mount does not have, each with what it has. */
export function unmetSettings(
  data: readonly string[],
  entry: MountEntry,
): [name: string, wanted: Setting, found: Setting][] {
  const shown = shownSettings(entry);
  const [defaults, settings] = [defaultsFor(shown), readSettings(data)];
  return [...settings].flatMap(([name, wanted]): [string, Setting, Setting][] => {
    const found = shown.get(name) ?? defaults.get(name);
    if (isSameLocking(name, settings, shown)) return [];
    if (!found || NEVER_COMPARED.test(name) || (ONLY_V3.test(name) && !isV3(shown))) return [];
    return satisfies(name, wanted.value, found.value, shown) ? [] : [[name, wanted, found]];
  });
}

/** The settings that are shown, are not declared, and are not the default. */
function undeclaredSettings(wanted: Settings, shown: Settings): [string, Setting][] {
  const defaults = defaultsFor(shown);
  return [...shown].filter(([name, { value }]) => {
    const isUsual = value === (defaults.get(name)?.value ?? value);
    return !isUsual && !wanted.has(name) && !isSameLocking(name, wanted, shown);
  });
}

// A size that the kernel shows just as we gave it was not cut by the server, so it can grow.
function wouldGrow(found?: Setting, given?: Setting, wanted?: Setting): boolean {
  const size = Number(found?.value);
  const isAsGiven = Math.abs(Number(given?.value) - size) < 4096;
  return isAsGiven && (!wanted || wanted.value === '0' || Number(wanted.value) >= size + 4096);
}

function compare(
  data: readonly string[],
  entry: MountEntry,
  history: MountHistory | undefined,
  implicit: readonly string[] = [],
  table?: MountTable,
): Difference[] {
  const [wanted, shown] = [readSettings(data), shownSettings(entry)];
  const [defaults, tolerated] = [defaultsFor(shown), readSettings(implicit)];
  const given = history && readSettings(history.data);
  const wasGiven = (name: string): boolean => given?.get(name)?.value === wanted.get(name)?.value;
  // A word such as actimeo sets several things, and is named once.
  const differences = new Map<string, Difference>();
  const differ = (name: string, from: Setting | undefined, to: Setting | undefined): void => {
    if (PER_SERVER.test(name) && ((given && wasGiven(name)) || sharesServer(entry, table))) return;
    const said = [...differences.values()];
    differences.set(name, {
      from: said.some((one) => one.from === from?.word) ? undefined : from?.word,
      to: said.some((one) => one.to === to?.word) ? undefined : to?.word,
      // A remount of NFS changes none of its own options, though it accepts some.
      remountWith: undefined,
      separates: !NOT_SEPARATING.test(name) || wanted.get('sharecache')?.value === 'off',
    });
  };

  const unseen = (name: string, { word }: Setting): unknown =>
    differences.set(name, {
      from: undefined,
      to: word,
      remountWith: undefined,
      certainty: 'unseen',
    });

  // Newer kernels let `lock` and `nolock` override a later local_lock=.
  const byLockWord = { on: 'none', off: 'all' }[wanted.get('lock')?.value ?? ''];
  for (const [name, setting, found] of unmetSettings(data, entry)) {
    if (name === 'local_lock' && found.value === byLockWord) unseen(name, setting);
    else differ(name, found, setting);
  }
  for (const [name, found] of undeclaredSettings(wanted, shown))
    if (!tolerated.has(name)) differ(name, found, undefined);
  for (const name of ['rsize', 'wsize']) {
    const [found, size] = [shown.get(name), wanted.get(name)];
    if (wouldGrow(found, given?.get(name), size) && !wasGiven(name) && !differences.has(name))
      differ(name, found, size);
  }
  // Of a word that the kernel does not show, only the record can tell.
  for (const [name, setting] of wanted) {
    const isHidden = !shown.has(name) && !defaults.has(name) && !NEVER_COMPARED.test(name);
    if (!isHidden || wasGiven(name) || name === 'port') continue;
    if (given) differ(name, given.get(name), setting);
    else unseen(name, setting);
  }
  return [...differences.values()];
}

export const nfs: Filesystem = {
  canonical: canonicalNfsWord,
  compare,
  keepsOnRemount: true,
  addedWords: /^(addr|clientaddr|namlen|port=0|mount(addr|port|vers|proto))$/,
  howToSeparate: 'add nosharecache',
  impliedFlags: ({ superOptions }) => (superOptions.includes('noac') ? MS.SYNCHRONOUS : 0),
  isMountOf(entry, source, _options, limits) {
    const [wanted, shown] = [parseNfsSource(source), parseNfsSource(entry.source)];
    if (!wanted || wanted.path !== shown?.path) return false;
    return isSameHost(wanted.host, { host: shown.host, address: serverOf(entry) }, limits);
  },
  async implicitWords(source, { target }, limits) {
    const { configuredWords } = await import('./config.js');
    return configuredWords(parseNfsSource(source)?.host, target, limits);
  },
};
