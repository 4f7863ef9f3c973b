import { type ErrorDetails, HostStateError } from '../base/errors.js';
import { type Fault, isFault, kindOf, type Reply } from './calls.js';
import type { UnitStatus } from './status.js';
import type { Scope } from './unit-name.js';

interface SystemdDetails extends ErrorDetails {
  unit?: string;
  busError?: string;
  jobResult?: string;
  status?: UnitStatus;
  journal?: string[];
}

/** Something that systemd or another service on the bus refused, or a job that went wrong. */
export class SystemdError extends HostStateError {
  /** The unit at fault. */
  declare readonly unit?: string;
  /** The name of the D-Bus error, if systemd answered with one. */
  declare readonly busError?: string;
  /** How the job ended in systemd's words, such as `failed`, `dependency` or `canceled`. */
  declare readonly jobResult?: string;
  /** The unit's status, for `ERR_JOB_FAILED` and for a job's `ERR_TIMEOUT`. */
  declare readonly status?: UnitStatus;
  /** The unit's last lines in the journal, for `ERR_JOB_FAILED`. Empty if they can't be read. */
  declare readonly journal?: string[];

  constructor(code: string, message: string, details?: SystemdDetails) {
    super(code, message, details);
  }

  override get name(): string {
    return 'SystemdError';
  }

  /** The same error, with every field it has, and a message that knows more of what was tried. */
  override explain(message: string, details?: ErrorDetails): SystemdError {
    return new SystemdError(this.code, message, { ...this, cause: this.cause, ...details });
  }
}

/** What a call tried, for its error. */
export interface Attempt {
  /** As in "starting nginx.service". */
  what: string;
  scope: Scope;
  unit?: string;
}

function codeAndAdvice(
  kind: string,
  { scope, unit, what }: Attempt,
): [code: string, advice?: string] {
  const user = scope === 'user' ? ' --user' : '';
  switch (kind) {
    case 'NoSuchUnit':
    case 'FileNotFound':
      return ['ERR_UNIT_NOT_FOUND', 'Check the name, or install the unit file first'];
    case 'UnitMasked':
      return ['ERR_UNIT_MASKED', 'Unmask it first, if it is meant to be used'];
    case 'BadUnitSetting':
    case 'LoadFailed':
      return [
        'ERR_UNIT_BROKEN',
        `Fix the unit file; \`systemd-analyze${user} verify ${unit}\` shows what is wrong`,
      ];
    case 'AccessDenied':
    case 'InteractiveAuthorizationRequired':
      return [
        'ERR_ACCESS_DENIED',
        'Run as root, allow it with a polkit rule, or use the scope "user" for units of your own',
      ];
    case 'JobTypeNotApplicable':
      return ['ERR_SYSTEMD_REFUSED', 'To be reloaded, a service needs ExecReload='];
    case 'UnitExists':
      if (what.startsWith('starting')) return ['ERR_SYSTEMD_REFUSED', 'Choose another name'];
      return ['ERR_SYSTEMD_REFUSED', 'Move that file away first; it is never overwritten'];
    default:
      return ['ERR_SYSTEMD_REFUSED'];
  }
}

const TRANSIENT = /^(LimitsExceeded|NoMemory|TransactionIsDestructive|TransactionJobsConflicting)$/;

export function faultError(fault: Fault, attempt: Attempt): SystemdError {
  const [code, advice] = codeAndAdvice(kindOf(fault), attempt);
  const reason = fault.message.replace(/\.$/, '') || fault.name;
  return new SystemdError(code, `${attempt.what} failed: ${reason}${advice ? `. ${advice}` : ''}`, {
    ...(attempt.unit && { unit: attempt.unit }),
    busError: fault.name,
    retryable: TRANSIENT.test(kindOf(fault)),
  });
}

/** What a call returned; throws its error. */
export function valuesOf<Values extends unknown[]>(
  reply: Reply | undefined,
  attempt: Attempt,
): Values {
  if (isFault(reply)) throw faultError(reply, attempt);
  return (reply ?? []) as Values;
}

const LOAD_FAULTS: Record<string, [kind: string, problem: string]> = {
  'not-found': ['NoSuchUnit', 'there is no such unit'],
  masked: ['UnitMasked', 'the unit is masked'],
  'bad-setting': ['BadUnitSetting', 'its unit file has a bad setting'],
  error: ['LoadFailed', "its unit file can't be loaded"],
};

/** The error for a unit that can't be used in this load state, if it can't. */
export function loadError(loadState: string, attempt: Attempt): SystemdError | undefined {
  const [kind, message] = LOAD_FAULTS[loadState] ?? [];
  if (!message) return undefined;
  return faultError({ name: `org.freedesktop.systemd1.${kind}`, message }, attempt);
}

export function closedError(what: string): HostStateError {
  return new HostStateError(
    'ERR_CLOSED',
    `the connection to systemd was closed before ${what} ended`,
  );
}
