import { messageOf } from '../../base/errors.js';
import { addon } from '../../binding/load.js';
import { type Command, callOptions, EXIT, hostFlags } from '../command.js';
import { paint, print, printable, printJson } from '../output.js';
import { CHECKS, type Finding } from './checks.js';

const COLOURS = { ok: 'green', slower: 'yellow', missing: 'red' } as const;

type Named = Finding & { name: string };

function printFinding({ name, status, detail, fix }: Named): void {
  const head = `${paint(COLOURS[status], status.padEnd(9))}${detail ? name.padEnd(18) : name}`;
  print(`${head}${printable(detail ?? '')}`);
  if (fix) print(`${' '.repeat(27)}${paint('dim', `fix: ${printable(fix)}`)}`);
}

export const command: Command = {
  operands: '',
  arity: [0, 0],
  flags: {
    timeout: { value: 'TIME', help: 'how long each check may take (30s)' },
    ...hostFlags,
  },
  async run(invocation) {
    // If it can't be loaded, that one error says more than every check would.
    addon();
    const options = callOptions(invocation);
    const checks = await Promise.all(
      Object.entries(CHECKS).map(async ([name, check]): Promise<Named> => {
        try {
          return { name, ...(await check(options)) };
        } catch (error) {
          return { name, status: 'missing', detail: messageOf(error) };
        }
      }),
    );
    if (invocation.json) printJson({ checks });
    else checks.forEach(printFinding);
    return EXIT.ok;
  },
};
