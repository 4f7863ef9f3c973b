// Results narrow by their status.
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { projectRoot } from '../beds/kernel.js';
import { typeErrors } from './examples.js';
import { emptyFolder } from './support.js';

const NARROW = `
import { apply, directory, type EnsureError, ensure, HostStateError, keep, type StateResult } from 'hoststate';
import { probe } from 'hoststate/mount';
import type { FileChange } from 'hoststate/watch';

// An editor offers the literals of a union, which a plain string would have swallowed.
type Offers<Code> = [Extract<Code, 'EBUSY' | 'ERR_TIMEOUT'>] extends [never] ? false : true;
const offers = <Code>(_: Code): Offers<Code> => true as Offers<Code>;
const why = (result: StateResult): string =>
  result.status === 'failed' || result.status === 'skipped' ? result.error.message : '';
declare const error: HostStateError, failure: EnsureError;
offers(error.code) satisfies true;

const keeper = await keep([], { onResult: (one) => one.status === 'failed' && one.error.code });
keeper.on('result', (one) => one.status === 'failed' && one.error.code);
await apply([], { onResult: why });
for (const { results } of [await apply([]), await ensure([]), keeper.report, failure.report,
  await keeper.update([]), await keeper.add([])]) {
  results.map(why);
  const [first] = results;
  if (first?.status === 'failed') offers(first.error.code) satisfies true;
  for (const one of results) {
    if (one.status === 'failed') offers(one.error.code) satisfies true;
    // @ts-expect-error Only some have an error.
    else one.error.code;
  }
  results.filter((one) => one.status === 'failed').map(({ error }) => error.code);
}

const one = directory({ path: '/a' });
await apply(one);
await (await keep(one)).update(one);
try {
  await ensure(one);
} catch (thrown) {
  if (thrown instanceof HostStateError) thrown.report?.results.map(why);
}
declare const change: FileChange;
if (change.type === 'moved') change.from satisfies string;
change.from satisfies string | undefined;

const probed = await probe('/');
if (probed.state === 'ok') probed.usage.freeBytes satisfies number;
else offers(probed.code) satisfies true;
`;

const folder = emptyFolder(afterAll, join(projectRoot, '.cache'));

test('code that narrows a result compiles', () => {
  const blocks = [{ page: 'NARROW', text: NARROW, line: 0, language: 'ts' }];
  expect([...typeErrors(blocks, folder).values()].flat()).toEqual([]);
});
