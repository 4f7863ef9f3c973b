// Enabling and masking, which are symlinks that systemd makes, and having it read its files again.

import { type Deadline, within } from '../base/limits.js';
import { pendingWork, serialize } from '../base/serialize.js';
import type { Bus } from './bus.js';
import { type Argument, isFault, kindOf, managerCall } from './calls.js';
import { valuesOf } from './errors.js';

/** A symlink that systemd made or removed. */
export interface UnitFileChange {
  type: 'symlink' | 'unlink';
  path: string;
  /** What a new link points to. */
  target?: string;
}

const VERBS = {
  enable: ['EnableUnitFiles', 'enabling'],
  disable: ['DisableUnitFiles', 'disabling'],
  mask: ['MaskUnitFiles', 'masking'],
  unmask: ['UnmaskUnitFiles', 'unmasking'],
  link: ['LinkUnitFiles', 'linking'],
} as const;

export type UnitFileAction = keyof typeof VERBS;

/** As `systemctl is-enabled` says it, from the disk and not from a cache; empty without a file. */
export async function readUnitFileState(
  bus: Bus,
  unit: string,
  deadline: Deadline,
): Promise<string> {
  const what = `looking for the unit file of ${unit}`;
  const [reply] = await bus.send(managerCall('GetUnitFileState', unit), what, deadline);
  if (isFault(reply) && /^(FileNotFound|NoSuchUnit)$/.test(kindOf(reply))) return '';
  return valuesOf<[string]>(reply, { what, scope: bus.scope, unit })[0];
}

/** With `runtime`, the links are under /run and last until the next boot. `link` takes a path. */
export async function changeUnitFile(
  bus: Bus,
  action: UnitFileAction,
  unit: string,
  runtime: boolean,
  deadline: Deadline,
): Promise<UnitFileChange[]> {
  const [method, verb] = VERBS[action];
  const attempt = { what: `${verb} ${unit}`, unit };
  const overwrite: Argument[] = action === 'disable' || action === 'unmask' ? [] : [false];
  const call = managerCall(method, [unit], runtime, ...overwrite);
  const values = await bus.call(call, attempt, deadline);
  return (values.at(-1) as [string, string, string][]).flatMap(([type, path, target]) =>
    type === 'symlink' || type === 'unlink' ? [{ type, path, ...(target && { target }) }] : [],
  );
}

interface Reloads {
  started: number;
  lastFinished: number;
}

const reloadsOf = new WeakMap<Bus, Reloads>();

/** A reload is slow, so all who ask while one runs share the next. */
export async function daemonReload(bus: Bus, deadline: Deadline): Promise<void> {
  const what = "reloading systemd's unit files";
  const reloads = reloadsOf.get(bus) ?? { started: 0, lastFinished: 0 };
  reloadsOf.set(bus, reloads);
  const startedBefore = reloads.started;
  const earlier = pendingWork(reloads);
  const reload = serialize(reloads, async () => {
    if (reloads.lastFinished > startedBefore) return;
    const number = ++reloads.started;
    await bus.call(managerCall('Reload'), { what }, deadline);
    reloads.lastFinished = number;
  });
  await Promise.all([earlier && within(earlier, what, deadline), reload]);
}
