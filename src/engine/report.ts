import type { ErrorCode } from '../base/error-code.js';
import {
  accessDenied,
  type Holder,
  HostStateError,
  type Missing,
  messageOf,
} from '../base/errors.js';
import type { Node } from './node.js';
import type { Change, State } from './state.js';

/** Why a state failed or was skipped. */
export interface ResultError {
  code: ErrorCode;
  message: string;
  /** Whether trying the same again can help. */
  retryable: boolean;
  /** The mount point at fault, for a stale or unresponsive path. */
  mount?: string;
  holders?: Holder[];
  holdersComplete?: boolean;
  missing?: Missing[];
}

interface ResultFields<Status> {
  id: string;
  kind: string;
  name: string;
  status: Status;
  changes: Change[];
  comment: string;
  warnings: string[];
  durationMs: number;
  error?: ResultError;
  /** Under `keep`: the state had held, and this change brought it back. */
  isRepair?: true;
}

interface ResultWithError<Status> extends ResultFields<Status> {
  error: ResultError;
}

/** How one state ended. It narrows by `status`. A failed state still lists the changes it made. */
export type StateResult =
  | ResultFields<'unchanged'>
  | ResultFields<'changed'>
  | ResultFields<'would-change'>
  | ResultFields<'waiting'>
  | ResultWithError<'skipped'>
  | ResultWithError<'failed'>;

/** How a run ended. */
export interface Report {
  /** No state failed, and the run was not aborted. */
  ok: boolean;
  /** Something was changed or, in a dry run, would be. */
  changed: boolean;
  durationMs: number;
  /** In the order the states were given. */
  results: StateResult[];
}

/** How a state ended, with what the report leaves out. */
export interface Outcome {
  result: StateResult;
  /** What it threw. */
  error?: unknown;
  /** For a state that was skipped or waits, the result at the start of the chain. */
  cause?: StateResult | undefined;
  /** Its `onChanges` or `onFail` kept it from running, so it was not seen to hold. */
  wasNotRun?: true;
  /** It waits for this state, which therefore does not wait for it. */
  hinderedBy?: Node | undefined;
}

export function resultOf<Status extends StateResult['status']>(
  state: State,
  status: Status,
  comment = '',
): ResultFields<Status> {
  const { id, kind, name, warnings } = state;
  return {
    id,
    kind,
    name,
    status,
    changes: [],
    comment,
    warnings: warnings?.slice() ?? [],
    durationMs: 0,
  };
}

export function describeError(thrown: unknown): ResultError {
  const error = accessDenied(thrown) ?? thrown;
  const message = messageOf(error);
  if (!(error instanceof HostStateError)) {
    const code = (error as { code?: unknown } | null | undefined)?.code;
    return { code: typeof code === 'string' ? code : 'ERR_STATE_FAILED', message, retryable: true };
  }
  const { code, retryable, mount, holders, holdersComplete, missing } = error;
  return {
    code,
    message,
    retryable,
    ...(mount !== undefined && { mount }),
    ...(holders && { holders, holdersComplete }),
    ...(missing && { missing }),
  };
}

export function hasChanged({ status, changes }: StateResult): boolean {
  return status === 'changed' || status === 'would-change' || changes.length > 0;
}

export function hasSucceeded({ status }: StateResult): boolean {
  return status !== 'failed' && status !== 'skipped' && status !== 'waiting';
}

const NOT_RUN = /^ERR_(REQUISITE_FAILED|UNSUPPORTED_STATE|ABORTED|PAUSED)$/;

/** Whether the state ran, and did not come to hold. */
export function mustRetry({ status, error }: StateResult): boolean {
  return status === 'failed' || (status === 'skipped' && !NOT_RUN.test(error?.code ?? ''));
}

/** One result for two looks at the same state. */
export function mergeResults(first: StateResult | undefined, second: StateResult): StateResult {
  if (!first) return second;
  const last = second.status === 'unchanged' && hasSucceeded(first) ? first : second;
  return {
    ...(last.status === 'unchanged' && hasChanged(first) ? { ...last, status: 'changed' } : last),
    changes: [...first.changes, ...second.changes],
    warnings: [...new Set([...first.warnings, ...second.warnings])],
    durationMs: first.durationMs + second.durationMs,
  };
}

export function reportOf(results: StateResult[], durationMs: number): Report {
  const ok = results.every(
    ({ status, error }) => status !== 'failed' && error?.code !== 'ERR_ABORTED',
  );
  return { ok, changed: results.some(hasChanged), durationMs, results };
}
