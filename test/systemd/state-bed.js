// What the tests of the service states share.
import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { apply, defineState } from 'hoststate';
import { makeBed, patient } from './bed.js';

export function makeStateBed(scope = 'system') {
  const bed = makeBed(scope);
  const runDir = `${bed.scratch}/run`;

  const defineText = defineState({
    kind: 'text',
    place: ({ path }) => ({ path, role: 'entry' }),
    observe: ({ path }) => existsSync(path) && readFileSync(path, 'utf8'),
    plan: ({ contents }, found) => (found === contents ? [] : [{ action: 'write' }]),
    act: ({ path, contents }) => void bed.write(path, contents),
  });
  let count = 0;
  /** A trigger that changes the first time it is applied. It makes its own parents. */
  const text = (path = `${bed.scratch}/config${++count}`, contents = 'new', more = {}) =>
    defineText({ path, contents, ...more });

  /** Applies the states, and gives the result of the last. */
  const last = async (states, options) =>
    (await apply([states].flat(), { runDir, ...patient, ...options })).results.at(-1);

  /** The same, expecting a status and the fields that changed. */
  const expectLast = async (states, status, fields = [], options = {}) => {
    const result = await last(states, options);
    const got = [result.status, result.changes.map(({ field }) => field)];
    assert.deepEqual(
      got,
      [status, fields],
      JSON.stringify({ ...result, expected: [status, fields] }),
    );
    return result;
  };
  return { ...bed, runDir, text, last, expectLast };
}
