// What a mount needs of the host beyond a loaded driver and privilege. Loaded only when there is more.
import type { Missing } from '../../base/errors.js';
import type { CallOptions } from '../../base/limits.js';
import { helperHint, type Intent } from '../missing.js';
import { optionalHelper } from '../types/mounters.js';
import { lacksDevice, lacksForType } from '../types/needs.js';
import { driverObstacle } from './drivers.js';

async function missingDriverHint(
  { fstype, options, helpers }: Intent,
  driver: string,
  limits: CallOptions,
): Promise<string | undefined> {
  const helper = !limits.host && (await optionalHelper(fstype, options, limits));
  if (helper && helpers !== false) return undefined;
  const why = await driverObstacle(driver, limits);
  return why && helper ? helperHint(helper) : why;
}

export async function findNeeds(
  intent: Intent,
  driver: string,
  hasDriver: boolean,
  limits: CallOptions,
): Promise<Missing[]> {
  const hint = hasDriver ? undefined : await missingDriverHint(intent, driver, limits);
  return [
    ...(hint ? [{ kind: 'filesystem', name: driver, hint } as const] : []),
    ...(await lacksForType(intent, limits)),
    ...(intent.options.loop.forced ? await lacksDevice('/dev/loop-control', 'loop', limits) : []),
  ];
}
