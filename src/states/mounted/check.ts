// What can be known of a new mount without making it.

import { HostStateError, predictedError } from '../../base/errors.js';
import { type CallOptions, Deadline } from '../../base/limits.js';
import { isWithin, parentOf } from '../../base/paths.js';
import { readSignature } from '../../block/volumes.js';
import type { StateContext } from '../../engine/state.js';
import { inspectSource, ownFdOf } from '../../fs/entries.js';
import { findMissing } from '../../mount/can-mount.js';
import { findRefusedOption } from '../../mount/diagnose.js';
import { cannotMountError, describeMismatch } from '../../mount/missing.js';
import { mounterFor } from '../../mount/mount.js';
import { redactSource } from '../../mount/secrets.js';
import { prepare } from '../../mount/source.js';
import { isFuse } from '../../mount/types/fuse/rules.js';
import { filesystemFor, typeToMount } from '../../mount/types/index.js';
import { adviceFor } from '../../mount/types/traits.js';
import { expectedSourceMountId } from '../expected-mount.js';
import { hiddenOnWay } from '../link-loop.js';
import { createsTarget, optionsOf, sourceOf, type Wanted } from './wanted.js';

/** Rejects if the source is missing or of another type, or the kernel refuses an option. */
export async function checkSource(wanted: Wanted, context: StateContext): Promise<void> {
  const { target, helpers } = wanted;
  const { limits, warn } = context;
  const source = sourceOf(wanted);
  const fstype = typeToMount(wanted.fstype, source);
  const options = optionsOf(wanted);
  if (options.bind) {
    if ((await inspectSource(source, limits)).type !== 'absent') return;
    throw predictedError(
      'ENOENT',
      'mount',
      source,
      `can't bind ${source} on ${target}: it does not exist`,
    );
  }
  const request = { source, target, fstype, options, helpers, warn };
  const mounter = await mounterFor(request, limits);
  if (mounter) return mounter.check(request, Deadline.from(limits));

  const { types, volume, data } = await prepare({ source, fstype, options }, limits);
  const [type] = types;
  if (type === undefined || types.length > 1) return;
  const signature = volume && (await readSignature(volume, limits).catch(() => undefined));
  const held = signature?.TYPE;
  const isOtherType = held && (filesystemFor(held) !== filesystemFor(type) || adviceFor(held));
  const cause = isOtherType
    ? `it ${describeMismatch(held, type)}`
    : await findRefusedOption(type, data, limits);
  if (cause)
    throw predictedError(
      'EINVAL',
      'mount',
      target,
      `can't mount ${redactSource(source)} on ${target}: ${cause}`,
    );
}

/** The paths, other than its target, that a mount is made from. */
export function pathsUsedBy({ source, fstype, options }: Wanted): string[] {
  const named = options && filesystemFor(fstype).pathsIn?.(options.data);
  if (!named && source?.[0] !== '/') return [];
  return [source ?? '', ...(named ?? [])].filter(
    (path) => path.startsWith('/') && !path.startsWith('//') && ownFdOf(path) === undefined,
  );
}

/** Rejects as raced if a mount that those lie on has gone. Gives the one to hold its source to. */
export async function holdSources(
  wanted: Wanted,
  context: StateContext,
): Promise<number | undefined> {
  let sourceMountId: number | undefined;
  for (const path of pathsUsedBy(wanted)) {
    const mountId = await expectedSourceMountId(path, context);
    if (path === wanted.source) sourceMountId = mountId;
  }
  return sourceMountId;
}

/** Rejects with all that the host lacks for this mount, unless the run has `preflight: false`. */
async function preflight(wanted: Wanted, context: StateContext): Promise<void> {
  if (!context.preflight) return;
  const { target, source, helpers } = wanted;
  const fstype = typeToMount(wanted.fstype, sourceOf(wanted));
  const intent = { fstype, source, target, helpers, options: optionsOf(wanted) };
  const missing = await findMissing(intent, context.limits);
  if (missing.length > 0) throw cannotMountError(target, missing);
}

/** Rejects if the target would no longer lead to `point` once that is mounted on. */
export async function refuseHidingOwnWay(
  wanted: Wanted,
  point: string,
  limits: CallOptions,
): Promise<void> {
  const hidden = await hiddenOnWay(wanted.target, point, limits);
  if (hidden === undefined) return;
  // A bind of a directory onto itself shows the same entries.
  const source = optionsOf(wanted).bind && (await inspectSource(sourceOf(wanted), limits));
  if (source && source.path === point) return;
  const message = `can't mount on ${wanted.target}: that leads to ${point} through ${hidden}, which the mount would hide`;
  throw new HostStateError('ERR_INVALID_STATE', message, { path: point, field: 'target' });
}

/** Runs before a new mount is planned, so before anything is created for it. */
export async function checkNewMount(wanted: Wanted, context: StateContext): Promise<void> {
  const { forecast } = context;
  await preflight(wanted, context);
  // A real run finds these out by mounting, but creates nothing for a helper that it may not run.
  const isYetToCome = (path: string): boolean =>
    forecast.supplies(path) ||
    forecast.covers(path) ||
    (createsTarget(wanted) && isWithin(parentOf(wanted.target), path));
  const isForbidden = isFuse(wanted.fstype) && !wanted.helpers;
  if (isForbidden || (context.dryRun && !pathsUsedBy(wanted).some(isYetToCome)))
    await checkSource(wanted, context);
}
