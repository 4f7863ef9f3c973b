// States' results, for people.

import { formatDuration } from '../base/limits.js';
import { hasChanged, type Report, type StateResult } from '../engine/report.js';
import type { Change } from '../engine/state.js';
import {
  type Colour,
  counted,
  type Priority,
  paint,
  print,
  printable,
  printableLines,
} from './output.js';
import type { Progress } from './progress.js';

const COLOUR_OF: Record<StateResult['status'], Colour> = {
  unchanged: 'dim',
  changed: 'green',
  'would-change': 'cyan',
  waiting: 'cyan',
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

export function summarise({ results, durationMs }: Report): string {
  const counts = Object.entries(COLOUR_OF).flatMap(([status, colour]) => {
    const count = results.filter((result) => result.status === status).length;
    return count > 0 ? paint(colour, `${count} ${status}`) : [];
  });
  const total = `${counted(results.length, 'state')} in ${formatDuration(durationMs)}`;
  return counts.length > 0 ? `${total}: ${counts.join(', ')}` : total;
}

/** What `--quiet` prints. */
export function hasChangedOrFailed(result: StateResult): boolean {
  return result.status === 'failed' || hasChanged(result);
}

/** Prints each state as it ends, and tells `progress` how far the run is. */
export class RunPrinter {
  readonly #working = new Set<string>();
  readonly #ended = new Set<string>();
  readonly #warned = new Set<string>();
  /** A write for each of many quick states would take longer than they do. */
  #unprinted: string[] = [];

  constructor(
    private readonly progress: Progress,
    total: number,
    private readonly isShown: (result: StateResult) => boolean,
  ) {
    progress.describe = () => {
      const [oldest] = this.#working;
      const others = this.#working.size > 1 ? `, and ${this.#working.size - 1} more` : '';
      return `${this.#ended.size}/${total}${oldest ? ` ${oldest}${others}` : ''}`;
    };
  }

  readonly onStart = (state: Named): void => {
    if (this.progress.isOn) this.#working.add(title(state));
  };

  readonly onResult = (result: StateResult): void => {
    if (this.progress.isOn) {
      this.#working.delete(title(result));
      this.#ended.add(title(result));
    }
    if (!this.isShown(result)) return;
    for (const warning of result.warnings) this.#warned.add(`${result.id}\n${warning}`);
    if (process.env.JOURNAL_STREAM) print(describeResult(result), priorityOf(result));
    else if (this.#unprinted.push(describeResult(result)) === 1) setImmediate(() => this.#flush());
  };

  finish(report: Report): void {
    this.#flush();
    this.progress.stop();
    const shown = report.results.filter(this.isShown);
    // Work that was left for after the run warns after its state was printed.
    for (const { id, warnings } of shown) {
      for (const warning of warnings) {
        if (!this.#warned.has(`${id}\n${warning}`)) print(describeWarning(warning));
      }
    }
  }

  #flush(): void {
    if (this.#unprinted.length === 0) return;
    this.progress.clear();
    print(this.#unprinted.splice(0).join('\n'));
  }
}
