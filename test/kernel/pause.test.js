import { closeSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { defineState, file, keep } from 'hoststate';
import { expect, onTestFinished, test } from 'vitest';
import { soon } from '../beds/agent.js';
import { site } from '../beds/mounts.js';

const read = (path) => readFileSync(path, 'utf8');

async function keeping(root, states, options) {
  const keeper = await keep(states, { runDir: `${root}/run`, flapLimit: Infinity, ...options });
  onTestFinished(() => keeper.close());
  return keeper;
}

/** Resolves once the keeper has had time for whatever it would do. */
async function settled(keeper, root) {
  const probe = file({ path: `${root}/probe`, contents: `${Math.random()}` });
  await keeper.add(probe);
  await keeper.remove(probe);
}

test.for([
  ['its id', 'conf'],
  ['all', undefined],
])('a check that is under way changes nothing after a pause of %s', async ([, id]) => {
  const { root } = site();
  const path = `${root}/conf`;
  let onStart;
  const keeper = await keeping(root, [file({ id: 'conf', path, contents: 'kept' })], {
    onStart: (state) => state.id === 'conf' && onStart?.(),
  });
  for (let turns = 0; turns < 20; turns++) {
    const started = new Promise((resolve) => {
      onStart = resolve;
    });
    writeFileSync(path, 'drift');
    await started;
    // At another point of the check each time, but before the replacement has begun.
    let isActing = false;
    keeper.once('acting', () => {
      isActing = true;
    });
    for (let turn = 0; turn < turns % 4; turn++) await new Promise(setImmediate);
    keeper.pause(id);
    if (!isActing) {
      writeFileSync(path, 'by hand');
      await sleep(10);
      expect(read(path)).toBe('by hand');
    }
    keeper.removeAllListeners('acting').resume(id);
    await soon(() => read(path)).toBe('kept');
  }
});

test('a repair that waits for a writer does not go on after a pause', async () => {
  const { root } = site();
  const path = `${root}/conf`;
  const keeper = await keeping(root, [file({ id: 'conf', path, contents: 'kept' })]);
  const fd = openSync(path, 'w');
  writeFileSync(fd, 'by hand');
  await settled(keeper, root);
  keeper.pause('conf');
  closeSync(fd);
  await sleep(500);
  expect(read(path)).toBe('by hand');
  keeper.resume('conf');
  await soon(() => read(path)).toBe('kept');
});

test('a pause stops the later steps, also of a state that needs the paused one, and tells of the earlier', async () => {
  const { root } = site();
  const done = [];
  let [isBroken, hint, onStep] = [false];
  const twoSteps = defineState({
    kind: 'twoSteps',
    observe: () => isBroken,
    plan: (_, broken) =>
      broken ? ['a', 'b'].map((action) => ({ action, changes: [{ field: action }] })) : [],
    async act(_, { action }, context) {
      done.push(action);
      context.record({ field: `half of ${action}` });
      await onStep?.();
      isBroken &&= action !== 'b';
    },
    watch(_, context) {
      hint = context.hint;
      return () => {};
    },
  });
  const base = file({ id: 'base', path: `${root}/base`, contents: '' });
  const keeper = await keeping(root, [base, twoSteps({ requires: [base] })]);
  const results = [];
  keeper.on('result', (result) => results.push(result));
  onStep = () => keeper.pause('base');
  isBroken = true;
  hint();
  await soon(() => results).toMatchObject([
    { status: 'skipped', error: { code: 'ERR_PAUSED' }, changes: [{ field: 'half of a' }] },
  ]);
  await settled(keeper, root);
  expect(done).toEqual(['a']);
  onStep = undefined;
  keeper.resume('base');
  await soon(() => done).toEqual(['a', 'a', 'b']);
});

test.for([
  ['is renamed', ['other'], 'other'],
  ['is renamed, until its old id is resumed', ['other'], 'conf'],
  ['is dropped and put back', [undefined, 'conf'], 'conf'],
  ['is dropped and comes back under another id', [undefined, 'other'], 'other'],
])('a pause holds if its state %s', async ([, ids, resumed]) => {
  const { root } = site();
  const path = `${root}/conf`;
  const listOf = (id) => (id ? [file({ id, path, contents: 'kept' })] : []);
  const keeper = await keeping(root, listOf('conf'));
  keeper.pause('conf');
  writeFileSync(path, 'by hand');
  for (const id of ids) await keeper.update(listOf(id));
  expect([read(path), keeper.status().states[0].paused]).toEqual(['by hand', true]);
  keeper.resume(resumed);
  await soon(() => read(path)).toBe('kept');
  expect(keeper.status().states[0].paused).toBe(false);
});

test('a state can be paused as it is added', async () => {
  const { root } = site();
  const keeper = await keeping(root, []);
  const adding = keeper.add(file({ id: 'conf', path: `${root}/conf`, contents: '' }));
  keeper.pause('conf');
  expect((await adding).results[0].error.code).toBe('ERR_PAUSED');
});

test('a state that is edited during a pause is pending until it is checked', async () => {
  const { root } = site();
  const states = (contents) => [
    file({ id: 'conf', path: `${root}/conf`, contents }),
    file({ id: 'dependant', path: `${root}/dependant`, contents, requires: ['conf'] }),
    file({ id: 'same', path: `${root}/same`, contents: 'same', requires: ['conf'] }),
  ];
  const keeper = await keeping(root, states('old'));
  keeper.pause('conf');
  await keeper.update(states('new'));
  const isPending = keeper.status().states.map(({ status }) => status === 'pending');
  expect([keeper.status().converged, isPending]).toEqual([false, [true, true, false]]);
  keeper.resume();
  await soon(() => read(`${root}/dependant`)).toBe('new');
  await soon(() => keeper.status().converged).toBe(true);
});
