import { redactLine } from '../../mount/secrets.js';
import { formatUnsupported } from '../../sls/problems.js';
import { findOperand, reportingUnsupportedFirst } from '../../sls/salt/load.js';
import { slsNameOf } from '../../sls/tree.js';
import { type Command, EXIT, hostFlags } from '../command.js';
import { dataFlags, rootFlag, settingsOf } from '../load.js';
import { print, printableLines, printError, printJson } from '../output.js';
import { inWorkspace, secretsFlag } from './data.js';

export const command: Command = {
  operands: 'FILE',
  arity: [1, 1],
  flags: {
    root: { ...rootFlag, help: 'the top of the Salt tree' },
    ...dataFlags,
    ...secretsFlag,
    ...hostFlags,
  },
  async run(invocation) {
    const { source, unsupported } = await inWorkspace(invocation, (workspace) =>
      reportingUnsupportedFirst(workspace, async () => {
        const file = findOperand(
          invocation.operands[0] as string,
          settingsOf(invocation),
          workspace.sources,
        );
        const rendered = await workspace.renderFile(file, new Map([['sls', slsNameOf(file)]]));
        return { ...rendered, unsupported: workspace.unsupported };
      }),
    );
    const text = invocation.has('show-secrets')
      ? source.text
      : (source.withoutSecrets?.() ?? source.text).replace(/.+/g, redactLine);
    if (invocation.json) printJson({ text, unsupported });
    else print(printableLines(text, ''));
    for (const one of unsupported) printError(formatUnsupported(one));
    return unsupported.length > 0 ? EXIT.badInput : EXIT.ok;
  },
};
