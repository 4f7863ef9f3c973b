// Writing to the terminal. Text that came from a user or a disk goes through `printable` first.
import fs from 'node:fs';
import { printable } from '../base/printable.js';

export { printable };

/** `printable` for text of several lines, each after the first indented. */
export function printableLines(text: string, indent: string): string {
  return text.trimEnd().split('\n').map(printable).join(`\n${indent}`);
}

// Opening process.stdout costs a fifth of Node's start, so a short output goes without it. A pipe
// holds this much, so the writes don't wait for its reader.
let directBytes = 16_384;
let stream: NodeJS.WriteStream | undefined;
let failure: Error | undefined;
let errorStream: NodeJS.WriteStream | undefined;

/** Standard output as a stream. From now on `print` goes through it too. */
export function stdout(): NodeJS.WriteStream {
  // A reader that goes away, as `head` does, must not end a run half way.
  stream ??= process.stdout.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code !== 'EPIPE' && error.code !== 'ECONNRESET') failure ??= error;
  });
  return stream;
}

/** Why some output was lost, as on a full disk. */
export function outputFailure(): Error | undefined {
  return failure;
}

const PRIORITIES = { error: 3, warning: 4, notice: 5 } as const;
export type Priority = keyof typeof PRIORITIES;

/** Where that fd leads to the journal, each line starts with its priority, which journald takes off. */
function withPriority(text: string, priority: Priority | undefined, fd: number): string {
  if (!priority || !process.env.JOURNAL_STREAM) return text;
  const { dev, ino } = fs.fstatSync(fd, { bigint: true });
  return process.env.JOURNAL_STREAM === `${dev}:${ino}`
    ? text.replace(/^/gm, `<${PRIORITIES[priority]}>`)
    : text;
}

export function print(line: string, priority?: Priority): void {
  let rest = Buffer.from(`${withPriority(line, priority, 1)}\n`);
  directBytes -= rest.length;
  try {
    if (!stream && directBytes >= 0) rest = rest.subarray(fs.writeSync(1, rest));
  } catch {
    // The stream knows what to do about a pipe that is full or broken.
  }
  if (rest.length > 0) stdout().write(rest);
}

export function printError(message: string, priority: Priority = 'error'): void {
  // Nowhere is left to say that this failed, and it must not change the exit status.
  errorStream ??= process.stderr.on('error', () => {});
  errorStream.write(
    `${withPriority(`hoststate: ${printableLines(message, '  ')}`, priority, 2)}\n`,
  );
}

export function printWarning(message: string): void {
  printError(`warning: ${message}`, 'warning');
}

/** As in "1 state" and "2 states". */
export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** One JSON document on one line. */
export function printJson(value: unknown, priority?: Priority): void {
  // JSON leaves some characters as they are that a terminal would act on.
  print(printable(JSON.stringify(value).replaceAll('\x7f', '\\u007f')), priority);
}

const COLOURS = { red: 31, green: 32, yellow: 33, cyan: 36, dim: 2 } as const;
export type Colour = keyof typeof COLOURS;

let isDevice: boolean | undefined;

export function isTerminal(): boolean {
  isDevice ??= fs.fstatSync(1).isCharacterDevice();
  return isDevice && stdout().isTTY === true && process.env.TERM !== 'dumb';
}

export function paint(colour: Colour, text: string): string {
  return isTerminal() && !process.env.NO_COLOR ? `\x1b[${COLOURS[colour]}m${text}\x1b[0m` : text;
}

/** Prints rows in aligned columns; the first row is the header. */
export function printTable(rows: string[][]): void {
  const cells = rows.map((row) => row.map(printable));
  const widths: number[] = [];
  for (const row of cells) {
    for (const [column, cell] of row.entries()) {
      widths[column] = Math.max(widths[column] ?? 0, cell.length);
    }
  }
  const lines = cells.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join('  ')
      .trimEnd(),
  );
  print([paint('dim', lines[0] ?? ''), ...lines.slice(1)].join('\n'));
}
