import { findHolders } from '../mount/holders.js';
import { type Command, durationFlag, EXIT } from './command.js';
import { print, printable, printError, printJson, printTable } from './output.js';

export const command: Command = {
  operands: 'PATH',
  arity: [1, 1],
  flags: { timeout: { value: 'TIME', help: 'how long to look (30s)' } },
  async run(invocation) {
    const [path = ''] = invocation.operands;
    const holders = await findHolders(path, { timeoutMs: durationFlag(invocation, 'timeout') });
    if (invocation.json) {
      printJson({ holders, holdersComplete: holders.complete });
      return EXIT.ok;
    }
    const rows = holders.map((one) => [
      `${one.pid ?? '-'}`,
      one.command ?? one.device ?? '-',
      one.kind,
      one.path,
    ]);
    if (rows.length > 0) printTable([['PID', 'COMMAND', 'KIND', 'PATH'], ...rows]);
    else print(`no holder of ${printable(path)} was found`);
    if (!holders.complete)
      printError('some processes could not be seen; run as root, outside any container');
    return EXIT.ok;
  },
};
