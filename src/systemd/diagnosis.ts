// Says why a unit is not where a job should have brought it.
import { type Deadline, formatDuration } from '../base/limits.js';
import { SystemdError } from './errors.js';
import { lastJournalLines } from './journal-tail.js';
import type { LiveUnit } from './live-unit.js';
import { awaitsRestart, isInTransit, isRunning } from './phases.js';
import { readKnownProperties } from './properties.js';
import { type Properties, signalName, toStatus, type UnitStatus } from './status.js';

/** A job that went wrong, or a unit that did not stay where its job brought it. */
export interface JobFailure {
  /** The message starts with this, as in "starting nginx.service failed". */
  headline: string;
  /** Undefined when there was no job, or its signal was missed. */
  jobResult?: string | undefined;
  isReload?: boolean;
  /** The unit's properties when it went wrong. */
  properties: Properties;
  /** From when its journal matters, in microseconds since the epoch. */
  sinceUsec: number;
}

type Check = [type: string, isTrigger: boolean, negated: boolean, value: string, outcome: number];
type Command = [string, string[], boolean, number, number, number, number, number, number, number];

const START_COMMANDS = ['ExecStartPre', 'ExecStart', 'ExecStartPost'];
const EXITED = 1;

const JOB_RESULTS: Record<string, string> = {
  canceled: 'its job was canceled, or replaced by one that someone else asked for',
  timeout: 'its job ran into JobTimeoutSec=',
  dependency: 'a unit that it requires failed to start',
  invalid: 'it is not running',
  skipped: 'the job does not apply to it in its present state',
  unsupported: 'this host does not support its type of unit',
  collected: 'systemd dropped the job as unneeded',
  once: 'it can be started only once',
  frozen: 'it is frozen',
};

const UNIT_RESULTS: Record<string, string> = {
  timeout: "it ran into systemd's own timeout for it",
  watchdog: 'it did not feed its watchdog',
  'start-limit-hit': 'it was started too often; wait, or reset its failed state',
  'oom-kill': 'it ran out of memory',
  protocol: 'it did not do what its Type= promises, such as saying that it is ready',
  resources: 'systemd could not set it up',
  'exec-condition': 'its ExecCondition= said not to run',
};

/** Whether a failed `Condition…=` made systemd skip the start. Such a job still ends as `done`. */
export function wasSkipped({ ConditionResult, ConditionTimestamp }: Properties): boolean {
  return ConditionResult === false && Boolean(ConditionTimestamp);
}

function showCheck([type, isTrigger, negated, value]: Check): string {
  return `${type}=${isTrigger ? '|' : ''}${negated ? '!' : ''}${value}`;
}

function describeChecks(noun: string, checks: Check[] = [], commands: Command[] = []): string {
  const failed = checks.filter((check) => check[4] < 0).map(showCheck);
  // systemd forgets the outcomes of an idle unit at once; its journal line has the one that failed.
  const suspects = [
    ...checks.filter((check) => check[4] === 0).map(showCheck),
    ...commands.map(([program]) => `ExecCondition=${program}`),
  ];
  const named = failed.length > 0 ? failed : suspects;
  const which = named === suspects && named.length > 1 ? `one of its ${noun}s` : `its ${noun}`;
  return `${which} is not met${named.length > 0 ? `: ${named.join(', ')}` : ''}`;
}

function describeEnd(who: string, exitStatus: number | null, signal: string | null): string {
  return signal ? `${who} was killed by ${signal}` : `${who} exited with status ${exitStatus}`;
}

function failedCommand(details: Properties, settings: string[]): string | undefined {
  for (const setting of settings) {
    for (const command of (details[setting] as Command[] | undefined) ?? []) {
      // Its arguments stay out of the message, since they may hold secrets.
      const [program, , mayFail, , , , , , ending, value] = command;
      if (mayFail || ending === 0 || (ending === EXITED && value === 0)) continue;
      return describeEnd(
        `${setting}=${program}`,
        value,
        ending === EXITED ? null : signalName(value),
      );
    }
  }
  return undefined;
}

