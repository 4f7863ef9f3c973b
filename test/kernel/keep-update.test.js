// A keeper whose list changes: what counts as a repair, who waits, and what is left in runDir.
import fs from 'node:fs';
import { absent, defineState, ensure, file, keep, mounted, unmounted } from 'hoststate';
import { loadStates } from 'hoststate/sls';
import { expect, onTestFinished, test } from 'vitest';
import { soon } from '../beds/agent.js';
import { sh } from '../beds/kernel.js';
import { site } from '../beds/mounts.js';

async function kept(states, options) {
  const keeper = await keep(states, options);
  onTestFinished(() => keeper.close());
  return keeper;
}

test('an edited state is a change, as is the reaction to it, and later drift is a repair', async () => {
  const { root } = site();
  const load = (mode) => {
    const text = `d: {file.directory: [name: ${root}/d, mode: ${mode}]}\nw: {test.nop: [watch: [d]]}`;
    fs.writeFileSync(`${root}/a.sls`, text);
    return loadStates(`${root}/a.sls`);
  };
  const keeper = await kept(await load(750));
  const repairs = () => keeper.status().states.map((state) => state.repairs);
  const { results } = await keeper.update(await load(700));
  expect(results.map(({ status, isRepair }) => isRepair ?? status)).toEqual(['changed', 'changed']);
  expect(repairs()).toEqual([0, 0]);
  fs.chmodSync(`${root}/d`, 0o777);
  await soon(repairs).toEqual([1, 1]);
});

test('after an update, only its dependants wait for a state that hangs', async () => {
  const seen = [];
  const gates = new Map();
  const hold = (id) => {
    const gate = {};
    gate.passed = new Promise((resolve) => Object.assign(gate, { open: resolve }));
    gates.set(id, gate);
    onTestFinished(gate.open);
    return gate.open;
  };
  const step = defineState({
    kind: 'step',
    async observe({ id }) {
      await gates.get(id)?.passed;
      seen.push(id);
    },
    plan: () => [],
    act() {},
  });
  // As the states of an SLS file do, each comes after the one before.
  const inOrder = (...ids) =>
    ids.map((id, at) => ({
      ...step({ id, requires: id === 'needy' ? ['slow'] : [], timeoutMs: 300_000 }),
      after: ids.slice(Math.max(0, at - 1), at),
    }));
  const keeper = await kept(inOrder('slow', 'needy', 'old'));
  const endSlow = hold('slow');
  seen.length = 0;
  void keeper.update(inOrder('slow', 'needy', 'old'));
  await soon(() => seen).toEqual(['old']);

  const endFirst = hold('first');
  const updated = keeper.update(inOrder('first', 'slow', 'needy', 'old', 'last'));
  setTimeout(endFirst, 300);
  await soon(() => seen).toEqual(['old', 'first', 'old', 'last']);
  endSlow();
  expect((await updated).ok).toBe(true);
  expect(seen.at(-1)).toBe('needy');
});

function withRecords() {
  const { root, dir } = site();
  const runDir = `${root}/run`;
  const pair = (name) => [
    mounted({
      source: dir(`${name}-source`),
      target: `${root}/${name}/m`,
      options: 'bind',
      createTarget: true,
    }),
    file({ path: `${root}/${name}/key`, contents: 'hush', showChanges: false, parents: true }),
  ];
  const records = () => sh('find "$1" -type f', runDir).split('\n').filter(Boolean);
  return { root, runDir, pair, records };
}

test('the records of dropped states go once their mounts and files have, and no others', async () => {
  const { root, runDir, pair, records } = withRecords();
  const [a, b, c] = ['a', 'b', 'c'].map(pair);
  const keeper = await kept([...a, ...b, ...c], { runDir, fullPassMs: 200 });
  expect(records()).toHaveLength(6);
  await keeper.remove([...a, ...b]);
  // Lazily, since `remove` does not wait long for a look that is under way.
  sh('umount -l "$1/a/m"; rm "$1/a/key"', root);
  await soon(records).toHaveLength(4);
  sh('umount -l "$1/b/m"; rm "$1/b/key"', root);
  await keeper.close();
  expect(records()).toEqual([expect.stringMatching(/-c-/), expect.stringMatching(/-c-/)]);
});

test("the record of another namespace's mount stays, as does that of a file that is only covered", async () => {
  const { root, runDir, pair, records } = withRecords();
  const states = pair('a');
  const keeper = await kept(states, { runDir });
  await keeper.remove(states);
  sh(`sed -i 's/mnt:\\[/&9/' "$1"/run/mounts/*; umount -l "$1/a/m"; mount -t tmpfs t "$1/a"`, root);
  await keeper.close();
  expect(records()).toHaveLength(2);
});

test('absent and a recursive unmounted take the records of what lay below', async () => {
  const { root, runDir, pair, records } = withRecords();
  const top = mounted({ target: `${root}/a`, fstype: 'tmpfs', createTarget: true });
  await ensure([top, ...pair('a'), pair('b')[1], pair('c')[1]], { runDir });
  expect(records()).toHaveLength(4);
  await ensure(unmounted({ target: `${root}/a`, recursive: true, removeTarget: true }), { runDir });
  await ensure(
    [absent({ path: `${root}/b`, recursive: true }), absent({ path: `${root}/c/key` })],
    { runDir },
  );
  expect(records()).toEqual([]);
});
