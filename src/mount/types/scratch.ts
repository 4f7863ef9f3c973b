// Asks the kernel what words mean, with a scratch mount of a filesystem that has no device.

import type { CallOptions } from '../../base/limits.js';
import { attemptCall } from '../../binding/call.js';
import * as native from '../../binding/mount.js';
import { type MountEntry, parseMountinfo } from '../../host/mountinfo.js';
import type { Difference, Filesystem } from './filesystem.js';
import { settingOf, shownData } from './rules.js';

export interface Answer {
  differences: Difference[];
  /** What a remount was seen to need. */
  remountData: string[];
}

/** `dropped` are the options that must go. Undefined if the kernel can't be asked, or refuses `data`. */
export async function compareWithScratch(
  filesystem: Filesystem,
  entry: MountEntry,
  data: readonly string[],
  dropped: readonly Difference[],
  limits: CallOptions,
): Promise<Answer | undefined> {
  const { fstype } = entry;
  const { rules, canonical } = filesystem;
  const nameOf = (word: string): string => settingOf(canonical(word));
  const open = (words: readonly string[]): string[] =>
    words.filter(
      (word) =>
        word !== 'seclabel' &&
        !rules?.ignored?.test(nameOf(word)) &&
        !rules?.exact?.test(nameOf(word)),
    );
  const show = async (words: string[], remount?: string[]): Promise<string[] | undefined> => {
    const needed = filesystem.scratchWords?.(entry) ?? [];
    const args = {
      fstype,
      workspaceType: 'tmpfs',
      needsData: needed.length > 0,
      data: [...needed, ...words].join(),
      remountData: remount?.join(),
    };
    const placement = { what: `trying options for ${entry.target}`, lane: 'scratch mounts' };
    const outcome = await attemptCall(native.showScratchMount, args, placement, limits);
    const [scratch] = outcome.failure ? [] : parseMountinfo(outcome.value);
    return scratch && open(shownData(scratch));
  };
  const without = (words: string[], others: string[]): string[] =>
    words.filter((word) => !others.includes(word));
  const areSame = (a: string[], b: string[]): boolean =>
    a.length === b.length && without(a, b).length === 0;

  const [declared, live] = [open(data), open(shownData(entry))];
  const alone = await show(declared);
  if (!alone) return undefined;
  if (areSame(alone, live)) return { differences: [], remountData: [] };

  // What the mount has beyond its declaration stays.
  const going = new Set([...declared, ...dropped.flatMap(({ from }) => from ?? [])].map(nameOf));
  const kept = live.filter((word) => !going.has(nameOf(word)));
  const wanted = (kept.length > 0 && (await show([...kept, ...declared]))) || [
    ...new Set([...kept, ...alone]),
  ];
  if (areSame(wanted, live)) return { differences: [], remountData: [] };

  const resets = open(dropped.flatMap(({ remountWith }) => remountWith ?? []));
  const remountData = [...resets, ...kept, ...declared];
  const remounted = (await show(live, remountData)) ?? live;
  const named = (words: string[], name: string): string | undefined =>
    words.findLast((word) => nameOf(word) === name);
  const changing = new Set([...without(live, wanted), ...without(wanted, live)].map(nameOf));
  const differences = [...changing].map((name): Difference => {
    const to = named(declared, name) ?? named(wanted, name);
    const isHonoured = named(remounted, name) === named(wanted, name);
    return { from: named(live, name), to, remountWith: isHonoured ? (to ?? '') : undefined };
  });
  return { differences, remountData };
}