function describeRun({ properties, isReload }: JobFailure, details: Properties): string {
  const status = toStatus(properties);
  if (isReload && isRunning(status)) {
    const command = failedCommand(details, ['ExecReload']);
    return `result ${details.ReloadResult ?? status.result}${command ? `: ${command}` : ''}`;
  }
  if (isRunning(status)) return 'something started it again';
  const { result, exitStatus, exitSignal, statusText } = status;
  const hasEnded = exitStatus !== null || exitSignal !== null;
  const main = hasEnded ? describeEnd('its main process', exitStatus, exitSignal) : undefined;
  const command = result === 'success' ? undefined : failedCommand(details, START_COMMANDS);
  const causes = [
    UNIT_RESULTS[result],
    command && !command.startsWith('ExecStart=') ? command : (main ?? command),
    statusText && `its status was ${JSON.stringify(statusText)}`,
    awaitsRestart(status) && 'systemd will start it again',
  ].filter(Boolean);
  const cause = causes.join('; ') || `it is ${status.activeState}`;
  return result ? `result ${result}: ${cause}` : cause;
}

function describe(failure: JobFailure, details: Properties): string {
  const { jobResult = '', properties } = failure;
  if (jobResult === 'assert') return describeChecks('assertion', details.Asserts as Check[]);
  // systemd 247 ends the job so when an ExecCondition= says not to run.
  const wasDeclined =
    jobResult === 'skipped' && !failure.isReload && !!(details.ExecCondition as Command[])?.length;
  const known = JOB_RESULTS[jobResult];
  if (known && !wasDeclined) return `result ${jobResult}: ${known}`;
  if (!wasDeclined && !wasSkipped(properties)) return describeRun(failure, details);
  return describeChecks(
    'condition',
    details.Conditions as Check[],
    details.ExecCondition as Command[],
  );
}

/** The field of the line that systemd is about to write, if it is sure to write one. */
function closingLine({ jobResult = '', properties }: JobFailure): string[] {
  if (/^(failed|timeout|dependency|assert)$/.test(jobResult)) return [`JOB_RESULT=${jobResult}`];
  if (wasSkipped(properties)) return ['JOB_RESULT='];
  return (properties.Result ?? 'success') === 'success' ? [] : ['UNIT_RESULT='];
}

export async function jobError(
  { bus, name: unit }: LiveUnit,
  failure: JobFailure,
  deadline: Deadline,
): Promise<SystemdError> {
  const { headline, jobResult, sinceUsec } = failure;
  const status = toStatus(failure.properties);
  const wanted = [
    'Conditions',
    'ExecCondition',
    'Asserts',
    'ExecReload',
    'ReloadResult',
    ...START_COMMANDS,
  ];
  const [details, journal] = await Promise.all([
    readKnownProperties(bus, unit, wanted, deadline).catch(() => ({})),
    lastJournalLines(bus, unit, { sinceUsec, awaited: closingLine(failure) }, deadline),
  ]);
  const lines = journal.map((line) => `\n  ${line.replaceAll('\n', '\n  ')}`).join('');
  const log = lines
    ? `Its last journal lines:${lines}`
    : `See \`journalctl ${bus.scope === 'user' ? '--user ' : ''}-u ${unit}\``;
  return new SystemdError('ERR_JOB_FAILED', `${headline}: ${describe(failure, details)}. ${log}`, {
    unit,
    ...(jobResult && { jobResult }),
    status,
    journal,
    retryable: jobResult === 'canceled' || status.result === 'start-limit-hit',
  });
}

/** The unit had not arrived when time ran out. Nothing says that it will not. */
export function stillBusyError(status: UnitStatus, totalMs: number): SystemdError {
  const { name, activeState, subState, statusText } = status;
  const isBusy = isInTransit(status) || awaitsRestart(status) || activeState === 'reloading';
  const doing = isBusy
    ? `still ${activeState} (${subState})`
    : 'still waiting for the jobs that are ordered before its own';
  const says = statusText && `, with the status ${JSON.stringify(statusText)}`;
  const message = `${name} is ${doing} after ${formatDuration(totalMs)}${says}. systemd carries on with it; allow more time to see how it ends`;
  return new SystemdError('ERR_TIMEOUT', message, { unit: name, status, retryable: true });
}
