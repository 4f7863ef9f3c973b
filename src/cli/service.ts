import { Deadline } from '../base/limits.js';
import { connect } from '../systemd/manager.js';
import { isRunning } from '../systemd/phases.js';
import type { UnitStatus } from '../systemd/status.js';
import { unitName } from '../systemd/unit-name.js';
import { type Command, callOptions, EXIT, hostFlags, usageError } from './command.js';
import { paint, print, printable, printJson } from './output.js';

function describeEnd({ result, exitStatus, exitSignal }: UnitStatus): string {
  if (exitSignal) return `${result} (killed by ${exitSignal})`;
  return exitStatus === null ? result : `${result} (exit status ${exitStatus})`;
}

function printStatus(status: UnitStatus): void {
  const { name, description, loadState, activeState, subState, changedAt, mainPid } = status;
  const colour = isRunning(status) ? 'green' : activeState === 'failed' ? 'red' : 'yellow';
  const since = changedAt ? ` since ${new Date(changedAt).toISOString()}` : '';
  const hasEnded = status.exitStatus !== null || !/^(success|)$/.test(status.result);
  const rows = {
    loaded: printable([loadState, status.unitFileState].filter(Boolean).join(', ')),
    state: `${paint(colour, printable(`${activeState} (${subState})`))}${since}`,
    'main pid': mainPid ? String(mainPid) : '',
    status: printable(status.statusText),
    result: hasEnded && !isRunning(status) ? printable(describeEnd(status)) : '',
  };
  print(printable(description && description !== name ? `${name}: ${description}` : name));
  for (const [label, value] of Object.entries(rows)) {
    if (value) print(`  ${label.padEnd(10)}${value}`);
  }
}

export const command: Command = {
  operands: 'status UNIT',
  arity: [2, 2],
  flags: {
    user: { help: "ask the user's systemd" },
    timeout: { help: 'how long to wait for systemd (30s)', value: 'TIME' },
    ...hostFlags,
  },
  async run(invocation) {
    const [verb, given] = invocation.operands;
    if (verb !== 'status') {
      throw usageError(`unknown service command "${verb}"; usage: hoststate service status UNIT`);
    }
    const unit = unitName(given);
    const limits = new Deadline(callOptions(invocation));
    const scope = invocation.has('user') ? 'user' : 'system';
    const manager = await connect({ scope, timeoutMs: limits.totalMs, host: limits.host });
    const status = await manager.status(unit, limits).finally(() => manager.close());
    if (invocation.json) printJson(status);
    else printStatus(status);
    return isRunning(status) ? EXIT.ok : EXIT.failed;
  },
};
