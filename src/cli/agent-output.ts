// The agent's stdout and stderr. Node's own streams block on a stopped terminal, end the process
// when a write fails, and keep it alive for as long as a pipe is full.
import fs from 'node:fs';
import { now } from '../base/limits.js';
import { counted, stdout } from './output.js';

const MOST_UNREAD_BYTES = 16 * 2 ** 20;
const LONGEST_RETRY_MS = 500;
const LAST_WAIT_MS = 2000;

/**
 * An fd on which a write never waits. Node has set O_NONBLOCK on a pipe or socket, but whoever
 * shares that fd can clear the flag, so a pipe is opened anew, as a terminal must be.
 */
function withoutBlocking(stream: NodeJS.WriteStream & { fd: number }): number {
  const { O_WRONLY, O_NONBLOCK, O_NOCTTY } = fs.constants;
  if (!stream.isTTY && !fs.fstatSync(stream.fd).isFIFO()) return stream.fd;
  try {
    return fs.openSync(`/proc/self/fd/${stream.fd}`, O_WRONLY | O_NONBLOCK | O_NOCTTY);
  } catch {
    return stream.fd;
  }
}

/** Holds what can't be written now, up to a limit, and tries again. Lines stay whole and in order. */
class Backlog {
  #writing: Buffer = Buffer.alloc(0);
  #waiting: Buffer[] = [];
  #bytes = 0;
  #droppedLines = 0;
  #retry: NodeJS.Timeout | undefined;
  #retryMs = 1;
  #giveUpAt = Infinity;

  constructor(
    private readonly fd: number,
    private readonly onDropped: (lines: number) => void,
  ) {}

  write(bytes: Buffer): void {
    // Dropping goes on until the backlog is out, so that there is one gap and the warning marks it.
    if (this.#droppedLines > 0 || this.#bytes > MOST_UNREAD_BYTES) {
      this.#droppedLines += bytes.toString('latin1').split('\n').length - 1;
      return;
    }
    this.#waiting.push(bytes);
    this.#bytes += bytes.length;
    // Under heavy output the timer may be late, so a reader that keeps up is served here.
    if (!this.#retry || this.#waiting.length % 64 === 0) this.#flush();
  }

  /** From now on, a reader that stalls no longer keeps the process alive for long. */
  end(): void {
    this.#giveUpAt = now() + LAST_WAIT_MS;
    this.#flush();
  }

  #flush(): void {
    clearTimeout(this.#retry);
    this.#retry = undefined;
    try {
      while (this.#bytes > 0) {
        if (this.#writing.length === 0) this.#writing = Buffer.concat(this.#waiting.splice(0));
        const written = fs.writeSync(this.fd, this.#writing);
        this.#writing = this.#writing.subarray(written);
        this.#bytes -= written;
        this.#retryMs = 1;
      }
    } catch (error) {
      // A full disk may get room, and a FIFO another reader, but neither is worth waiting for at the end.
      const isSlow = (error as NodeJS.ErrnoException).code === 'EAGAIN';
      if (isSlow ? now() > this.#giveUpAt : this.#giveUpAt < Infinity) return;
      this.#retry = setTimeout(() => this.#flush(), this.#retryMs);
      this.#retryMs = Math.min(this.#retryMs * 2, LONGEST_RETRY_MS);
      return;
    }
    const lines = this.#droppedLines;
    this.#droppedLines = 0;
    if (lines > 0) this.onDropped(lines);
  }
}

/**
 * From now on no write to stdout or stderr waits or fails, not even a state module's `console.log`
 * or a warning of Node's. Call the returned function when the agent has stopped.
 */
export function guardOutput(warn: (message: string) => void): () => void {
  const backlogs = new Map<string, Backlog>();
  const streams = { stdout: stdout() as typeof process.stdout, stderr: process.stderr };
  for (const [name, stream] of Object.entries(streams)) {
    // After `2>&1` they share one, or a line of one could land within a line of the other.
    const { dev, ino } = fs.fstatSync(stream.fd, { bigint: true });
    const backlog =
      backlogs.get(`${dev}:${ino}`) ??
      new Backlog(withoutBlocking(stream), (lines) =>
        warn(`dropped ${counted(lines, 'line')} that ${name} did not take`),
      );
    backlogs.set(`${dev}:${ino}`, backlog);
    Object.assign(stream, {
      _writev: undefined,
      _write(chunk: string | Buffer, encoding: BufferEncoding, done: () => void): void {
        backlog.write(
          typeof chunk === 'string' ? Buffer.from(chunk, encoding) : Buffer.from(chunk),
        );
        done();
      },
    });
  }
  return () => {
    for (const backlog of backlogs.values()) backlog.end();
  };
}
