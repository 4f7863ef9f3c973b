import { HostStateError } from '../../base/errors.js';
import { LackingGrain } from '../../sls/values.js';
import { type Command, EXIT, hostFlags } from '../command.js';
import { dataFlags } from '../load.js';
import { printError } from '../output.js';
import { inWorkspace, mapLeaves, partOf, printData } from './data.js';

export const command: Command = {
  operands: '[KEY]',
  arity: [0, 1],
  flags: { grains: dataFlags.grains, ...hostFlags },
  async run(invocation) {
    const part = partOf(await inWorkspace(invocation, ({ grains }) => grains), invocation);
    const lacking: LackingGrain[] = [];
    const given = mapLeaves(part, (leaf) =>
      leaf instanceof LackingGrain ? void lacking.push(leaf) : leaf,
    );
    if (given === undefined)
      throw new HostStateError('ERR_UNSUPPORTED_STATE', `${lacking[0]?.message}`);
    printData(given, invocation);
    if (lacking.length > 0)
      printError(
        `not supported: ${lacking
          .map(({ name }) => name)
          .sort()
          .join(', ')}`,
        'notice',
      );
    return EXIT.ok;
  },
};
