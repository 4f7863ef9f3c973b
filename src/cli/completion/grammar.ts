// What may be typed where, in terms that no shell owns.
import type { CommandTable, Flag } from '../command.js';
import { COMMON_FLAGS } from '../invocation.js';

/** An operand, or the value of a flag. */
export interface Slot {
  /** As the help shows it, such as `FILE`. */
  name: string;
  /** A `word` is one of `choices`, and a `list` several with commas. `text` can't be completed. */
  kind: 'file' | 'directory' | 'word' | 'list' | 'text';
  choices: readonly string[];
}

export interface CommandGrammar {
  name: string;
  summary: string;
  flags: { name: string; help: string; multiple: boolean; slot: Slot | undefined }[];
  operands: Slot[];
  /** Whether the last operand may be repeated. */
  repeats: boolean;
  /** Whether a program may follow `--`. */
  runs: boolean;
}

/** The flags that stand in place of a command. */
export const PROGRAM_FLAGS = { '--help': 'list the commands', '--version': 'print the version' };

const PATH_KINDS: Record<string, Slot['kind']> = { FILE: 'file', PATH: 'file', DIR: 'directory' };

function slotOf(name: string, choices?: readonly string[]): Slot {
  if (choices) return { name, kind: name.includes(',') ? 'list' : 'word', choices };
  return { name, kind: PATH_KINDS[name] ?? 'text', choices: [] };
}

function flagsOf(flags: Record<string, Flag>): CommandGrammar['flags'] {
  return Object.entries(flags).map(([name, { help, multiple = false, value, choices }]) => ({
    name: `--${name}`,
    help,
    multiple,
    slot: value === undefined ? undefined : slotOf(value, choices),
  }));
}

function operandsOf(usage: string): Slot[] {
  const names = usage.match(/[\w|-]+/g) ?? [];
  return names.map((name) => slotOf(name, /^[a-z]/.test(name) ? name.split('|') : undefined));
}

/** Loads every command, since each has its own flags. */
export async function grammarOf(table: CommandTable): Promise<CommandGrammar[]> {
  const commands: CommandGrammar[] = [];
  for (const [name, [summary, load]] of Object.entries(table)) {
    const { flags, operands, runs } = (await load()).command;
    commands.push({
      name,
      summary,
      flags: flagsOf({ ...flags, ...COMMON_FLAGS }),
      operands: operandsOf(operands),
      repeats: operands.includes('…'),
      runs: runs !== undefined,
    });
  }
  const help: CommandGrammar = {
    name: 'help',
    summary: "print a command's flags",
    flags: [],
    operands: [slotOf('COMMAND', Object.keys(table))],
    repeats: false,
    runs: false,
  };
  return [...commands, help];
}
