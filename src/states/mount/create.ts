// Making the declared mount, with its mount point.
import type { StateContext } from '../../engine/state.js';
import { hasCode, ignoring } from '../../errors.js';
import { inspect, makeDirectories, makeFile, removeEntry } from '../../fs/entries.js';
import { Deadline } from '../../limits.js';
import { kernelData } from '../../mount/kernel-data.js';
import { makeMount } from '../../mount/mount.js';
import { parentOf } from '../../paths.js';
import { recordMount } from './history.js';
import { optionsOf, sourceOf, type Wanted } from './wanted.js';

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
    fstype,
    options,
    helpers,
    warn: context.warn,
  };
  await makeMount(request, limits);
  if (!options.bind && fstype !== 'tmpfs')
    await recordMount(path, await kernelData(options.data, limits), context, request);
}

/** The same, after making the mount point. What was made goes again if the mount fails. */
export async function createAndMount(
  wanted: Wanted,
  path: string,
  mountId: number | undefined,
  context: StateContext,
): Promise<void> {
  const { limits } = context;
  const source = optionsOf(wanted).bind && (await inspect(sourceOf(wanted), limits));
  const needsFile = source && source.type !== 'directory' && source.type !== 'absent';
  const directories = await makeDirectories(needsFile ? parentOf(path) : path, { mountId }, limits);
  let madeFile: boolean | undefined;
  try {
    if (needsFile)
      madeFile = await makeFile(path, { mountId }, limits).then(() => true, ignoring('EEXIST'));
    await mountAsWanted(wanted, path, mountId, context);
  } catch (error) {
    // A mount that was given up on may still land there.
    if (hasCode(error, 'ERR_TIMEOUT', 'ERR_ABORTED')) throw error;
    if (madeFile) await removeEntry(path, 'file', limits).catch(() => {});
    for (const made of directories.reverse())
      await removeEntry(made, 'directory', limits).catch(() => {});
    throw error;
  }
}
