// Carries out one step of the plan.

import type { StateContext } from '../../engine/state.js';
import { setAttributes } from '../../fs/entries.js';
import { mountsOf } from '../../host/host.js';
import type { Mount } from '../../host/table.js';
import { reconfigure } from '../../mount/remount.js';
import { setMountFlags, setPropagation } from '../../mount/syscalls.js';
import { filesystemFor } from '../../mount/types/index.js';
import { mountOnceUnbound } from '../fstab/bound-unit.js';
import { actOnFstab } from '../fstab/persist.js';
import { mountNew } from './create.js';
import { detach, removeOwnPoint } from './disk.js';
import { grow } from './grow.js';
import { markNetdev } from './netdev.js';
import type { MountedStep } from './plan.js';
import { recordRemount } from './record.js';
import { replaceMount } from './replace.js';
import type { Wanted } from './wanted.js';
import { warnOfWritableCopies } from './warnings.js';

function allShown(entry: Mount): string {
  const more = filesystemFor(entry.fstype).rules?.allOptions?.(entry);
  return [entry.options, entry.superOptions, more].join(' ');
}

async function remount(
  wanted: Wanted,
  step: MountedStep & { action: 'superblock' },
  context: StateContext,
): Promise<void> {
  const { entry } = step;
  const before = step.isQuestion ? allShown(entry) : undefined;
  await reconfigure(entry, step, context.limits);
  if (!wanted.options) return;
  const after = await mountsOf(context.limits).one(entry.target);
  if (after?.key !== entry.key) return;
  await recordRemount(after, step.allData, context);
  step.changedNothing = before === allShown(after);
}

export async function act(
  declared: Wanted,
  step: MountedStep,
  context: StateContext,
): Promise<void> {
  const wanted = step.declared ?? declared;
  const { limits } = context;
  switch (step.action) {
    case 'mount':
      return step.unbinds
        ? mountOnceUnbound(step, context, () => mountNew(wanted, step, context))
        : mountNew(wanted, step, context);
    case 'replace':
      return replaceMount(wanted, step, context);
    case 'detach':
      return detach(wanted, step.entry, context);
    case 'remove':
      step.changedNothing = !(await removeOwnPoint(step.point, context));
      return;
    case 'flags':
      await setMountFlags(step.entry, step.flags, limits);
      return warnOfWritableCopies(step.entry, step.flags, context);
    case 'superblock':
      return remount(wanted, step, context);
    case 'propagation':
      return setPropagation(step.entry, step.to, limits);
    case 'root':
      return setAttributes(step.root, step.attributes, limits);
    case 'netdev':
      return markNetdev(step.entry, limits);
    case 'grow':
      return grow(wanted, step, limits);
    case 'fstab':
      return actOnFstab(step, context);
  }
}
