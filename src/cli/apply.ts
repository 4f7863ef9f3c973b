import { existsSync } from 'node:fs';
import { apply } from '../apply.js';
import type { StateResult } from '../engine/report.js';
import type { State } from '../engine/state.js';
import { type Command, EXIT, type Invocation } from './command.js';
import { loadFromCommandLine, sourcesFor } from './load.js';
import { holdBackOptimiser } from './optimiser.js';
import { print, printJson, printWarning } from './output.js';
import { type Progress, withProgress } from './progress.js';
import { hasChangedOrFailed, RunPrinter, summarise } from './results.js';
import { agentFolderOf, runFlags, runOptions } from './run-flags.js';

// Fewer give the optimising compiler nothing to do.
const MANY_STATES = 100;
const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

function withDiffShown(state: State): State {
  return state.kind === 'file'
    ? { ...state, wanted: { ...(state.wanted as object), revealsDiff: true } }
    : state;
}

/**
 * Has the first signal abort the run, so that no mount stays half replaced and the report is printed.
 * The process then ends by that signal. A second one ends it at once.
 */
async function untilSignalled<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const controller = new AbortController();
  const release = (): void => {
    for (const name of SIGNALS) process.off(name, caught);
  };
  const caught = (name: NodeJS.Signals): void => {
    release();
    process.once('exit', () => process.kill(process.pid, name));
    controller.abort();
  };
  for (const name of SIGNALS) process.on(name, caught);
  return work(controller.signal).finally(release);
}

// The summary counts them.
function wasNeverStarted(result: StateResult): boolean {
  return result.error?.code === 'ERR_ABORTED' && !hasChangedOrFailed(result);
}

async function run(invocation: Invocation, progress: Progress): Promise<number> {
  const options = runOptions(invocation);
  let states = await loadFromCommandLine(invocation, sourcesFor(invocation), (warning) => {
    progress.clear();
    printWarning(warning);
  });
  if (invocation.has('show-secrets')) states = states.map(withDiffShown);
  if (existsSync(agentFolderOf(invocation)))
    states = await (await import('./control/overlap.js')).warnOfAgents(states, invocation);
  const isQuiet = invocation.has('quiet');
  const isShown = isQuiet ? hasChangedOrFailed : () => true;
  const printer = new RunPrinter(
    progress,
    states.length,
    (result) => !invocation.json && isShown(result) && !wasNeverStarted(result),
  );
  if (states.length > MANY_STATES) holdBackOptimiser();
  const report = await untilSignalled((signal) =>
    apply(states, { ...options, signal, onStart: printer.onStart, onResult: printer.onResult }),
  );
  printer.finish(report);
  const results = report.results.filter(isShown);
  if (invocation.json) printJson({ ...report, results });
  else if (!isQuiet || results.length > 0) print(`\n${summarise(report)}`);
  if (!report.ok) return EXIT.failed;
  return options.dryRun && report.changed ? EXIT.drift : EXIT.ok;
}

export const command: Command = {
  operands: 'FILE…',
  // With --root and no file, top.sls says what to apply.
  arity: [0, Number.POSITIVE_INFINITY],
  flags: {
    ...runFlags,
    quiet: { help: 'print only the states that changed or failed' },
    'show-secrets': { help: 'show the diffs that are hidden' },
  },
  run: (invocation) =>
    withProgress(
      () => 'loading the files',
      (progress) => run(invocation, progress),
    ),
};
