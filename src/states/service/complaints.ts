// What systemd has said of a unit's files. It tells only the journal of a setting that it ignores.
import { Deadline } from '../../base/limits.js';
import { serializeShared } from '../../base/serialize.js';
import type { StateContext } from '../../engine/state.js';
import { inspect } from '../../fs/entries.js';
import type { Bus } from '../../systemd/bus.js';
import { fromSystemd, lastMessages, syncJournal } from '../../systemd/journal-tail.js';
import { readKnownProperties } from '../../systemd/properties.js';
import { changedAt } from './outdated.js';
import { belowUnitDirectory, writtenUnitFiles } from './unit-paths.js';

// Each complaint is repeated whenever the unit is loaded.
const MAX_LINES = 200;

/** The others are of settings that work, but are deprecated or unsafe. */
export function isIgnoredSetting(complaint: string): boolean {
  return /ignor|^(unknown|invalid|failed)/i.test(complaint.replace(/^.*?:\d+: /, ''));
}

/** Waits until the journal has all that systemd has said so far. */
export async function awaitComplaints(bus: Bus, context: StateContext): Promise<void> {
  const key = context.shared(`${bus.scope} journal`, () => ({}));
  const sync = (): Promise<boolean> =>
    syncJournal(
      bus,
      'Checking what systemd made of changed unit files.',
      Deadline.from(context.limits),
    );
  if (await serializeShared(key, sync)) return;
  context.warn("the journal can't be read, so a setting that systemd ignores would go unnoticed");
}

/** Those since the file last changed, each once. */
export async function complaintsAbout(
  bus: Bus,
  path: string,
  deadline: Deadline,
): Promise<string[]> {
  const entry = await inspect(path, deadline);
  if (entry.type === 'absent') return [];
  const matches = [`CONFIG_FILE=${path}`, `CONFIG_FILE=${entry.path}`, fromSystemd(bus)];
  const query = { matches, sinceUsec: Math.floor(changedAt(entry)), maxLines: MAX_LINES };
  return [...new Set(await lastMessages(bus, query, deadline))];
}

/** After a state has acted on a unit whose files are new to systemd. */
export async function warnOfComplaints(
  bus: Bus,
  unit: string,
  context: StateContext,
): Promise<void> {
  const { all } = writtenUnitFiles(bus.scope, context);
  const hasReloaded = context.done.some(({ changes }) => changes?.[0]?.field === 'daemonReloaded');
  if (!hasReloaded && all.size === 0) return;
  const deadline = Deadline.from(context.limits);
  const loaded = await readKnownProperties(bus, unit, ['FragmentPath', 'DropInPaths'], deadline);
  const paths = [loaded.FragmentPath, loaded.DropInPaths].flat().filter(Boolean) as string[];
  const written = new Set(Array.from(all, (path) => belowUnitDirectory(path, bus.scope)));
  if (!hasReloaded && !paths.some((path) => written.has(belowUnitDirectory(path, bus.scope))))
    return;
  await awaitComplaints(bus, context);
  const found = await Promise.all(
    paths.map((path) => complaintsAbout(bus, path, deadline).catch(() => [])),
  );
  for (const complaint of found.flat()) context.warn(complaint);
}
