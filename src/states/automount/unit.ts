// What systemd has behind an automount point. Loaded only where there is one.

import { HostStateError, hasCode } from '../../base/errors.js';
import { Deadline, pause, timeoutError } from '../../base/limits.js';
import type { StateContext } from '../../engine/state.js';
import { mountsOf } from '../../host/host.js';
import { splitWords } from '../../host/option-words.js';
import type { Mount } from '../../host/table.js';
import { managerCall } from '../../systemd/calls.js';
import { readKnownProperties } from '../../systemd/properties.js';
import { mountUnitOf } from '../../systemd/unit-name.js';
import { connectionTo } from '../service/connection.js';
import { isBootedWithSystemd } from '../shutdown.js';

const STOP_POLL_MS = 10;

/** An active automount unit, and the mount unit that it starts. */
export interface AutomountUnit {
  name: string;
  /** False once its line or file is gone, or it is masked: the next use would fail the unit. */
  isDefined: boolean;
  /** The fstab that it was made from, or empty. */
  fstab: string;
  /** Whether that, or its unit file, has changed since systemd read it. */
  isOutdated: boolean;
  source: string;
  fstype: string;
  words: string[];
  /** The `ActiveState` of the mount unit. */
  mountState: string;
}

/** Undefined if the point is another daemon's, or its systemd can't be asked. */
export async function readAutomountUnit(
  { source, target }: Mount,
  context: StateContext,
  limits: Deadline = Deadline.from(context.limits),
): Promise<AutomountUnit | undefined> {
  if (!/^systemd-\d+$/.test(source) || !isBootedWithSystemd(limits)) return undefined;
  const mountUnit = mountUnitOf(target);
  const name = mountUnit.replace(/mount$/, 'automount');
  const states = ['LoadState', 'ActiveState'];
  const ofMount = [...states, 'NeedDaemonReload', 'What', 'Type', 'Options'];
  try {
    const { bus } = await connectionTo('system', context);
    const [point, mount] = await Promise.all([
      readKnownProperties(bus, name, [...states, 'SourcePath'], limits),
      readKnownProperties(bus, mountUnit, ofMount, limits),
    ]);
    // A bind of the placeholder, at another path, has no unit.
    if (point.ActiveState !== 'active') return undefined;
    return {
      name,
      isDefined: point.LoadState === 'loaded' && mount.LoadState === 'loaded',
      fstab: String(point.SourcePath),
      isOutdated: mount.NeedDaemonReload === true,
      source: String(mount.What),
      fstype: String(mount.Type) || 'auto',
      words: splitWords(String(mount.Options)),
      mountState: String(mount.ActiveState),
    };
  } catch (error) {
    if (!(error instanceof HostStateError) || hasCode(error, 'ERR_TIMEOUT', 'ERR_ABORTED'))
      throw error;
    return undefined;
  }
}

/** Has systemd remove the placeholder. Unmounting it ourselves would fail the unit. */
export async function stopAutomount(
  point: Mount,
  { name }: AutomountUnit,
  context: StateContext,
): Promise<void> {
  const limits = Deadline.from(context.limits);
  const what = `stopping ${name}`;
  const { bus } = await connectionTo('system', context);
  // local-fs.target requires it, and would be stopped too, with all that requires that.
  await bus.call(
    managerCall('StopUnit', name, 'ignore-requirements'),
    { what, unit: name },
    limits,
  );
  while ((await mountsOf(limits).all()).has(point)) {
    if (limits.timeoutMs === 0 || limits.signal?.aborted) throw timeoutError(what, limits);
    await pause(STOP_POLL_MS, limits.signal);
  }
}
