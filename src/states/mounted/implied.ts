// The options that `removable` and `owner` stand for.

import { ignoring } from '../../base/errors.js';
import { Deadline } from '../../base/limits.js';
import { type Attached, findAttached } from '../../block/attached.js';
import { findVolume, readSignature, type Volume } from '../../block/volumes.js';
import type { StateContext } from '../../engine/state.js';
import { accountId } from '../../host/accounts.js';
import { lookUpPoint } from '../../host/at-path.js';
import { hasLostDevice } from '../../host/lost-device.js';
import type { Mount } from '../../host/table.js';
import { mountFlagsOf, superFlagsOf, wordsOfFlags } from '../../mount/flags.js';
import { isMountOf } from '../../mount/identity.js';
import { parseWords } from '../../mount/options.js';
import { isFuse } from '../../mount/types/fuse/rules.js';
import { isDiskType } from '../../mount/types/lines.js';
import { storesNoOwners } from '../../mount/types/traits.js';
import { isOnDevice, optionsOf, sourceOf, type Wanted, withSafeFlags } from './wanted.js';

async function typeOf(
  wanted: Wanted,
  live: Mount | undefined,
  context: StateContext,
): Promise<string | undefined> {
  if (!/^auto$|,/.test(wanted.fstype)) return wanted.fstype;
  if (live && !isFuse(live.fstype)) return live.fstype;
  const limits = Deadline.from(context.limits);
  const finding = isOnDevice(wanted)
    ? findAttached(sourceOf(wanted), wanted.removable, limits)
    : findVolume(sourceOf(wanted), optionsOf(wanted), limits);
  const volume: (Volume & Partial<Attached>) | 'absent' | undefined = await finding.catch(
    ignoring('ENOENT'),
  );
  if (typeof volume !== 'object') return undefined;
  return (
    volume.fstype ?? (await readSignature(volume, limits).catch(ignoring('ENOENT', 'ENXIO')))?.TYPE
  );
}

/** `wanted`, with `uid=` and `gid=` if its filesystem takes its owner from those. */
export async function withOwner(wanted: Wanted, context: StateContext): Promise<Wanted> {
  const { limits, since } = context;
  const { user, group } = wanted.owner ?? {};
  const { mount } = await lookUpPoint(wanted.target, limits, ['ENOENT'], since);
  const options = optionsOf(wanted);
  const isLive = mount && !hasLostDevice(mount, since);
  const live =
    isLive && (await isMountOf(mount, { ...wanted, options }, limits)) ? mount : undefined;
  if (!storesNoOwners(await typeOf(wanted, live, context))) return wanted;
  // The other options of a live mount stay unmanaged if none are declared.
  const words =
    live && !wanted.options
      ? wordsOfFlags(mountFlagsOf(live) | superFlagsOf(live))
      : [...withSafeFlags(wanted).words];
  if (user !== undefined) words.push(`uid=${await accountId('user', user, limits)}`);
  if (group !== undefined) words.push(`gid=${await accountId('group', group, limits)}`);
  return { ...wanted, options: parseWords(words) };
}

/** What a new mount is made from: the device that was found, so that no disk is searched again. */
export function forNewMount(wanted: Wanted, device: Attached | undefined): Wanted {
  const safe = wanted.removable ? { ...wanted, options: withSafeFlags(wanted) } : wanted;
  // A helper's mount is known by what it was given.
  if (!device || wanted.helpers) return safe;
  const { path, fstype = '' } = device;
  const isDetected = wanted.fstype === 'auto' && isDiskType(fstype);
  return { ...safe, source: path, fstype: isDetected ? fstype : wanted.fstype };
}
