// States' results, for people.

import { formatDuration, now } from '../base/limits.js';
import type { Report, StateResult } from '../engine/report.js';
import type { Change } from '../engine/state.js';
import {
  type Colour,
  counted,
  isTerminal,
  type Priority,
  paint,
  print,
  printable,
  printableLines,
  stdout,
} from './output.js';

const COLOUR_OF: Record<StateResult['status'], Colour> = {
  unchanged: 'dim',
  changed: 'green',
  'would-change': 'cyan',
  skipped: 'yellow',
  failed: 'red',
};
const INDENT = ' '.repeat(13);
const SLOW_MS = 1000;

type Named = Pick<StateResult, 'id' | 'kind' | 'name'>;

export function title({ id, kind, name }: Named): string {
  const isOwnId = id !== name && id !== `${kind}:${name}`;
  return printable(`${kind} ${name}${isOwnId ? ` (${id})` : ''}`);
}

export function describeChange({ field, from, to, diff }: Change): string {
  const show = (value: unknown): string =>
    typeof value === 'string' ? value : JSON.stringify(value ?? null).replace(/^null$/, 'none');
  const line = printable(`${field}: ${show(from)} → ${show(to)}`);
  return diff ? `${line}\n${INDENT}  ${printableLines(diff, `${INDENT}  `)}` : line;
}

function describeWarning(warning: string): string {
  return `${paint('yellow', 'warning:')} ${printableLines(warning, INDENT)}`;
}

export function describeResult(result: StateResult): string {
  const { status, changes, comment, warnings, error, durationMs } = result;
  const took = durationMs >= SLOW_MS ? paint('dim', ` ${formatDuration(durationMs)}`) : '';
  const code = error && status === 'failed' ? `${printable(error.code)}: ` : '';
  return [
    `${paint(COLOUR_OF[status], (result.isRepair ? 'repaired' : status).padEnd(12))} ${title(result)}${took}`,
    ...changes.map(describeChange),
    ...(comment ? [`${code}${printableLines(comment, INDENT)}`] : []),
    ...warnings.map(describeWarning),
  ].join(`\n${INDENT}`);
}

export function priorityOf({ status, warnings, isRepair }: StateResult): Priority | undefined {
  if (status === 'failed') return 'error';
  if (status === 'skipped' || status === 'would-change' || warnings.length > 0) return 'warning';
  return isRepair && 'notice';
}

function summarise({ results, durationMs }: Report): string {
  const counts = Object.entries(COLOUR_OF).flatMap(([status, colour]) => {
    const count = results.filter((result) => result.status === status).length;
    return count > 0 ? paint(colour, `${count} ${status}`) : [];
  });
  const total = `${counted(results.length, 'state')} in ${formatDuration(durationMs)}`;
  return counts.length > 0 ? `${total}: ${counts.join(', ')}` : total;
}

/** Prints each state as it ends and, on a terminal, a live line while one is slow. */
export class RunPrinter {
  readonly #working = new Map<string, number>();
  readonly #warned = new Set<string>();
  readonly #ticker = isTerminal() ? setInterval(() => this.#showSlowest(), 250).unref() : undefined;
  #isLive = false;
  /** A write for each of many quick states would take longer than they do. */
  #unprinted: string[] = [];

  readonly onStart = (state: Named): void => {
    if (this.#ticker) this.#working.set(title(state), now());
  };

  readonly onResult = (result: StateResult): void => {
    if (this.#ticker) this.#working.delete(title(result));
    for (const warning of result.warnings) this.#warned.add(`${result.id}\n${warning}`);
    if (process.env.JOURNAL_STREAM) print(describeResult(result), priorityOf(result));
    else if (this.#unprinted.push(describeResult(result)) === 1) setImmediate(() => this.#flush());
  };

  finish(report: Report): void {
    clearInterval(this.#ticker);
    this.#flush();
    this.#clearLiveLine();
    // Work that was left for after the run warns after its state was printed.
    for (const { id, warnings } of report.results) {
      for (const warning of warnings) {
        if (!this.#warned.has(`${id}\n${warning}`)) print(describeWarning(warning));
      }
    }
    print(`\n${summarise(report)}`);
  }

  #flush(): void {
    if (this.#unprinted.length === 0) return;
    this.#clearLiveLine();
    print(this.#unprinted.splice(0).join('\n'));
  }

  #showSlowest(): void {
    const [oldest] = this.#working;
    if (!oldest || now() - oldest[1] < SLOW_MS) return;
    const others = this.#working.size > 1 ? `, and ${this.#working.size - 1} more` : '';
    const line = `${`${Math.floor((now() - oldest[1]) / 1000)} s…`.padEnd(12)} ${oldest[0]}${others}`;
    stdout().write(`\r\x1b[K${line.slice(0, (stdout().columns || 80) - 1)}`);
    this.#isLive = true;
  }

  #clearLiveLine(): void {
    if (this.#isLive) stdout().write('\r\x1b[K');
    this.#isLive = false;
  }
}
