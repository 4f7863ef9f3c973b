// service.running, dead, enabled, disabled, masked and unmasked.

import { expected } from '../../base/fields.js';
import type { State } from '../../engine/state.js';
import {
  serviceDisabled,
  serviceEnabled,
  serviceMasked,
  serviceRunning,
  serviceStopped,
  serviceUnmasked,
} from '../../states/service/index.js';
import {
  type Argument,
  type Call,
  flag,
  NOT_NEEDED,
  number,
  type Reader,
  refused,
  type SaltFunction,
  to,
  unchecked,
  word,
} from './arguments.js';

type Fields = Record<string, unknown>;

// A longer delay would use up the usual time limit, so the state gets one of its own.
const LONG_DELAY_MS = 15_000;
const SYSTEMD_START_TIMEOUT_MS = 90_000;

const seconds: Reader<number> = (value, name) => {
  const amount = number(value, name);
  if (amount < 0) throw expected(name, 'a number of seconds', amount);
  return amount * 1000;
};

const SCOPE = { scope: to('scope', word) };

const RUNNING_OR_DEAD: Record<string, Argument> = {
  ...SCOPE,
  enable: to('enable', flag),
  init_delay: { ...to('settleMs', seconds), like: number },
  settle_ms: to('settleMs', number),
  no_block: refused('hoststate waits for the job; give a slow one a timeout_ms'),
  // systemd knows the unit's processes and says when a job has ended.
  sig: NOT_NEEDED,
  wait: NOT_NEEDED,
  timeout: NOT_NEEDED,
  full_restart: NOT_NEEDED,
};

function lifeFields({ enable, ...fields }: Fields, call: Call): Fields {
  const { settleMs = 0 } = fields as { settleMs?: number };
  return {
    scope: call.scope,
    ...(settleMs >= LONG_DELAY_MS && { timeoutMs: settleMs + SYSTEMD_START_TIMEOUT_MS }),
    ...fields,
    // The state of a `listen` only reacts; the one that it belongs to has done the rest.
    enabled: call.listening ? undefined : enable,
  };
}

const running: SaltFunction = {
  nameField: 'unit',
  watches: true,
  arguments: {
    ...RUNNING_OR_DEAD,
    reload: to('reload', flag),
    force: to('forceReload', flag),
    unmask: to('persistentMask', flag),
    unmask_runtime: to('runtimeMask', flag),
  },
  declare({ reload, forceReload, persistentMask, runtimeMask, ...fields }, call) {
    const oneMask = persistentMask ? 'persistent' : runtimeMask ? 'runtime' : undefined;
    const unmask = persistentMask && runtimeMask ? true : oneMask;
    const reaction = reload
      ? { reloadOn: call.triggers, forceReload }
      : { restartOn: call.triggers };
    return serviceRunning(unchecked({ ...lifeFields(fields, call), ...reaction, unmask }));
  },
};

// What a trigger does in Salt, stopping the service, this does in any case.
const dead: SaltFunction = {
  nameField: 'unit',
  watches: true,
  arguments: { ...RUNNING_OR_DEAD, reload: NOT_NEEDED, force: NOT_NEEDED },
  declare: (fields, call) => serviceStopped(unchecked(lifeFields(fields, call))),
};

function ofUnitFile<Input>(
  declare: (fields: Input) => State,
  own: Record<string, Argument>,
  defaults: Fields = {},
): SaltFunction {
  return {
    nameField: 'unit',
    arguments: { ...SCOPE, ...own },
    declare: (fields, { scope }) => declare(unchecked({ scope, ...defaults, ...fields })),
  };
}

const BOOT = { skip_verify: NOT_NEEDED };
const MASK = { runtime: to('runtime', flag) };

export const serviceFunctions: Record<string, SaltFunction> = {
  'service.running': running,
  'service.dead': dead,
  'service.enabled': ofUnitFile(serviceEnabled, BOOT),
  'service.disabled': ofUnitFile(serviceDisabled, BOOT),
  'service.masked': ofUnitFile(serviceMasked, MASK),
  'service.unmasked': ofUnitFile(serviceUnmasked, MASK, { runtime: false }),
};
