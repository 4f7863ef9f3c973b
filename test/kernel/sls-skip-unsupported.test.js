// A file that a skipped state names is left to Salt.
import { existsSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { site } from '../beds/mounts.js';
import { load } from '../unit/sls-helpers.js';

const APPENDED = 'ours\nappended\n';
const APPEND = 'theirs: {file.append: [name: @/etc/conf, text: appended]}';

/** Applies these lines, with `@` for the root. Gives each state's status by its ID. */
async function applyLines(...lines) {
  const { root, dir, run } = site();
  writeFileSync(`${dir('etc')}/conf`, APPENDED);
  writeFileSync(`${root}/other`, APPENDED);
  symlinkSync('etc', `${root}/link`);
  const text = lines.join('\n').replaceAll('@', root);
  const { results, ok } = await run(await load(text, { skipUnsupported: true }));
  expect(ok).toBe(true);
  expect(readFileSync(`${root}/etc/conf`, 'utf8')).toBe(APPENDED);
  return { root, results, ...Object.fromEntries(results.map(({ id, status }) => [id, status])) };
}

test.for([
  'file.managed: [name: @/etc/conf, contents: ours]',
  'file.managed: [name: @/link//conf, contents: ours]',
  'file.absent: [name: @/etc/conf]',
  'file.absent: [name: @/link/conf]',
  'file.absent: [name: @/etc/]',
  'file.symlink: [name: @/etc/conf, target: /nowhere, force: True]',
])('%s is skipped with the file.append', async (state) => {
  const { results } = await applyLines(`ours: {${state}}`, APPEND);
  expect(results[0]).toMatchObject({
    status: 'skipped',
    comment: expect.stringMatching(/etc\/conf", which the skipped file.append at .*main.sls:2/),
  });
});

test.for([
  'file.managed: [name: @/etc/conf, mode: 600]',
  'file.managed: [name: @/etc/conf, contents: ours, replace: False, mode: 600]',
  'file.managed: [name: @/etc/conf2, contents: ours]',
])('%s loses nothing, and runs', async (state) => {
  expect((await applyLines(`ours: {${state}}`, APPEND)).ours).toBe('changed');
});

test('the source of a skipped copy stays', async () => {
  const copy = 'theirs: {file.copy: [name: @/new, source: @/etc/conf]}';
  expect((await applyLines(copy, 'ours: {file.absent: [name: @/etc/conf]}')).ours).toBe('skipped');
});

test('the files of its dependants are left too, and it sets off no onfail', async () => {
  const { root, ...statuses } = await applyLines(
    'ours: {file.managed: [name: @/etc/conf, contents: ours]}',
    APPEND,
    'needs: {file.managed: [name: @/other, mode: 600, require: [ours]]}',
    'removes: {file.absent: [name: @/other, require: [], onchanges: [changes]]}',
    'changes: test.succeed_with_changes',
    'rescue: {test.succeed_with_changes: [onfail: [ours]]}',
  );
  expect(statuses).toMatchObject({ needs: 'skipped', removes: 'skipped', rescue: 'skipped' });
  expect(existsSync(`${root}/other`)).toBe(true);
});
