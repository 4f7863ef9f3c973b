// What `render`, `grains` and `pillar` share.
import { HostStateError } from '../../base/errors.js';
import { traverse } from '../../sls/data.js';
import { limited } from '../../sls/jinja/run.js';
import { toBlockYaml } from '../../sls/jinja/serialize.js';
import { openWorkspace } from '../../sls/salt/load.js';
import type { Workspace } from '../../sls/salt/workspace.js';
import { type Dict, isDict, toPlain, type Value } from '../../sls/values.js';
import type { Flag, Invocation } from '../command.js';
import { settingsOf, sourcesFor } from '../load.js';
import { print, printableLines, printJson, printWarning } from '../output.js';

export const secretsFlag: Record<string, Flag> = {
  'show-secrets': { help: 'also show what came from the pillar' },
};

export async function inWorkspace<T>(
  invocation: Invocation,
  work: (workspace: Workspace) => T | Promise<T>,
): Promise<T> {
  const sources = sourcesFor(invocation);
  const result = await sources.whenClosed(async () =>
    work(await openWorkspace(settingsOf(invocation), sources)),
  );
  for (const warning of sources.warnings) printWarning(warning);
  return result;
}

/** All of `data`, or the part that the operand names. */
export function partOf(data: Dict, { operands: [key] }: Invocation): Value {
  const part = key === undefined ? data : traverse(data, key);
  if (part === undefined) throw new HostStateError('ENOENT', `${key} is not set`);
  return part;
}

/** A copy with each leaf changed. One that becomes undefined is left out. */
export function mapLeaves(
  value: Value,
  change: (leaf: Value) => Value | undefined,
): Value | undefined {
  if (!Array.isArray(value) && !isDict(value)) return change(value);
  const entries = [...value.entries()].flatMap(([key, item]): [Value, Value][] => {
    const changed = mapLeaves(item, change);
    return changed === undefined ? [] : [[key, changed]];
  });
  if (Array.isArray(value)) return entries.map(([, item]) => item);
  return entries.length > 0 || value.size === 0 ? new Map(entries) : undefined;
}

export function printData(value: Value, { json }: Invocation): void {
  if (json) printJson(toPlain(value));
  else
    print(
      printableLines(
        limited(() => toBlockYaml(value)),
        '',
      ),
    );
}
