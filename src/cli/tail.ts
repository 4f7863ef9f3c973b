import { pathToBytes } from '../base/bytes.js';
import { tail } from '../watch/load-tail.js';
import type { TailLine, TailOptions } from '../watch/tail/types.js';
import { asJson, deliverBatches } from './batches.js';
import {
  type Command,
  callOptions,
  choiceFlag,
  durationFlag,
  hostFlags,
  type Invocation,
  usageError,
} from './command.js';
import { printable, printError, stdout } from './output.js';

const FROM_CHOICES = ['start', 'end'] as const;

function readOptions(invocation: Invocation): TailOptions {
  const most = invocation.value('max-line-bytes');
  if (most !== undefined && !/^\d+$/.test(most))
    throw usageError(`--max-line-bytes takes a whole number, not "${most}"`);
  return {
    from: choiceFlag(invocation, 'from', FROM_CHOICES),
    checkpoint: invocation.value('checkpoint'),
    maxLineBytes: most === undefined ? undefined : Number(most),
    olddir: invocation.value('olddir'),
    pollMs: durationFlag(invocation, 'poll-interval'),
    ...callOptions(invocation),
  };
}

/** A program gets a line's exact bytes. A terminal gets nothing that it would act on. */
function lineFormat(invocation: Invocation): (line: TailLine) => string {
  if (invocation.json) return asJson;
  const text =
    invocation.argv.length === 0 && stdout().isTTY
      ? (line: string): string => line.split('\t').map(printable).join('\t')
      : (line: string): string => line;
  if (!invocation.has('with-path')) return ({ line }) => text(line);
  return ({ path, line }) => `${printable(path.replaceAll('\\', '\\\\'))}\t${text(line)}`;
}

async function run(invocation: Invocation): Promise<number> {
  const options = readOptions(invocation);
  const lines = await tail(invocation.operands, options);
  lines.on('error', ({ message }) => printError(printable(message)));
  const asLine = lineFormat(invocation);
  return deliverBatches(
    lines,
    {
      format: (batch) => pathToBytes(`${batch.map(asLine).join('\n')}\n`),
      argv: invocation.argv,
      commit: options.checkpoint === undefined ? undefined : () => lines.commit(),
    },
    () => process.stderr.write('hoststate: watching\n'),
  );
}

export const command: Command = {
  operands: 'FILE…',
  arity: [1, Infinity],
  runs: 'run this for each batch of lines, which it gets on its input',
  flags: {
    ...hostFlags,
    checkpoint: { value: 'FILE', help: 'go on from what the last run handled' },
    from: {
      value: 'WHERE',
      choices: FROM_CHOICES,
      help: 'where to begin in the files that exist: start or end (end)',
    },
    'with-path': { help: "put the file's path and a tab before each line" },
    'max-line-bytes': { value: 'N', help: 'split a longer line (1048576)' },
    olddir: { value: 'DIR', help: 'where rotated files go, as in logrotate' },
    'poll-interval': { value: 'TIME', help: 'the pause between two looks at a network mount (1s)' },
    timeout: { value: 'TIME', help: 'how long opening, a read or a commit may take (30s)' },
  },
  run,
};
