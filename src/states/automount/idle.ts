// Whether an idle automount point would mount what is declared. Loaded only where there is one.

import { ignoring, racedError } from '../../base/errors.js';
import type { CallOptions } from '../../base/limits.js';
import { cleanPath } from '../../base/paths.js';
import { findVolume, parseTag, type Volume } from '../../block/volumes.js';
import type { Change, StateContext } from '../../engine/state.js';
import { realPath } from '../../host/at-path.js';
import { keyOf } from '../../host/option-words.js';
import type { Mount } from '../../host/table.js';
import { comesFrom } from '../../mount/identity.js';
import { type MountOptions, parseWords } from '../../mount/options.js';
import { redactSource, redactWords } from '../../mount/secrets.js';
import { isOfType, typeToMount } from '../../mount/types/index.js';
import { meaningOf } from '../../mount/words.js';
import { meaningOfOptions } from '../fstab/find-line.js';
import type { Found, Idle } from '../mounted/found.js';
import { optionsOf, type Wanted } from '../mounted/wanted.js';
import { type AutomountUnit, readAutomountUnit } from './unit.js';

const AUTOMOUNT = 'x-systemd.automount';

function namesVolume(source: string): boolean {
  return parseTag(source) !== undefined || /^\/(?!\/)/.test(source);
}

/** `absent` also for a tag that no device has. */
async function volumeOf(
  source: string,
  options: MountOptions,
  limits: CallOptions,
): Promise<Volume | 'absent' | undefined> {
  return findVolume(source, options, limits).catch(
    (error: unknown) => ignoring('ENOENT', 'ENOTDIR')(error) ?? 'absent',
  );
}

/** systemd turns a tag into udev's link. */
function asTag(source: string): string {
  const [, kind, name] = /^\/dev\/disk\/by-((?:part)?(?:uuid|label)|id)\/(.+)$/.exec(source) ?? [];
  const value = name?.replace(/(?:\\x[\da-f]{2})+/g, (bytes) =>
    Buffer.from(bytes.replaceAll('\\x', ''), 'hex').toString(),
  );
  const tag = value ? { name: kind?.toUpperCase(), value } : parseTag(source);
  if (!tag) return source;
  return `${tag.name}=${tag.name?.endsWith('UUID') ? tag.value.toLowerCase() : tag.value}`;
}

async function isSameSource(
  source: string,
  options: MountOptions,
  shown: Mount,
  theirs: MountOptions,
  limits: CallOptions,
): Promise<boolean> {
  if (options.loop.offset !== theirs.loop.offset) return false;
  if (asTag(source) === asTag(shown.source)) return true;
  if (options.bind) {
    const real = (path: string): Promise<string> =>
      realPath(cleanPath(path), limits).catch((error) => ignoring('ENOENT')(error) ?? path);
    return shown.source.startsWith('/') && (await real(source)) === (await real(shown.source));
  }
  if (namesVolume(source) && namesVolume(shown.source)) {
    const [a, b] = await Promise.all(
      [source, shown.source].map((one) => volumeOf(one, options, limits)),
    );
    if (typeof a === 'object' && typeof b === 'object')
      return a.device === b.device && a.image?.identity === b.image?.identity;
  }
  return comesFrom(shown, source, options, limits);
}

async function namesDeclared(
  wanted: Wanted,
  point: Mount,
  unit: AutomountUnit,
  limits: CallOptions,
): Promise<boolean> {
  const { source, sourcePatterns } = wanted;
  if (sourcePatterns?.some((pattern) => pattern.test(unit.source))) return true;
  const options = optionsOf(wanted);
  const theirs = parseWords(unit.words.filter((word) => meaningOf(word).is !== 'refused'));
  const fstype = typeToMount(unit.fstype, unit.source);
  const isSameType =
    options.bind || isOfType(fstype, wanted.fstype) || isOfType(wanted.fstype, fstype);
  if (!isSameType || (source !== undefined && !options.bind !== !theirs.bind)) return false;
  const shown = { ...point, source: unit.source, fstype, superOptions: theirs.data };
  return source === undefined || isSameSource(source, options, shown, theirs, limits);
}

/** The unit's options against the declared ones, unless they mean the same. */
function compareOptions({ options, persist }: Wanted, unit: AutomountUnit): Change | undefined {
  if (!options) return undefined;
  // systemd rewrites NFS's bg in these words.
  const isOfBg = (word: string): boolean =>
    options.data.includes('bg') && /^(bg|fg|retry)$/.test(keyOf(word));
  // A line that loses the word leaves a placeholder that mounts nothing.
  const counts = (word: string): boolean =>
    meaningOf(word).is === 'userspace' ? persist && word === AUTOMOUNT : !isOfBg(word);
  const [from, to] = [unit.words.filter(counts), options.words.filter(counts)];
  if (meaningOfOptions(from, unit.fstype) === meaningOfOptions(to, unit.fstype)) return undefined;
  const list = (words: string[]): string | null => redactWords(words).join() || null;
  return { field: 'options', from: list(from), to: list(to) };
}

async function whyItMayFail(
  wanted: Wanted,
  { source, mountState }: AutomountUnit,
  limits: CallOptions,
): Promise<string[]> {
  const { target } = wanted;
  const isDevice = source.startsWith('/dev/');
  if (isDevice && (await volumeOf(asTag(source), optionsOf(wanted), limits)) === 'absent')
    return [`${asTag(source)} is not attached, so the automount at ${target} has nothing to mount`];
  if (mountState !== 'failed') return [];
  return [`the last try of the automount at ${target} failed; see \`systemctl status ${target}\``];
}

/** `placeholder` is what `path` lies on. */
export async function lookAtIdlePoint(
  wanted: Wanted,
  placeholder: Mount,
  path: string,
  context: StateContext,
): Promise<Found> {
  const { limits } = context;
  const idle = { is: 'idle', placeholder, path } as const;
  const unit = await readAutomountUnit(placeholder, context);
  if (!unit) return { ...idle, mounts: 'unknown' };
  if (!unit.isDefined) return { ...idle, mounts: 'nothing' };
  // Until it has seen an unmount, systemd describes the mount that was there and not its unit.
  if (/^(active|reloading|deactivating)$/.test(unit.mountState))
    throw racedError(`systemd has a mount at ${path} that is not there`, { path });
  const { isOutdated } = unit;
  if (!(await namesDeclared(wanted, placeholder, unit, limits))) {
    const other = `${redactSource(unit.source)} (${unit.fstype})`;
    return { ...idle, mounts: 'other', other, isOutdated };
  }
  const change = compareOptions(wanted, unit);
  if (change) return { ...idle, mounts: 'other options', change } satisfies Idle;
  return { ...idle, mounts: 'declared', warnings: await whyItMayFail(wanted, unit, limits) };
}
