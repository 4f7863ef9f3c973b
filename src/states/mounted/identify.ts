// Whether a mount is the declared one, whatever its options are.

import { ignoring } from '../../base/errors.js';
import type { CallOptions } from '../../base/limits.js';
import { isWithin } from '../../base/paths.js';
import { keyOf, type StateContext } from '../../engine/state.js';
import { readFstab } from '../../fstab/file.js';
import type { Mount } from '../../host/table.js';
import {
  type BindOrigin,
  bindOrigin,
  comesFrom,
  hiddenOrigin,
  isMountOf,
} from '../../mount/identity.js';
import { redactSource, redactWords } from '../../mount/secrets.js';
import { hidesSource, isFuse } from '../../mount/types/fuse/rules.js';
import { filesystemFor, isOfType, isOnDisk } from '../../mount/types/index.js';
import { optionalHelper } from '../../mount/types/mounters.js';
import { isRemote } from '../../mount/types/traits.js';
import { type HelperArguments, recall } from './record.js';
import { optionsOf, type Wanted } from './wanted.js';

/** How the declared mount came to be. */
export interface Identity {
  origin?: BindOrigin | undefined;
  /**
   * Set if `mount.TYPE` made it. The kernel may then show another type, source and options, so it
   * is known by the record of what the helper was `given`, if we ran that.
   */
  helped?: { given?: HelperArguments; warning?: string };
}

const PLAIN: Identity = {};

/** `mount.TYPE`, for a type that hoststate would otherwise hand to the kernel. */
export function helperOf(wanted: Wanted, limits: CallOptions): Promise<string | undefined> {
  return optionalHelper(wanted.fstype, optionsOf(wanted), limits);
}

/** Whether mounting it would start a program. */
export async function runsHelper(wanted: Wanted, limits: CallOptions): Promise<boolean> {
  if (isFuse(wanted.fstype)) return !optionsOf(wanted).bind;
  return wanted.helpers && (await helperOf(wanted, limits)) !== undefined;
}

/** For a mount that someone else made, as at boot. Gives what can't be seen, if it may be the one. */
async function unseenArguments(
  wanted: Wanted,
  entry: Mount,
  context: StateContext,
): Promise<string[] | undefined> {
  const { source, fstype } = wanted;
  const { limits } = context;
  const options = optionsOf(wanted);
  // A disk with a driver of its own is of that type.
  if ((isOnDisk(entry) && !isFuse(entry.fstype)) || entry.root !== '/') return undefined;
  if (source !== undefined && (await comesFrom(entry, source, options, limits)))
    return redactWords(options.data);
  // With another source, only a share or a daemon can be the helper's work.
  if (!isRemote(entry.fstype) && !entry.source.includes(':')) return undefined;
  const fstab = await readFstab(wanted.fstab ?? context.fstab, context.since, limits).catch(
    ignoring('EACCES', 'ERR_BAD_FSTAB'),
  );
  const line = fstab?.at(entry.target).at(-1);
  const isItsLine = line?.fstype === fstype && (source === undefined || line.source === source);
  return isItsLine ? [redactSource(line.source), ...redactWords(options.data)] : undefined;
}

async function asHelped(
  wanted: Wanted,
  entry: Mount,
  context: StateContext,
): Promise<Identity | undefined> {
  const { source, fstype } = wanted;
  const helper = await helperOf(wanted, context.limits);
  if (!helper) return undefined;
  const given = await recall('helper', entry, context);
  if (given) {
    const isSame = given.fstype === fstype && (!source || given.source === redactSource(source));
    return isSame ? { helped: { given } } : undefined;
  }
  const unseen = await unseenArguments(wanted, entry, context);
  if (!unseen?.length) return unseen && { helped: {} };
  const warning = `${entry.target} shows ${redactSource(entry.source)} (${entry.fstype}), and whether ${helper} made that from ${unseen.join()} can't be seen`;
  return { helped: { warning } };
}

// A server may rename a share, as it does one behind a symlink, and a daemon may not name its source.
async function isDeclaredRemote(
  { source, fstype }: Wanted,
  entry: Mount,
  looksSo: boolean,
  context: StateContext,
): Promise<boolean> {
  const isOpen = looksSo ? hidesSource(entry) : isOfType(entry.fstype, fstype);
  if (!isOpen || source === undefined) return looksSo;
  const given = (await recall('history', entry, context))?.source;
  return given === undefined ? looksSo : given === redactSource(source);
}

/** Whether the list has `cover` mounted after `bind`, which then keeps what it hides in reach. */
function isDeclaredLater(cover: Mount, bind: Mount, context: StateContext): boolean {
  const own = context.statesOf(bind.target).find(({ id }) => id === context.id);
  const hasLayers = !!filesystemFor(cover.fstype).pathsIn;
  return context.statesWithin(cover.target).some(({ state, place }) => {
    if (place.role !== 'mount' || place.path !== cover.target) return false;
    const isMadeOfIt = hasLayers && place.uses?.some((path) => isWithin(path, bind.target));
    return isMadeOfIt || state.requires.some((ref) => keyOf(ref) === own?.key);
  });
}

async function identifyFurther(
  wanted: Wanted,
  entry: Mount,
  looksSo: boolean | Promise<boolean> | undefined,
  context: StateContext,
): Promise<Identity | undefined> {
  const { source, fstype, helpers } = wanted;
  const options = optionsOf(wanted);
  const fitsPattern = wanted.sourcePatterns?.some((pattern) => pattern.test(entry.source));
  if (options.bind) {
    const { limits, since } = context;
    const cameLater = (cover: Mount): boolean => isDeclaredLater(cover, entry, context);
    const origin =
      (await bindOrigin(entry, source as string, limits, since)) ??
      (await hiddenOrigin(entry, source as string, cameLater, limits));
    return origin || fitsPattern ? { origin } : undefined;
  }
  const helped = helpers && (await asHelped(wanted, entry, context));
  if (helped || fitsPattern) return helped || PLAIN;
  const isIt = await (looksSo ?? isMountOf(entry, { source, fstype, options }, context.limits));
  if (isRemote(entry.fstype) ? await isDeclaredRemote(wanted, entry, isIt, context) : isIt)
    return PLAIN;
  // To see that a helper's mount holds, none has to run.
  return helpers ? undefined : asHelped(wanted, entry, context);
}

/** Undefined if `entry` is another mount. It may be hidden. There is no promise where its names decide. */
export function identify(
  wanted: Wanted,
  entry: Mount,
  context: StateContext,
): Identity | Promise<Identity | undefined> {
  const { source, fstype } = wanted;
  const options = optionsOf(wanted);
  const isPlain =
    !options.bind && !wanted.helpers && !wanted.sourcePatterns && !isRemote(entry.fstype);
  const looksSo = isPlain
    ? isMountOf(entry, { source, fstype, options }, context.limits)
    : undefined;
  return looksSo === true ? PLAIN : identifyFurther(wanted, entry, looksSo, context);
}
