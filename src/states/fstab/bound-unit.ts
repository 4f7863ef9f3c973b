// Up to version 248 systemd binds the unit of an fstab line to its disk. While that disk is absent,
// it unmounts whatever is mounted there.

import { messageOf } from '../../base/errors.js';
import { type CallOptions, Deadline } from '../../base/limits.js';
import { cleanPath } from '../../base/paths.js';
import type { StateContext, Step } from '../../engine/state.js';
import { inspect } from '../../fs/entries.js';
import { readRunFile } from '../../fs/text-files.js';
import { editFstab } from '../../fstab/file.js';
import { formatFstabEntry } from '../../fstab/parse.js';
import type { FstabText } from '../../fstab/text.js';
import { mountUnitOf } from '../../systemd/unit-name.js';
import { isBootedWithSystemd } from '../shutdown.js';
import { actOnFstab, type FstabStep, type PersistLook } from './persist.js';
import { reloadSystemd, withManager } from './reload.js';

/** A mount that takes the line's edit along, since that may have to come first. */
interface WithLine extends Step {
  line?: { step: FstabStep; edit: NonNullable<PersistLook['edit']> };
}

const doneFirst = new WeakSet<FstabStep>();

/** `steps` end with the edit of fstab that was planned from `look`, if there is one. */
export function tieMountToLine<S extends Step>(steps: S[], { edit }: PersistLook): S[] {
  const step = steps.find(({ action }) => action === 'fstab');
  if (!step || !edit) return steps;
  return steps.map((one) => (one.action === 'mount' ? { ...one, line: { step, edit } } : one));
}

/** The absent device that systemd has bound `target` to, if any. */
async function absentDeviceOf(target: string, limits: CallOptions): Promise<string | undefined> {
  // This spares nearly every mount the call to systemd.
  if (!isBootedWithSystemd(limits)) return undefined;
  const unit = mountUnitOf(target);
  const generated = (await readRunFile(`/run/systemd/generator/${unit}`, limits)) ?? '';
  const device = /^What=(\/dev\/.*)$/m.exec(generated)?.[1]?.replaceAll('%%', '%');
  if (!device || (await inspect(cleanPath(device), limits)).type !== 'absent') return undefined;
  // A systemd that does not answer is no reason to leave a mount missing.
  const found = await withManager(limits, (manager) =>
    manager.properties(unit, ['BindsTo'], limits),
  ).catch(() => undefined);
  const bound = (found?.BindsTo ?? []) as string[];
  return bound.some((name) => name.endsWith('.device')) ? device : undefined;
}

function undoEdit({ step, edit }: NonNullable<WithLine['line']>, text: FstabText): void {
  const written = formatFstabEntry(edit.fields);
  const ours = text.at(step.targets).find((entry) => formatFstabEntry(entry) === written);
  if (ours && edit.old) text.update(ours, edit.old);
  else if (ours) text.remove(ours);
}

/** Where systemd would undo `mount`, the line is written and systemd reloaded first. */
export async function mountOnceUnbound(
  { path, line }: WithLine & { path: string },
  context: StateContext,
  mount: () => Promise<void>,
): Promise<void> {
  const { limits } = context;
  if (!(await absentDeviceOf(path, limits))) return mount();
  const early = line?.step.path === '/etc/fstab' ? line : undefined;
  if (early) await actOnFstab(early.step, context);
  try {
    await reloadSystemd(limits);
    const device = await absentDeviceOf(path, limits);
    if (device) {
      context.warn(
        `systemd may unmount ${path}, since /etc/fstab binds it to ${device}, which is absent; change that line, or set persist`,
      );
    }
    await mount();
    if (early) doneFirst.add(early.step);
  } catch (error) {
    // No mount has shown that the new line works.
    if (early) {
      await editFstab(
        early.step.path,
        (text) => undoEdit(early, text),
        new Deadline({}, limits),
      ).catch((failure: unknown) =>
        context.warn(`the new line for ${path} stays: ${messageOf(failure)}`),
      );
    }
    throw error;
  }
}

/** Makes the edit, unless the mount before it has. */
export async function editUnlessDone(step: FstabStep, context: StateContext): Promise<void> {
  if (!doneFirst.has(step)) await actOnFstab(step, context);
}
