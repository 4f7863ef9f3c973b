import { readFields } from '../fields.js';
import { now } from '../limits.js';
import { Graph } from './graph.js';
import { mergeResults, type Report, reportOf, type StateResult } from './report.js';
import { Runner } from './runner.js';
import { type ApplyOptions, callListener, Session, settingsFields } from './session.js';
import type { State } from './state.js';

/**
 * Brings the host into these states, once. A state that fails is reported, not thrown: it rejects
 * only for invalid input, before any change.
 */
export async function apply(states: readonly State[], options: ApplyOptions = {}): Promise<Report> {
  const start = now();
  const settings = readFields(options, settingsFields);
  const graph = new Graph(states);
  const session = new Session(settings);
  const byRank = new Array<StateResult | undefined>(graph.nodes.length);

  await new Promise<void>((onIdle) => {
    new Runner(graph, session, {
      onIdle,
      onResult({ rank }, result) {
        const earlier = byRank[rank];
        byRank[rank] = earlier ? mergeResults(earlier, result) : result;
        const isNews = !earlier || result.status !== 'unchanged' || earlier.error;
        if (isNews) callListener(settings.onResult, byRank[rank]);
      },
    }).pump();
  });
  await session.close();

  return reportOf(
    graph.states.map(({ rank }) => byRank[rank] as StateResult),
    now() - start,
  );
}

/** Throws `ERR_INVALID_STATE` if `apply` would refuse these states. It looks at nothing else. */
export function validate(states: readonly State[]): void {
  new Graph(states);
}
