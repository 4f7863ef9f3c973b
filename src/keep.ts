// Joins the engine's keeper to the host, of which the engine knows nothing.
import type { Keeper, KeepOptions } from './engine/keeper.js';
import type { Report } from './engine/report.js';
import type { State } from './engine/state.js';
import { isShuttingDown } from './states/shutdown.js';

/** The keeper at once, and its first pass to wait for. */
export async function startKeeper(
  states: readonly State[],
  options: KeepOptions,
): Promise<[Keeper, Promise<Report>]> {
  const engine = await import('./engine/keeper.js');
  return engine.Keeper.start(states, options, isShuttingDown);
}

/**
 * Brings the host into these states, and back whenever it drifts. It resolves once each state has
 * had its first turn, which `keeper.report` describes, and rejects only for invalid input.
 */
export async function keep(states: readonly State[], options: KeepOptions = {}): Promise<Keeper> {
  const [keeper, firstPass] = await startKeeper(states, options);
  await firstPass;
  return keeper;
}
