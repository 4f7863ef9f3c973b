import { HostStateError } from '../base/errors.js';

import type { CallOptions, Host } from '../base/limits.js';

export const EXIT = { ok: 0, failed: 1, badInput: 2, drift: 3 } as const;

/** One `--flag`. With `value` it takes one, shown in the help under that name. */
export interface Flag {
  help: string;
  /** The shell completes paths for `FILE`, `PATH` and `DIR`, and a list of `choices` for `A,B`. */
  value?: string;
  choices?: readonly string[];
  multiple?: boolean;
}

/** A parsed command line. `--json`, `--debug` and `--help` belong to every command. */
export interface Invocation {
  operands: string[];
  /** The program after `--` and its arguments, for a command that `runs` one. */
  argv: string[];
  json: boolean;
  /** What `hostFlags` name, once the command runs. */
  host?: Host | undefined;
  has(flag: string): boolean;
  value(flag: string): string | undefined;
  values(flag: string): string[];
}

export interface Command {
  /** As the help shows them, such as `FILE…`. The shell completes lower-case words, as in `a|b`. */
  operands: string;
  /** The fewest and the most operands. */
  arity: [number, number];
  /** The help for `-- COMMAND`, if that may follow the operands. */
  runs?: string;
  flags: Record<string, Flag>;
  /** Resolves to the exit status. A thrown error is printed; bad input exits 2, and all else 1. */
  run(invocation: Invocation): Promise<number>;
}

/** A command is loaded only when it runs. */
export type CommandEntry = [summary: string, load: () => Promise<{ command: Command }>];
export type CommandTable = Record<string, CommandEntry>;

export const hostFlags: Record<string, Flag> = {
  'host-pid': { value: 'PID', help: 'work in the mount namespace and root of this process' },
  'host-root': { value: 'DIR', help: 'work below this directory, as if it were /' },
};

export function usageError(message: string): HostStateError {
  return new HostStateError('ERR_USAGE', message);
}

const UNIT_MS: Record<string, number> = {
  ms: 1,
  s: 1000,
  m: 60_000,
  h: 3_600_000,
  d: 86_400_000,
  min: 60_000,
};

/** A flag such as `--timeout 30s` or `--for 1h30m`, in milliseconds. A bare number is seconds. */
export function durationFlag(invocation: Invocation, flag: string): number | undefined {
  const given = invocation.value(flag);
  if (given === undefined) return undefined;
  let ms = 0;
  const rest = given
    .replace(/^[\d.]+$/, '$&s')
    .replace(/(\d+(?:\.\d+)?) ?(ms|min|[smhd]) ?/gy, (_, amount, unit) => {
      ms += Number(amount) * (UNIT_MS[unit] ?? 0);
      return '';
    });
  if (rest !== '' || !(ms > 0))
    throw usageError(`--${flag} takes a time such as 500ms, 30s or 1h30m, not "${given}"`);
  return ms;
}

/** A flag that takes one of a few words. */
export function choiceFlag<Word extends string>(
  invocation: Invocation,
  flag: string,
  choices: readonly Word[],
): Word | undefined {
  const given = invocation.value(flag);
  const word = choices.find((choice) => choice === given);
  if (given === word) return word;
  const words = `${choices.slice(0, -1).join(', ')} or ${choices.at(-1)}`;
  throw usageError(`--${flag} takes ${words}, not "${given}"`);
}

/** From `--timeout` and `hostFlags`. */
export function callOptions(invocation: Invocation): CallOptions {
  return { timeoutMs: durationFlag(invocation, 'timeout'), host: invocation.host };
}
