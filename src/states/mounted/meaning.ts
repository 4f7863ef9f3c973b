// How the options of a live filesystem differ from the declared ones, and what a remount would take.

import type { StateContext } from '../../engine/state.js';
import { hostOf, mountsOf } from '../../host/host.js';
import type { Mount } from '../../host/table.js';
import { kernelData } from '../../mount/kernel-data.js';
import { type MountOptions, parseWords } from '../../mount/options.js';
import { wordsToMend } from '../../mount/remount.js';
import { redactWords } from '../../mount/secrets.js';
import type { Difference } from '../../mount/types/filesystem.js';
import { filesystemFor } from '../../mount/types/index.js';
import { settingOf, shownData } from '../../mount/types/rules.js';
import type { Answer } from '../../mount/types/scratch.js';
import { movedLayers } from '../layers.js';
import { readRecord, writeRecord } from '../run-records.js';
import type { Present } from './found.js';
import { type HelperArguments, keepsHistory, recall } from './record.js';
import { optionsOf, type Wanted } from './wanted.js';

const KIND = 'meanings';
const REMEMBERED = 256;
const answers = (): Map<string, Promise<Answer | undefined>> => new Map();

async function askOnce(
  key: string,
  { entry, data }: Present,
  dropped: Difference[],
  context: StateContext,
): Promise<Answer | undefined> {
  if (await readRecord(KIND, key, context)) return { differences: [], remountData: [] };
  const { compareWithScratch } = await import('../../mount/types/scratch.js');
  const filesystem = filesystemFor(entry.fstype);
  const answer = await compareWithScratch(filesystem, entry, data, dropped, context.limits);
  // Without the record, the next process asks again.
  if (answer?.differences.length === 0 && !context.dryRun)
    await writeRecord(KIND, key, true, context).catch(() => {});
  return answer;
}

/** The answer depends on the words alone, so mounts that are alike share one. */
async function ask(
  present: Present,
  dropped: Difference[],
  context: StateContext,
): Promise<Answer | undefined> {
  const { entry, data } = present;
  const question = [
    entry.fstype,
    process.getBuiltinModule('node:os').release(),
    data,
    shownData(entry),
    dropped.map(({ from }) => from),
  ];
  const key = question.join(' ');
  const known = hostOf(context.limits).slot(answers);
  const slot = `${context.since} ${context.dryRun} ${key}`;
  // Another state's timeout is not ours.
  const shared = await known.get(slot)?.catch(() => undefined);
  if (shared) return shared;
  if (known.size >= REMEMBERED) known.clear();
  const asking = askOnce(key, present, dropped, context);
  known.set(slot, asking);
  return asking;
}

/** By declared words: what a mount that had no difference showed, and in which pass. */
const matches = new WeakMap<readonly string[], { entry: Mount; since: number }>();

/** Where the kernel shows every option, the words alone decide, and most mounts have the same few. */
export function isKnownMatch(
  { fstype, superOptions }: Mount,
  data: readonly string[],
  since: number,
): boolean {
  const match = matches.get(data);
  if (match?.since !== since || match.entry.fstype !== fstype) return false;
  const known = match.entry.superOptions;
  return (
    known.length === superOptions.length && known.every((word, at) => word === superOptions[at])
  );
}

/** Fills in `data`, `implicit`, `history`, `differences`, `unseen` and `remountData`. */
export async function compareOptions(
  present: Present,
  wanted: Wanted,
  context: StateContext,
): Promise<void> {
  const { source, onDrift } = wanted;
  const { entry } = present;
  const { table } = mountsOf(context.limits);
  const data = await kernelData(optionsOf(wanted).data, context.limits);
  present.data = data;
  const filesystem = filesystemFor(entry.fstype);
  let implicit: string[] | undefined;
  if (keepsHistory(entry)) {
    implicit = await filesystem.implicitWords?.(source ?? entry.source, entry, context.limits);
    present.implicit = implicit && parseWords(implicit);
    present.history = await recall('history', entry, context);
  }
  const found = filesystem.compare(data, entry, present.history, implicit, table);
  const moved = filesystem.findsPathsByName ? await movedLayers(entry, context) : [];
  if (moved.length > 0) {
    present.differences = moved;
    return;
  }
  if (found.length === 0) {
    if (!keepsHistory(entry)) matches.set(data, { entry, since: context.since });
    return;
  }

  const mayAsk = filesystem.scratchWords && found.some(({ certainty }) => certainty);
  const dropped = found.filter(({ to }) => to === undefined);
  const answer = mayAsk ? await ask(present, dropped, context) : undefined;
  if (answer) {
    const isExact = ({ from, to }: Difference): boolean =>
      !!filesystem.rules?.exact?.test(settingOf(filesystem.canonical(to ?? from ?? '')));
    const exact = found.filter(isExact);
    present.differences = [...exact, ...answer.differences];
    const cures = exact.flatMap(({ remountWith }) => remountWith ?? []);
    present.remountData = [...answer.remountData, ...cures];
    return;
  }
  const mayTry = onDrift === 'mend' && !context.dryRun && table.onDevice(entry.device).length === 1;
  const isUnseen = ({ certainty, remountWith }: Difference): boolean =>
    certainty === 'unseen' && !(mayTry && remountWith);
  present.unseen = found.filter(isUnseen).flatMap(({ to }) => to ?? []);
  present.differences = found.filter((one) => !isUnseen(one));
  if (present.differences.length > 0)
    present.remountData = wordsToMend(entry, data, present.differences);
}

/** The same for a mount that a helper made. Only a new mount gives that other options. */
export function compareWithHelper(
  present: Present,
  options: MountOptions,
  given: HelperArguments | undefined,
): void {
  present.data = [];
  const declared = redactWords(options.data);
  const had = redactWords(given?.data ?? declared);
  const fixed = { from: undefined, to: undefined, remountWith: undefined, separates: true };
  present.differences = [
    ...had.filter((word) => !declared.includes(word)).map((from) => ({ ...fixed, from })),
    ...declared.filter((word) => !had.includes(word)).map((to) => ({ ...fixed, to })),
  ];
  present.implicit = parseWords(given?.added ?? ['nosuid', 'nodev']);
}
