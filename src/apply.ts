// Joins the engine to the plug-in that knows of paths and mounts.

import { HostStateError } from './base/errors.js';
import { type Fields, readFields } from './base/fields.js';
import { type CallOptions, now } from './base/limits.js';
import { onHostClose } from './binding/call.js';
import { diskOf } from './disk.js';
import { type Applied, applyGraph } from './engine/apply.js';
import { Graph } from './engine/graph.js';
import type { Report, StateResult } from './engine/report.js';
import { type Settings, settingsFields } from './engine/session.js';
import { listOfStates, type State } from './engine/state.js';
import { mountsOf } from './host/host.js';
import { Placement, type PlacementSettings, placementFields } from './placement/index.js';
import { removeDraftsOfRecords } from './states/guard/index.js';

/** The options of `apply`. `timeoutMs` is the limit for each state. */
export interface ApplyOptions extends CallOptions {
  /** Look and plan, but change nothing. */
  dryRun?: boolean | undefined;
  /** The most states at work at once. By default 32, and more while they end quickly or are stuck. */
  concurrency?: number | undefined;
  /** Run `canMount` before a new mount. True by default. */
  preflight?: boolean | undefined;
  /** The file that `persist` edits. `/etc/fstab` by default. */
  fstab?: string | undefined;
  /** Where to keep what must outlive the process. `/run/hoststate` by default. */
  runDir?: string | undefined;
  /** Called as each state ends, and again if a mount made it do more. */
  onResult?: ((result: StateResult) => void) | undefined;
  /** Called as each state begins. */
  onStart?: ((state: Pick<State, 'id' | 'kind' | 'name'>) => void) | undefined;
}

declare module './base/errors.js' {
  interface HostStateError {
    /** The report of the run, on an error of `ensure`. */
    readonly report?: Report;
  }
}

/** What `ensure` rejects with: a state's own error, and the report of the run. */
export type EnsureError = HostStateError & { readonly report: Report };

const MANY_STATES = 100;

export const applyFields: Fields<Settings & PlacementSettings> = {
  ...settingsFields,
  ...placementFields,
};

/** The mount table is read on another thread while the graph is built. */
async function readMountsAhead(states: readonly State[], settings: Settings): Promise<void> {
  let count = 0;
  for (const state of states) if (state?.kind === 'mounted') count++;
  if (count > MANY_STATES && mountsOf(settings).isMuch(count))
    await mountsOf(settings).all({ fresh: true });
}

async function run(states: State | readonly State[], options: unknown): Promise<Applied> {
  const start = now();
  const settings = readFields(options, applyFields);
  const running = runWith(listOfStates(states), settings, start);
  // A host that is closed meanwhile must leave no change half done.
  return settings.host ? running.finally(onHostClose(settings, () => running)) : running;
}

async function runWith(
  states: readonly State[],
  settings: Settings & PlacementSettings,
  start: number,
): Promise<Applied> {
  const graph = new Graph(new Placement(settings, diskOf(settings)), true);
  // The states meet any failure again, and report it.
  const reading = states?.length > MANY_STATES && readMountsAhead(states, settings).catch(() => {});
  // The reading starts in a microtask.
  if (reading) await undefined;
  await graph.fill(states);
  if (reading) await reading;
  const sweep = removeDraftsOfRecords(settings);
  return applyGraph(graph, settings, start).finally(() => sweep);
}

/**
 * Brings the host into these states, once. A state that fails is reported, not thrown: it rejects
 * only for invalid input, before any change.
 */
export async function apply(
  states: State | readonly State[],
  options: ApplyOptions = {},
): Promise<Report> {
  return (await run(states, options)).report;
}

/**
 * As `apply`, but unless the report is `ok` it rejects, with the error of the first state in the
 * list that failed. That error has the `report`.
 */
export async function ensure(
  states: State | readonly State[],
  options: ApplyOptions = {},
): Promise<Report> {
  const { report, error } = await run(states, options);
  if (report.ok) return report;
  const reported = report.results.find(({ status }) => status === 'failed')?.error;
  const { code = 'ERR_ABORTED', message = 'the run was aborted' } = reported ?? {};
  const cause = reported ? error : options.signal?.reason;
  // It is not enumerable, or printing the error would print every result.
  const property = { value: report, configurable: true };
  if (error instanceof Error && Reflect.defineProperty(error, 'report', property)) throw error;
  const substitute = new HostStateError(code, message, { retryable: true, cause });
  throw Object.defineProperty(substitute, 'report', property);
}

/** Throws `ERR_INVALID_STATE` if `apply` would refuse these states. It looks at nothing else. */
export function validate(states: State | readonly State[]): void {
  new Graph(new Placement(readFields({}, placementFields)), true).add(listOfStates(states));
}

/** The same for `keep`. */
export function validateKept(states: readonly State[]): void {
  new Graph(new Placement(readFields({}, placementFields))).add(states);
}
