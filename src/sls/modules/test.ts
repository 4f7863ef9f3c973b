// Salt's test states, which only report.

import { HostStateError } from '../../base/errors.js';
import type { State, StateRef } from '../../engine/state.js';
import { defineState } from '../../states/define.js';
import { traverse } from '../data.js';
import { HIDDEN } from '../secrets.js';
import { isDict, type Value } from '../values.js';
import {
  type Argument,
  type Call,
  flag,
  NOT_NEEDED,
  type SaltFunction,
  to,
  word,
  words,
} from './arguments.js';

interface Wanted {
  name: string;
  changes: boolean;
  result: boolean;
  comment: string;
  warnings?: string[];
  watched: readonly StateRef[];
}

const PRETENDED = { field: 'testing', from: 'Unchanged', to: 'Something pretended to change' };

const report = defineState<Wanted, undefined>({
  kind: 'test',
  triggers: ({ watched }) => watched,
  // With one, it takes `needsMount`.
  footprint: () => ({}),
  observe: () => undefined,
  plan({ changes, result, comment, warnings = [], watched }, _, context) {
    const isDue = (changes && !context.repairing) || watched.some((one) => context.changed(one));
    const steps =
      isDue && context.done.length === 0
        ? [{ action: 'pretend', changes: [{ ...PRETENDED }] }]
        : [];
    if (result || (changes && steps.length > 0)) return { steps, comment, warnings };
    throw new HostStateError('ERR_STATE_FAILED', comment || 'Failure!');
  },
  act() {},
});

function declare(fields: Record<string, unknown>, call: Call): State {
  const secret = ['comment', 'text', 'warnings'].filter(
    (name) => call.args.get(name)?.origin.secret,
  );
  call.hide(...secret);
  const hidden = secret.map((name) =>
    name === 'warnings' ? [name, [HIDDEN]] : ['comment', HIDDEN],
  );
  const defaults = { changes: false, result: true, comment: '', watched: call.triggers };
  return report({ ...defaults, ...fields, ...Object.fromEntries(hidden) } as Wanted);
}

function reporting(fixed: Partial<Wanted>, own: Record<string, Argument> = {}): SaltFunction {
  return {
    nameField: 'name',
    watches: true,
    arguments: { comment: to('comment', word), ...own },
    declare: (fields, call) => declare({ ...fixed, ...fields }, call),
  };
}

const PILLAR_TYPES: Record<string, (value: Value) => boolean> = {
  present: () => true,
  boolean: (value) => typeof value === 'boolean',
  integer: (value) => typeof value === 'bigint' || Number.isInteger(value),
  string: (value) => typeof value === 'string',
  listing: Array.isArray,
  dictionary: isDict,
};

const checkPillar: SaltFunction = {
  nameField: 'name',
  arguments: {
    ...Object.fromEntries(Object.keys(PILLAR_TYPES).map((type) => [type, to(type, words)])),
    verbose: NOT_NEEDED,
  },
  declare(fields, call) {
    const faults = Object.entries(PILLAR_TYPES).flatMap(([type, fits]) =>
      ((fields[type] ?? []) as string[]).flatMap((key) => {
        const found = traverse(call.workspace.pillar, key) ?? null;
        if (found === null) return `the pillar key ${key} is missing`;
        return fits(found) ? [] : `the pillar key ${key} is no ${type}`;
      }),
    );
    return declare({ ...fields, result: faults.length === 0, comment: faults.join('; ') }, call);
  },
};

export const testFunctions: Record<string, SaltFunction> = {
  'test.nop': reporting({}),
  'test.succeed_without_changes': reporting({}),
  'test.succeed_with_changes': reporting({ changes: true }),
  'test.fail_without_changes': reporting({ result: false }),
  'test.fail_with_changes': reporting({ changes: true, result: false }),
  'test.configurable_test_state': reporting(
    { changes: true },
    { changes: to('changes', flag), result: to('result', flag), warnings: to('warnings', words) },
  ),
  'test.show_notification': reporting({}, { text: { ...to('comment', word), required: true } }),
  'test.check_pillar': checkPillar,
};
