// Up to version 248 systemd binds the unit of an fstab line to its disk. While that disk is absent,
// it unmounts whatever is mounted there.

import { messageOf } from '../../base/errors.js';
import { type CallOptions, Deadline } from '../../base/limits.js';
import { cleanPath } from '../../base/paths.js';
import type { StateContext } from '../../engine/state.js';
import { inspect } from '../../fs/entries.js';
import { readRunFile } from '../../fs/text-files.js';
import { formatFstabEntry } from '../../fstab/parse.js';
import type { FstabText } from '../../fstab/text.js';
import { mountUnitOf } from '../../systemd/unit-name.js';
import { editFstab } from '../guard/index.js';
import { isBootedWithSystemd } from '../shutdown.js';
import { actOnFstab, type FstabStep, type LineStep } from './persist.js';
import { reloadSystemd, withManager } from './reload.js';

/** The absent device that systemd has bound `target` to, if any. */
export async function absentDeviceOf(
  target: string,
  limits: CallOptions,
): Promise<string | undefined> {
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

function undoEdit({ targets, wanted, old: [old] }: LineStep, text: FstabText): void {
  const written = wanted && formatFstabEntry(wanted.fields);
  const ours = text.at(targets).find((entry) => formatFstabEntry(entry) === written);
  if (ours && old) text.update(ours, old);
  else if (ours) text.remove(ours);
}

async function undo(step: FstabStep, context: StateContext): Promise<void> {
  if ('credentials' in step) return context.record(...(step.changes ?? []));
  // This matters most once the state's own time has run out.
  const afresh = Object.create(context, { limits: { value: new Deadline({}, context.limits) } });
  await editFstab(step.path, (text) => undoEdit(step, text), afresh).catch((failure: unknown) => {
    context.record(...(step.changes ?? []));
    context.warn(`the new line for ${step.targets[0]} stays: ${messageOf(failure)}`);
  });
}

/** Makes the edits in `unbinds` and reloads systemd, which would otherwise undo `mount`. */
export async function mountOnceUnbound(
  { path, unbinds = [] }: { path: string; unbinds?: FstabStep[] },
  context: StateContext,
  mount: () => Promise<void>,
): Promise<void> {
  const { limits } = context;
  const done: FstabStep[] = [];
  try {
    for (const step of unbinds) {
      await actOnFstab(step, context);
      done.push(step);
    }
    await reloadSystemd(limits);
    const device = await absentDeviceOf(path, limits);
    if (device) {
      context.warn(
        `systemd may unmount ${path}, since /etc/fstab binds it to ${device}, which is absent; change that line, or set persist`,
      );
    }
    await mount();
  } catch (error) {
    // No mount has shown that the new line works.
    for (const step of done) await undo(step, context);
    throw error;
  }
}
