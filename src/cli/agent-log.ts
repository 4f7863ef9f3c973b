// What the agent prints: text for people, or one line of JSON for each event.

import { HostStateError, messageOf } from '../base/errors.js';
import type { StateResult } from '../engine/report.js';
import type { BeaconEvent } from './beacons.js';
import {
  counted,
  type Priority,
  print,
  printable,
  printError,
  printJson,
  printWarning,
} from './output.js';
import { describeResult, priorityOf } from './results.js';

export class AgentLog {
  /** Until `ready`, which must be the first line. */
  #early: (() => void)[] | undefined = [];

  constructor(private readonly json: boolean) {}

  ready(): void {
    const early = this.#early ?? [];
    this.#early = undefined;
    this.#write({ type: 'ready' });
    for (const write of early) write();
  }

  result(result: StateResult): void {
    const priority = priorityOf(result);
    this.#write(
      { type: 'result', ...result },
      () => print(describeResult(result), priority),
      priority,
    );
  }

  beacon(event: BeaconEvent): void {
    this.#write({ type: 'beacon', ...event }, () =>
      print(printable(`${'beacon'.padEnd(12)} ${event.change} ${event.path} (${event.tag})`)),
    );
  }

  reloaded(states: number): void {
    this.#write({ type: 'reloaded', states }, () => print(`reloaded: ${counted(states, 'state')}`));
  }

  /** `id` is undefined for all states, but for those `staying` paused by name. */
  pause(type: 'paused' | 'resumed', id: string | undefined, staying: string[]): void {
    const all = `all states${staying.length > 0 ? ` but ${staying.join(', ')}` : ''}`;
    const line = `${type.padEnd(12)} ${printable(id ?? all)}`;
    this.#write({ type, id }, () => print(line, 'notice'), 'notice');
  }

  warning(message: string): void {
    printWarning(message);
    this.#write({ type: 'warning', message });
  }

  brokenFile(error: unknown): void {
    const message = messageOf(error);
    printError(`${message}\nthe last good files stay in force`);
    this.#write({
      type: 'error',
      code: error instanceof HostStateError ? error.code : 'ERR_UNEXPECTED',
      message,
    });
  }

  #write(event: object, printText?: () => void, priority?: Priority): void {
    if (this.#early) this.#early.push(() => this.#write(event, printText, priority));
    else if (this.json) printJson(event, priority);
    else printText?.();
  }
}
