import type { ErrorCode } from '../base/error-code.js';
import {
  accessDenied,
  type Holder,
  HostStateError,
  type Missing,
  messageOf,
} from '../base/errors.js';
import type { Change, State } from './state.js';

/** Why a state failed or was skipped. */
export interface ResultError {
  code: string;
  message: string;
  /** Whether trying the same again can help. */
  retryable: boolean;
  /** The mount point at fault, for a stale or unresponsive path. */
  mount?: string;
  holders?: Holder[];
  holdersComplete?: boolean;
  missing?: Missing[];
}

/** How one state ended. A failed state still lists the changes it made. */
export interface StateResult {
  id: string;
  kind: string;
  name: string;
  status: 'unchanged' | 'changed' | 'would-change' | 'skipped' | 'failed';
  changes: Change[];
  comment: string;
  warnings: string[];
  durationMs: number;
  error?: ResultError;
  /** Under `keep`: the state had held, and this change brought it back. */
  isRepair?: true;
}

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

interface CodedError extends ResultError {
  code: ErrorCode;
}

interface ResultWithError<Status extends 'failed' | 'skipped'> extends StateResult {
  status: Status;
  error: CodedError;
}

interface ResultWithoutError<Status extends 'unchanged' | 'changed' | 'would-change'>
  extends StateResult {
  status: Status;
  error?: CodedError;
}

/** A `StateResult` as hoststate gives it, which narrows by `status`. */
export type RunResult =
  | ResultWithoutError<'unchanged'>
  | ResultWithoutError<'changed'>
  | ResultWithoutError<'would-change'>
  | ResultWithError<'skipped'>
  | ResultWithError<'failed'>;

/** The methods of a list that take an item. They go on taking any `StateResult`. */
type Taking = 'concat' | 'includes' | 'indexOf' | 'lastIndexOf' | 'push' | 'splice' | 'unshift';

/** A `Report` as hoststate gives it, whose results narrow by `status`. */
export interface RunReport extends Report {
  results: RunResult[] & Pick<StateResult[], Taking>;
}

/** How a state ended, with what the report leaves out. */
export interface Outcome {
  result: StateResult;
  /** What it threw. */
  error?: unknown;
  /** For a state that was skipped, the failure at the start of the chain. */
  cause?: StateResult | undefined;
}

export function resultOf(state: State, status: StateResult['status'], comment = ''): StateResult {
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
  return status !== 'failed' && status !== 'skipped';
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
    ...last,
    status: last.status === 'unchanged' && hasChanged(first) ? 'changed' : last.status,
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
