import { parseArgs } from 'node:util';
import { nearestWord } from '../base/fields.js';
import { type Command, type Flag, type Invocation, usageError } from './command.js';

export const COMMON_FLAGS: Record<string, Flag> = {
  json: { help: 'print JSON' },
  debug: { help: 'print a stack trace with an error' },
  verbose: { help: 'print each state, syscall and bus call to stderr' },
  help: { help: "print the command's flags" },
};

export const RUNS = '-- COMMAND…';

/** A summary or a flag's help, to stand by itself. */
export function sentence(text: string): string {
  return `${text[0]?.toUpperCase()}${text.slice(1)}.`;
}

export function commandHelp(name: string, summary: string, command: Command): string {
  const rows = Object.entries({ ...command.flags, ...COMMON_FLAGS }).map(
    ([flag, { value, help }]) => `  ${`--${flag} ${value ?? ''}`.padEnd(24)} ${help}`,
  );
  if (command.runs) rows.push(`  ${RUNS.padEnd(24)} ${command.runs}`);
  const usage = `Usage: hoststate ${name} ${command.operands}`.trimEnd();
  return [
    `${usage} [FLAG…]${command.runs ? ` [${RUNS}]` : ''}`,
    '',
    sentence(summary),
    '',
    ...rows,
  ].join('\n');
}

/** Removes what follows `--` from the operands. Before the first operand, `--` only ends the flags. */
function takeArgv({ runs }: Command, tokens: { kind: string }[], operands: string[]): string[] {
  const end = tokens.findIndex(({ kind }) => kind === 'option-terminator');
  const before = tokens.slice(0, end).filter(({ kind }) => kind === 'positional').length;
  if (!runs || end < 0 || before === 0) return [];
  if (!operands[before]) throw usageError('-- needs a command after it');
  return operands.splice(before);
}

export function parseInvocation(name: string, command: Command, args: string[]): Invocation {
  const flags = new Map(Object.entries({ ...command.flags, ...COMMON_FLAGS }));
  const options = Object.fromEntries(
    [...flags].map(([flag, { value }]) => [flag, { type: value ? 'string' : 'boolean' } as const]),
  );
  const { tokens, positionals } = parseArgs({
    args,
    options: { ...options, help: { type: 'boolean', short: 'h' } },
    strict: false,
    tokens: true,
  });

  const given = new Map<string, string[]>();
  for (const token of tokens) {
    if (token.kind !== 'option') continue;
    const flag = flags.get(token.name);
    if (!flag) {
      const nearest = nearestWord(token.name, flags.keys());
      const help = nearest ? `did you mean --${nearest}?` : `see \`hoststate ${name} --help\``;
      throw usageError(`unknown flag ${token.rawName}; ${help}`);
    }
    // Otherwise `--fstab --dry-run` would swallow the flag and make a real run.
    const lacksValue = !token.value || (!token.inlineValue && token.value.startsWith('--'));
    if (flag.value && lacksValue) throw usageError(`${token.rawName} needs ${flag.value}`);
    if (!flag.value && token.value !== undefined)
      throw usageError(`${token.rawName} takes no value`);
    const values = given.get(token.name) ?? [];
    if (values.length > 0 && !flag.multiple) throw usageError(`${token.rawName} is given twice`);
    given.set(token.name, token.value === undefined ? values : [...values, token.value]);
  }

  const argv = takeArgv(command, tokens, positionals);
  const [fewest, most] = command.arity;
  if (!given.has('help') && (positionals.length < fewest || positionals.length > most)) {
    throw usageError(`usage: hoststate ${name} ${command.operands}`);
  }
  return {
    operands: positionals,
    argv,
    json: given.has('json'),
    has: (flag) => given.has(flag),
    value: (flag) => given.get(flag)?.[0],
    values: (flag) => given.get(flag) ?? [],
  };
}
