// From the declared words and the host's, to what is tried.
import { invalidField } from '../../../base/fields.js';
import type { CallOptions } from '../../../base/limits.js';
import { findValue, keyOf } from '../../../host/option-words.js';
import { type MountOptions, parseWords } from '../../options.js';
import type { Family } from '../servers.js';
import { configuredWords } from './config.js';
import { canonicalNfsWord, readSettings, type Settings } from './settings.js';

const NEWEST_FIRST = ['4.2', '4.1', '4.0', '3'];
const RETRY_MINUTES = { fg: 2, bg: 10_000 };
/** Words that we act on, or put in again for each attempt. */
const OURS = /^(vers|minorversion|addr|bg|fg|retry|sloppy|nfsprog|mountprog|default\w+)$/;

export interface NfsPlan {
  /** To be tried in this order. */
  versions: string[];
  flags: number;
  /** Without the version and the address. */
  data: string[];
  settings: Settings;
  family: Family | undefined;
  /** For how long a server that is not ready is tried again. */
  retryMs: number;
}

/** The family that a netid such as `tcp6` stands for. */
export function familyOfNetid(netid: string | undefined): Family | undefined {
  if (netid === undefined || netid.endsWith('*')) return undefined;
  return netid.endsWith('6') ? 6 : 4;
}

function chooseVersions(fstype: string, asked: string | undefined, data: string[]): string[] {
  if (asked !== undefined && asked !== '4') {
    if (/^(3|4\.\d)$/.test(asked)) return [asked];
    throw invalidField(
      'options',
      `asks for NFS version ${asked}; there are 3, 4, 4.0, 4.1 and 4.2`,
    );
  }
  const onlyV4 = asked === '4' || fstype === 'nfs4';
  // These exist only in v3.
  const impliesV3 = data.some((word) =>
    /^(mount(host|addr|vers|proto|port)=|udp$|proto=udp)/.test(word),
  );
  if (impliesV3 && !onlyV4) return ['3'];
  const start = NEWEST_FIRST.indexOf(findValue(data, 'defaultvers') ?? '');
  const allowed = NEWEST_FIRST.filter((version) => !onlyV4 || version !== '3');
  return allowed.slice(start < 0 || start >= allowed.length ? 0 : start);
}

function readRetry(data: string[]): number {
  const mode = data.findLast((word) => word === 'bg' || word === 'fg') ?? 'fg';
  const minutes = findValue(data, 'retry') ?? String(RETRY_MINUTES[mode]);
  if (!/^\d+$/.test(minutes)) {
    throw invalidField('options', `has retry=${minutes}, which is not a number of minutes`);
  }
  return Number(minutes) * 60_000;
}

/** `configured` comes first, so that a declared word always wins. */
export function planNfs(fstype: string, declared: MountOptions, configured: string[]): NfsPlan {
  // noac beats a cache time wherever it stands.
  const setsCacheTime = declared.data.some((word) => /^ac\w+=/.test(word));
  const inherited = configured.filter((word) => word !== 'noac' || !setsCacheTime);
  const { flags, data } = parseWords([...inherited, ...declared.words]);
  const settings = readSettings(data);
  const asked = (readSettings(declared.data).get('vers') ?? settings.get('vers'))?.value;
  const port = settings.get('port')?.value ?? '0';
  if (!/^\d+$/.test(port) || Number(port) > 0xffff) {
    throw invalidField('options', `has port=${port}, which is not a port`);
  }
  const passed = data.filter((word) => !OURS.test(keyOf(canonicalNfsWord(word))));
  return {
    versions: chooseVersions(fstype, asked, data),
    flags,
    // It forgives only the words that come after it.
    data: data.includes('sloppy') ? ['sloppy', ...passed] : passed,
    settings,
    family: familyOfNetid(settings.get('proto')?.value ?? findValue(data, 'defaultproto')),
    retryMs: readRetry(data),
  };
}

export async function loadNfsPlan(
  {
    fstype,
    options,
    target,
  }: { fstype: string; options: MountOptions; target?: string | undefined },
  host: string | undefined,
  limits: CallOptions,
): Promise<NfsPlan> {
  return planNfs(fstype, options, await configuredWords(host, target, limits));
}
