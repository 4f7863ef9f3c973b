// Joins the engine's keeper to the host, of which the engine knows nothing.
import { type ApplyOptions, applyFields } from './apply.js';
import { readFields } from './base/fields.js';
import { onHostClose } from './binding/call.js';
import { diskOf } from './disk.js';
import type { Keeper } from './engine/keeper.js';
import type { Report } from './engine/report.js';
import { listOfStates, type State } from './engine/state.js';
import { Placement } from './placement/index.js';
import { removeDraftsOfRecords } from './states/guard/index.js';
import { isShuttingDown } from './states/shutdown.js';
import { RecordSweeper } from './states/stale-records.js';

/** The options of `keep`. Aborting `signal` closes the keeper. */
export interface KeepOptions extends ApplyOptions {
  /** How often network mounts are probed, since going stale has no event. 10 seconds by default. */
  probeIntervalMs?: number | undefined;
  /** How often every state is looked at, whatever the events say. 5 minutes by default. */
  fullPassMs?: number | undefined;
  /** The first wait after a failure, which then doubles. 250 ms by default. */
  retryMs?: number | undefined;
  /** The longest wait. 60 seconds by default. */
  maxRetryMs?: number | undefined;
  /** This many repairs in a row, none 10 seconds after the last, are flapping. 10 by default. */
  flapLimit?: number | undefined;
}

/** The keeper at once, and its first pass to wait for. */
export async function startKeeper(
  states: readonly State[],
  options: KeepOptions,
): Promise<[Keeper, Promise<Report>]> {
  const engine = await import('./engine/keeper.js');
  const settings = readFields(options, { ...applyFields, ...engine.keeperFields });
  const newPlugin = (): Placement => new Placement(settings, diskOf(settings), true);
  const onClose = (close: () => unknown): (() => void) => onHostClose(settings, close);
  await removeDraftsOfRecords(settings);
  return engine.Keeper.start(states, settings, {
    newPlugin,
    isShuttingDown,
    onClose,
    sweeper: new RecordSweeper(settings),
  });
}

/**
 * Brings the host into these states, and back whenever it drifts. It resolves once each state has
 * had its first turn, which `keeper.report` describes, and rejects only for invalid input.
 */
export async function keep(
  states: State | readonly State[],
  options: KeepOptions = {},
): Promise<Keeper> {
  const [keeper, firstPass] = await startKeeper(listOfStates(states), options);
  await firstPass;
  return keeper;
}
