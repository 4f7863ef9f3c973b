// Making the declared mount, with its mount point.

import { hasCode, isRaced, racedError } from '../../base/errors.js';
import { Deadline } from '../../base/limits.js';
import type { StateContext } from '../../engine/state.js';
import { inspect, isEmptyDirectory } from '../../fs/entries.js';
import { mountsOf } from '../../host/host.js';
import type { Mount } from '../../host/table.js';
import { mountFlagsOf, superFlagsOf, wordsOfFlags } from '../../mount/flags.js';
import { bindOrigin, isInMemory, isMountOf } from '../../mount/identity.js';
import { kernelData } from '../../mount/kernel-data.js';
import { makeMount } from '../../mount/mount.js';
import { withMountPoint } from '../../mount/mount-point.js';
import { redactSource, redactWords } from '../../mount/secrets.js';
import { withDuplicateHint } from '../../mount/types/duplicates.js';
import { filesystemFor } from '../../mount/types/index.js';
import { unmount } from '../guard/index.js';
import { noteLayers } from '../layers.js';
import { holdSources } from './check.js';
import { onOwnPoint, refuseIfDiskWent } from './disk.js';
import { helperOf } from './identify.js';
import type { NewMountStep } from './plan.js';
import { keepsHistory, recordMount, remember } from './record.js';
import { isOnDevice, optionsOf, sourceOf, type Wanted } from './wanted.js';

// Within the second that a state gets after its timeout.
const AFTERMATH_MS = 300;

/** mount(2) does not say which mount it made, so one is ours to undo only if it looks like ours. */
async function undo(wanted: Wanted, made: Mount, context: StateContext): Promise<boolean> {
  const { limits } = context;
  const options = optionsOf(wanted);
  const looksOurs = options.bind
    ? await bindOrigin(made, sourceOf(wanted), limits)
    : (await isMountOf(made, { ...wanted, options }, limits)) &&
      (!isInMemory(made) || (await isEmptyDirectory(made.target, limits)));
  if (!looksOurs) return false;
  await unmount(made, { recursive: options.bind === 'rbind' }, context);
  return true;
}

// The kernel stacks a mount on one that came after our check, and finds an overlay's layers by name.
async function undoIfRaced(
  wanted: Wanted,
  made: Mount,
  mountId: number | undefined,
  context: StateContext,
): Promise<void> {
  const path = made.target;
  const below = mountsOf(context.limits).table.parentOf(made);
  const isStacked = below?.target === path && mountId !== undefined && below.key !== mountId;
  if (isStacked && (await undo(wanted, made, context))) {
    throw racedError(`another program mounted on ${path} at the same moment`, { path });
  }
  if (!filesystemFor(made.fstype).findsPathsByName || optionsOf(wanted).bind) return;
  await holdSources(wanted, context).catch(async (error: unknown) => {
    if (isRaced(error)) await undo(wanted, made, context);
    throw error;
  });
}

// Whatever the error says, it is no failure if the place is no longer as it was seen.
async function asRace(
  error: unknown,
  path: string,
  mountId: number | undefined,
  { limits }: StateContext,
): Promise<unknown> {
  if (!hasCode(error, 'EBUSY', 'ENOENT', 'EINVAL', 'ERR_HELPER_FAILED')) return error;
  const there = (await mountsOf(limits).all()).containing(path);
  const hasMoved = mountId !== undefined && there?.key !== mountId;
  const hasVanished = error.code === 'ENOENT' && (await inspect(path, limits)).type === 'absent';
  return hasMoved || hasVanished ? error.explain(error.message, { raced: true }) : error;
}

async function record(wanted: Wanted, made: Mount, context: StateContext): Promise<void> {
  const { limits } = context;
  const source = sourceOf(wanted);
  const { bind, data, flags } = optionsOf(wanted);
  if (bind) {
    // The root's filesystem never goes. And someone may have mounted over the bind already.
    const isOfRoot = made.device === mountsOf(limits).table.containing('/')?.device;
    if (!isOfRoot && (await bindOrigin(made, source, limits)))
      await remember(made, { bindSource: source }, context);
  } else if (wanted.helpers && (await helperOf(wanted, limits))) {
    const added = wordsOfFlags((mountFlagsOf(made) | superFlagsOf(made)) & ~flags);
    const given = { source: redactSource(source), fstype: wanted.fstype, data: redactWords(data) };
    await remember(made, { helper: { ...given, added } }, context);
  } else if (keepsHistory(made)) {
    await recordMount(made, source, await kernelData(data, limits), context);
    await noteLayers(made, context);
  }
}

/** Mounts at `path`, provided that it still lies on the mount `mountId`. */
export async function mountAsWanted(
  wanted: Wanted,
  path: string,
  mountId: number | undefined,
  context: StateContext,
): Promise<void> {
  const { fstype, helpers } = wanted;
  const options = optionsOf(wanted);
  const limits = Deadline.from(context.limits);
  const request = {
    source: sourceOf(wanted),
    target: path,
    mountId,
    sourceMountId: await holdSources(wanted, context),
    fstype,
    options,
    helpers,
    warn: context.warn,
  };
  try {
    await makeMount(request, limits);
  } catch (error) {
    await refuseIfDiskWent(wanted, error, context);
    // A source that is missing may have gone with its mount.
    if (hasCode(error, 'ENOENT')) await holdSources(wanted, context);
    throw await asRace(
      isOnDevice(wanted) ? withDuplicateHint(error) : error,
      path,
      mountId,
      context,
    );
  }
  const made = await mountsOf(limits).one(path);
  if (made?.target !== path) return;
  await undoIfRaced(wanted, made, mountId, context);
  await record(wanted, made, context);
}

/** Records what a step that has failed could not take back. */
async function recordRemains(
  { path, mountId, create }: NewMountStep,
  context: StateContext,
): Promise<void> {
  const limits = new Deadline({ timeoutMs: AFTERMATH_MS }, context.limits);
  const there = await mountsOf(limits).one(path);
  const isMounted = there?.target === path && there.key !== mountId;
  if (create && (isMounted || (await inspect(create, limits)).type !== 'absent'))
    context.record({ field: 'created', from: null, to: create });
  if (isMounted) context.record({ field: 'mounted', from: false, to: true });
}

/** Makes the mount, and first its mount point if the step says so. That goes again if the mount fails. */
export async function mountNew(
  wanted: Wanted,
  step: NewMountStep,
  context: StateContext,
): Promise<void> {
  const { path, mountId, create } = step;
  const make = (): Promise<void> => mountAsWanted(wanted, path, mountId, context);
  const mount = create && wanted.removable ? () => onOwnPoint(path, make, context) : make;
  const request = { source: sourceOf(wanted), target: path, mountId, options: optionsOf(wanted) };
  try {
    await (create ? withMountPoint(request, mount, context.limits) : mount());
  } catch (error) {
    if (!isRaced(error)) await recordRemains(step, context).catch(() => {});
    throw error;
  }
}
