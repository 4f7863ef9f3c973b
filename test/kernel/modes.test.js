// The modes whose number reads as another mode in decimal, such as 0o764, which is 500.
import { statSync } from 'node:fs';
import { directory, ensure, file } from 'hoststate';
import { expect, test } from 'vitest';
import { scratch } from '../beds/kernel.js';

test.for(['620', '670', '674', '764', '1204'])('the mode %s is set as a string', async (mode) => {
  const root = scratch();
  await ensure([directory({ path: `${root}/old`, mode: '700' })]);
  await ensure([
    directory({ path: `${root}/old`, mode }),
    directory({ path: `${root}/new`, mode }),
    file({ path: `${root}/parent/file`, contents: '', mode, parents: true, parentsMode: mode }),
  ]);
  const shown = ['old', 'new', 'parent', 'parent/file'].map((name) =>
    (statSync(`${root}/${name}`).mode & 0o7777).toString(8),
  );
  expect(shown).toEqual([mode, mode, mode, mode]);
});
