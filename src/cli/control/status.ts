import { HostStateError } from '../../base/errors.js';
import { formatDuration } from '../../base/limits.js';
import { isConverged } from '../../engine/record.js';
import { type Command, EXIT } from '../command.js';
import { counted, print, printable, printableLines, printJson } from '../output.js';
import { describeChange, title } from '../results.js';
import { askNamedAgents, controlFlags, type Reply } from './client.js';
import { noSuchState, statesNamed } from './names.js';
import type { AgentStatus } from './protocol.js';

const INDENT = ' '.repeat(13);
const WORDS: Record<string, string> = { unchanged: 'ok', changed: 'ok', 'would-change': 'drifted' };

const timeOf = (ms: number): string => new Date(ms).toISOString().replace(/\.\d+/, '');
const pauseOf = (until: number | undefined): string =>
  until ? `paused until ${timeOf(until)}` : 'paused';

function describeState(state: AgentStatus['states'][number], isAllPaused: boolean): string {
  const { status, result, lastRepair, retryInMs } = state;
  const notes = [
    state.paused && !isAllPaused && pauseOf(state.pausedUntil),
    state.flapping && 'flapping',
  ].filter(Boolean);
  const error = WORDS[status] ? undefined : result?.error;
  const changesOf = (changes: NonNullable<typeof result>['changes']): string =>
    changes.map(({ diff, ...change }) => describeChange(change)).join(', ');
  return [
    `${(WORDS[status] ?? status).padEnd(12)} ${title(state)}${notes.map((note) => ` [${note}]`).join('')}`,
    status === 'would-change' && result && changesOf(result.changes),
    status === 'waiting' && result && printable(result.comment),
    error && printableLines(`${error.code}: ${error.message}`, INDENT),
    retryInMs !== undefined && `next try in ${formatDuration(retryInMs)}`,
    lastRepair &&
      `${counted(state.repairs, 'repair')}, the last at ${timeOf(lastRepair.at)}: ${changesOf(lastRepair.changes)}`,
  ]
    .filter(Boolean)
    .join(`\n${INDENT}`);
}

function describeAgent(reply: Reply<AgentStatus>): string {
  if ('error' in reply) return printable(`agent ${reply.pid}: ${reply.error.message}`);
  const { files, states, converged, dryRun, paused, pausedUntil, broken, warnings } = reply.value;
  const skipped = states.filter((state) => state.unsupported).length;
  const notes = [
    counted(states.length, 'state'),
    converged ? 'converged' : 'not converged',
    skipped > 0 && `${skipped} skipped as unsupported`,
    dryRun && 'dry run',
    paused && pauseOf(pausedUntil),
  ];
  return [
    printable(`agent ${reply.pid} (${files.join(' ')}): ${notes.filter(Boolean).join(', ')}`),
    ...(broken ? [`the last good files are in force: ${printableLines(broken, '  ')}`] : []),
    ...warnings.map((warning) => `warning: ${printable(warning)}`),
    ...states.map((state) => describeState(state, paused)),
  ].join('\n');
}

/** The replies with only the states that `word` names. An agent that did not answer may have one. */
function about(word: string, all: Reply<AgentStatus>[]): Reply<AgentStatus>[] {
  const replies = all.flatMap((reply): Reply<AgentStatus>[] => {
    if ('error' in reply) return [reply];
    const states = statesNamed(word, reply.value.states);
    const converged = !reply.value.broken && states.every(isConverged);
    return states.length > 0 ? [{ ...reply, value: { ...reply.value, states, converged } }] : [];
  });
  if (replies.length > 0) return replies;
  const known = all.flatMap((reply) => ('value' in reply ? reply.value.states : []));
  throw new HostStateError('ERR_INVALID_ARGUMENT', noSuchState(word, known));
}

export const command: Command = {
  operands: '[ID]',
  arity: [0, 1],
  flags: controlFlags,
  async run(invocation) {
    const [word] = invocation.operands;
    const all = await askNamedAgents<AgentStatus>(invocation, { command: 'status' });
    const replies = word === undefined ? all : about(word, all);
    const converged = replies.every((reply) => 'value' in reply && reply.value.converged);
    if (invocation.json)
      printJson({
        converged,
        agents: replies.map((reply) => ('value' in reply ? reply.value : reply)),
      });
    else print(replies.map(describeAgent).join('\n\n'));
    return converged ? EXIT.ok : EXIT.failed;
  },
};
