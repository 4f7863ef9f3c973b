// Newer versions of systemd say NeedDaemonReload of every unit once any has been enabled, disabled
// or masked without a reload. This tells that from a change of the unit's own files.

import { ignoring } from '../../base/errors.js';
import type { Deadline } from '../../base/limits.js';
import { nameOf } from '../../base/paths.js';
import { type Entry, inspect } from '../../fs/entries.js';
import type { Bus } from '../../systemd/bus.js';
import { getCalls, isFault, MANAGER, MANAGER_PATH } from '../../systemd/calls.js';
import { isInMemory, readKnownProperties } from '../../systemd/properties.js';
import { NO_UNIT } from '../../systemd/snapshots.js';
import { templateOf, typeOf } from '../../systemd/unit-name.js';
import type { Connection } from './connection.js';
import { UNREADABLE, UnitDirectories } from './unit-directories.js';

/** Its ctime in microseconds, with which a version ends. A package's file keeps an old mtime. */
export function changedAt({ version }: Entry): number {
  const [seconds, nanoseconds] = version.slice(version.lastIndexOf(':') + 1).split('.');
  return Number(seconds) * 1e6 + Number(nanoseconds) / 1e3;
}

/** `a-b@c.service` has the drop-ins of itself, `a-b@.service`, `a-.service` and `service`. */
function dropInNames(unit: string): string[] {
  const type = typeOf(unit);
  const dashes = [...unit.replace(/@.*/, '').matchAll(/-/g)];
  const prefixes = dashes.map(({ index }) => `${unit.slice(0, index + 1)}.${type}`);
  return [unit, templateOf(unit), ...prefixes, type];
}

/** systemd does not notice a new file, as in /etc, that overrides the one which it has loaded. */
export async function isOverridden(bus: Bus, unit: string, deadline: Deadline): Promise<boolean> {
  const [{ FragmentPath: loaded }, file] = await Promise.all([
    readKnownProperties(bus, unit, ['FragmentPath'], deadline),
    UnitDirectories.open(bus, deadline)
      .then((directories) => directories.fileOf(unit))
      .catch(ignoring(...UNREADABLE)),
  ]);
  if (!file || !loaded || loaded === file.listed || loaded === file.real) return false;
  const found = await inspect(loaded as string, deadline).catch(ignoring(...UNREADABLE));
  return found?.path !== file.real;
}

/** For a unit of which systemd says NeedDaemonReload. */
export async function hasOwnFilesChanged(
  { bus, snapshots }: Connection,
  unit: string,
  deadline: Deadline,
): Promise<boolean> {
  // It may begin or cease to say that of all at any moment, so it is asked before and after.
  const [before, own, after] = await Promise.all(
    [NO_UNIT, unit, NO_UNIT].map(
      async (name) => (await snapshots.look(name, true, deadline)).outdated,
    ),
  );
  if (!own) return false;
  if (!before && !after) return true;
  if (!(await isInMemory(bus, unit, deadline))) return false;

  const wanted = ['FragmentPath', 'SourcePath', 'DropInPaths', 'InactiveExitTimestamp'];
  const lastReload = getCalls(MANAGER_PATH, MANAGER, ['UnitsLoadTimestamp']);
  const [loaded, [reply], directories] = await Promise.all([
    readKnownProperties(bus, unit, wanted, deadline),
    bus.send(lastReload, 'asking systemd for its last reload', deadline),
    UnitDirectories.open(bus, deadline),
  ]);
  const dropIns = loaded.DropInPaths as string[];
  const known = new Set(dropIns.map(nameOf));
  const present = await directories.dropInsOf(dropInNames(unit));
  if (present.some((path) => !known.has(nameOf(path)))) return true;

  // systemd does not say when it read a unit, but that was at its last reload or before the start.
  const reloadedAt = isFault(reply) ? 0 : Number(reply?.[0]);
  const readBy = Math.max(reloadedAt, Number(loaded.InactiveExitTimestamp));
  const paths = [loaded.FragmentPath, loaded.SourcePath, ...dropIns].filter(Boolean) as string[];
  const entries = await Promise.all(
    paths.map((path) => inspect(path, deadline).catch(() => undefined)),
  );
  return entries.some(
    (entry) =>
      !entry || entry.type === 'absent' || (entry.type === 'file' && changedAt(entry) > readBy),
  );
}
