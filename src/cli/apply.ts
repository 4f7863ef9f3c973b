import { existsSync } from 'node:fs';
import { apply } from '../apply.js';
import type { State } from '../engine/state.js';
import { type Command, EXIT } from './command.js';
import { loadFromCommandLine, sourcesFor } from './load.js';
import { holdBackOptimiser } from './optimiser.js';
import { printJson, printWarning } from './output.js';
import { RunPrinter } from './results.js';
import { agentFolderOf, runFlags, runOptions } from './run-flags.js';

// Fewer give the optimising compiler nothing to do.
const MANY_STATES = 100;

function withDiffShown(state: State): State {
  return state.kind === 'file'
    ? { ...state, wanted: { ...(state.wanted as object), revealsDiff: true } }
    : state;
}

export const command: Command = {
  operands: 'FILE…',
  // With --root and no file, top.sls says what to apply.
  arity: [0, Number.POSITIVE_INFINITY],
  flags: { ...runFlags, 'show-secrets': { help: 'show the diffs that are hidden' } },
  async run(invocation) {
    const options = runOptions(invocation);
    let states = await loadFromCommandLine(invocation, sourcesFor(invocation), printWarning);
    if (invocation.has('show-secrets')) states = states.map(withDiffShown);
    if (existsSync(agentFolderOf(invocation)))
      states = await (await import('./control/overlap.js')).warnOfAgents(states, invocation);
    const printer = invocation.json ? undefined : new RunPrinter();
    if (states.length > MANY_STATES) holdBackOptimiser();
    const report = await apply(states, {
      ...options,
      onStart: printer?.onStart,
      onResult: printer?.onResult,
    });
    if (printer) printer.finish(report);
    else printJson(report);
    if (!report.ok) return EXIT.failed;
    return options.dryRun && report.changed ? EXIT.drift : EXIT.ok;
  },
};
