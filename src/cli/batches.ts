// Hands each batch of `watch` or `tail` to standard output or to a command, and then commits it.
import { HostStateError, ignoring } from '../base/errors.js';
import { pause } from '../base/limits.js';
import { exponential } from '../base/retry.js';
import { pipeState } from '../binding/pipe.js';
import { EXIT, usageError } from './command.js';
import { printable, stdout } from './output.js';

/** After a signal, a reader has this long to take what is in the pipe. */
const LAST_DRAIN_MS = 1000;
const LONGEST_PAUSE_MS = 50;

export interface Source<Batch> extends AsyncIterable<Batch> {
  close(): Promise<void>;
}

export interface Delivery<Batch> {
  format(batch: Batch): string | Buffer;
  /** The program to run for each batch, with its arguments. Empty to print the batches. */
  argv: string[];
  /** Left out where nothing is remembered. */
  commit: (() => Promise<void>) | undefined;
  /** Called at a signal, to get the last batch on its way. */
  catchUp?(): Promise<void>;
}

// JSON leaves some characters as they are that a terminal would act on.
export function asJson(value: unknown): string {
  return printable(JSON.stringify(value).replaceAll('\x7f', '\\u007f'));
}

/** Resolves to false if the reader has gone. */
export function write(text: string | Buffer): Promise<boolean> {
  return new Promise((resolve, reject) => {
    stdout().write(text, (error?: NodeJS.ErrnoException | null) => {
      if (error && error.code !== 'EPIPE' && error.code !== 'ECONNRESET') reject(error);
      else resolve(!error);
    });
  });
}

/** Resolves to false if the reader has gone, or `signal` aborts, with some output unread. */
async function drain(signal: AbortSignal): Promise<boolean> {
  for (let tries = 1; ; tries++) {
    const state = pipeState(1);
    if (state !== 'unread' || signal.aborted) return state === 'drained';
    await pause(exponential(tries, 1, LONGEST_PAUSE_MS), signal);
  }
}

function runCommand([program = '', ...args]: string[], input: string | Buffer): Promise<void> {
  const { spawn } = process.getBuiltinModule('node:child_process');
  return new Promise((resolve, reject) => {
    const child = spawn(program, args, { stdio: ['pipe', 'inherit', 'inherit'] });
    child.on('error', ({ code }: NodeJS.ErrnoException) => {
      const why = code === 'ENOENT' ? 'there is no such program, and no shell is used' : code;
      reject(usageError(`can't run "${program}": ${why}`));
    });
    child.on('exit', (status, signal) => {
      child.stdin.destroy();
      if (status === 0) return resolve();
      const how = signal ? `was killed by ${signal}` : `exited with status ${status}`;
      const message = `${program} ${how}, so its batch was not committed`;
      reject(new HostStateError('ERR_COMMAND_FAILED', message));
    });
    // A command need not read its input.
    child.stdin?.on('error', () => {}).end(input);
  });
}

/** Runs until a signal, or until the reader goes. A second signal ends the process at once. */
export async function deliverBatches<Batch>(
  source: Source<Batch>,
  { format, argv, commit, catchUp }: Delivery<Batch>,
  onReady: () => unknown,
): Promise<number> {
  const giveUp = new AbortController();
  let handling: Promise<unknown> | undefined;
  let isStopping = false;

  const handle = async (batch: Batch): Promise<boolean> => {
    if (argv.length > 0) await runCommand(argv, format(batch));
    else if (!(await write(format(batch))) || (commit && !(await drain(giveUp.signal))))
      return false;
    // After a signal it may be closed by now, and the next run has this batch again.
    await commit?.().catch(ignoring('ERR_WATCHER_CLOSED'));
    return true;
  };
  const stop = async (): Promise<void> => {
    const timer = setTimeout(() => giveUp.abort(), LAST_DRAIN_MS).unref();
    if (catchUp) {
      // A source works out its next batch only when the one in hand is done.
      await handling?.catch(() => {});
      await catchUp();
      timer.refresh();
    }
    isStopping = true;
    await handling?.catch(() => {});
    await source.close();
  };
  process.once('SIGINT', stop).once('SIGTERM', stop);

  try {
    await onReady();
    for await (const batch of source) {
      const handled = handle(batch);
      handling = handled;
      if (!(await handled) || (isStopping && commit)) break;
    }
  } finally {
    await source.close();
  }
  return EXIT.ok;
}
