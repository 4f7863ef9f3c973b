import { defineState, keep } from 'hoststate';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Backoff } from '../../src/engine/backoff.js';
import { formatMetrics } from '../../src/engine/metrics.js';
import { relate } from '../../src/engine/state.js';

const soon = (look) => expect.poll(look, { timeout: 60_000, interval: 5 });

/** Switches in memory, which say so whenever they are touched, by us too. */
function world() {
  const on = new Set();
  const hints = new Map();
  const log = [];
  const touch = (id) => hints.get(id)?.hint();
  const lamp = defineState({
    kind: 'lamp',
    async observe({ id, look }) {
      log.push(`look ${id}`);
      await look?.();
      return on.has(id);
    },
    plan: (_, isOn) => (isOn ? [] : [{ action: 'switch' }]),
    async act({ id, during }) {
      touch(id);
      await during?.();
      log.push(`act ${id}`);
      on.add(id);
      touch(id);
    },
    watch({ id, arm }, context) {
      arm?.();
      log.push(`arm ${id}`);
      hints.set(id, context);
      return () => hints.get(id) === context && hints.delete(id);
    },
  });
  async function start(states, options) {
    const keeper = await keep(states, options);
    onTestFinished(() => keeper.close());
    const results = [];
    keeper.on('result', ({ id, status }) => results.push(`${status} ${id}`));
    return { keeper, results };
  }
  const sabotage = (id) => on.delete(id) && touch(id);
  return { on, hints, log, lamp, start, sabotage };
}

test('arms before the first look, repairs on a hint, and its own changes cause no loop', async () => {
  const { lamp, start, log, sabotage } = world();
  const { keeper, results } = await start([lamp({ id: 'a' }), lamp({ id: 'b' })]);
  // The look that a state's own change brings may come after the first pass.
  await soon(() => log.length).toBeGreaterThanOrEqual(10);
  expect(log.filter((entry) => entry.endsWith('a'))).toEqual([
    'arm a',
    'look a',
    'act a',
    'look a',
    'look a',
  ]);
  expect(keeper.report).toMatchObject({ ok: true, changed: true });
  log.length = 0;
  sabotage('a');
  await soon(() => results).toEqual(['changed a']);
  expect(log).toEqual(['look a', 'act a', 'look a', 'look a']);
  expect(keeper.status()).toMatchObject({
    converged: true,
    states: [{ repairs: 1, lastRepairMs: expect.any(Number) }, { repairs: 0 }],
  });
});

test('dependants follow a repair, and a requisite is made sure of before a dependant acts', async () => {
  const { lamp, start, log, on, sabotage } = world();
  const { results } = await start([lamp({ id: 'a' }), lamp({ id: 'b', requires: ['a'] })]);
  on.delete('b');
  sabotage('a');
  await soon(() => results.length).toBe(2);
  on.delete('a');
  sabotage('b');
  await soon(() => results.length).toBe(4);
  expect(log.filter((entry) => entry.startsWith('act')).join()).toBe(
    'act a,act b,act a,act b,act a,act b',
  );
});

test('a failing state is tried again until it works, and its dependant then runs', async () => {
  const { lamp, start } = world();
  let tries = 0;
  const during = () => ++tries < 4 && Promise.reject(new Error('not yet'));
  const { keeper } = await start([lamp({ id: 'a', during }), lamp({ id: 'b', requires: ['a'] })], {
    retryMs: 10,
  });
  expect(keeper.report.results[1].status).toBe('skipped');
  await soon(() => keeper.status()).toMatchObject({
    converged: true,
    states: [{ failures: 3 }, { failures: 0 }],
  });
});

test('hints do not cut a back-off short, but resume does', async () => {
  const { lamp, start, hints } = world();
  const during = vi.fn(() => Promise.reject(new Error('no')));
  const { keeper } = await start([lamp({ id: 'a', during }), lamp({ id: 'b' })], {
    retryMs: 1e6,
    maxRetryMs: 1e6,
  });
  hints.get('a').hint();
  await new Promise((resolve) => setImmediate(resolve));
  expect([during.mock.calls.length, keeper.status().states[0].retryInMs > 1e5]).toEqual([1, true]);
  keeper.resume('a');
  await soon(() => during.mock.calls.length).toBe(2);
});

test('the wait doubles, with jitter, up to its cap', () => {
  const backoff = new Backoff({ retryMs: 100, maxRetryMs: 1000, flapLimit: 3 });
  const shares = [100, 200, 400, 800, 1000, 1000].map((most) => {
    backoff.record({ status: 'failed' }, true, 0);
    return backoff.notBefore / most;
  });
  expect(shares.filter((share) => share < 0.5 || share > 1)).toEqual([]);
  expect(new Set(shares).size).toBe(shares.length);
});

test('flapping is reported and slowed, what needs it waits, and calm ends it', async () => {
  const { lamp, start, sabotage, on } = world();
  const states = [lamp({ id: 'a' }), lamp({ id: 'b', requires: ['a'] }), lamp({ id: 'c' })];
  const { keeper } = await start(states, { flapLimit: 3, retryMs: 1e6, maxRetryMs: 1e6 });
  const flapping = [];
  keeper.on('flapping', (result) => flapping.push(result)).on('result', () => sabotage('a'));
  sabotage('a');
  await soon(() => flapping).toMatchObject([
    { id: 'a', warnings: [expect.stringContaining('flapping')] },
  ]);
  sabotage('b');
  sabotage('c');
  await soon(() => [...on]).toEqual(['c']);
  expect(keeper.status().states[0]).toMatchObject({ flapping: true, repairs: 3 });

  const backoff = new Backoff({ retryMs: 1, maxRetryMs: 1, flapLimit: 2 });
  for (const time of [0, 5000]) backoff.record({ status: 'changed', durationMs: 1 }, true, time);
  expect([backoff.isFlapping(6000), backoff.isFlapping(16_000)]).toEqual([true, false]);
});

test('a hung state holds up only its dependants, a listener nothing, and neither holds up close', async () => {
  const { lamp, start, sabotage, on } = world();
  let isHung = false;
  const look = () => isHung && new Promise(() => {});
  const states = [
    lamp({ id: 'a', look, timeoutMs: Infinity }),
    lamp({ id: 'b', requires: ['a'] }),
    lamp({ id: 'c' }),
  ];
  const { keeper, results } = await start(states);
  keeper.on('result', () => new Promise(() => {}));
  isHung = true;
  sabotage('b');
  for (const count of [1, 2]) {
    sabotage('c');
    await soon(() => results.length).toBe(count);
  }
  await keeper.close();
  expect([...on].sort()).toEqual(['a', 'c']);
});

test('a dry run reports drift once, repairs nothing, and says when it has gone', async () => {
  const { lamp, start, sabotage, on, hints } = world();
  on.add('a');
  const { keeper, results } = await start([lamp({ id: 'a' })], { dryRun: true, fullPassMs: 5 });
  sabotage('a');
  await soon(() => results).toEqual(['would-change a']);
  expect([on.size, keeper.status().converged]).toEqual([0, false]);
  on.add('a');
  hints.get('a').hint();
  await soon(() => results).toEqual(['would-change a', 'unchanged a']);
});

test('the full pass finds what no event announced, and a state that cannot be watched is polled', async () => {
  const { lamp, start, on } = world();
  await start([lamp({ id: 'a' })], { fullPassMs: 10 });
  const arm = () => {
    throw new Error('no watches left');
  };
  const { keeper } = await start([lamp({ id: 'b', arm })], { probeIntervalMs: 10 });
  expect(keeper.report.results[0].warnings).toEqual([expect.stringContaining('no watches left')]);
  on.clear();
  await soon(() => on.size).toBe(2);
});

test('pause holds a state and its dependants, and resume catches up', async () => {
  const { lamp, start, sabotage, on } = world();
  const { keeper } = await start([
    lamp({ id: 'disk' }),
    lamp({ id: 'b', requires: ['disk'] }),
    lamp({ id: 'c' }),
  ]);
  keeper.pause('disk');
  for (const id of ['disk', 'b', 'c']) sabotage(id);
  await soon(() => [...on]).toEqual(['c']);
  keeper.resume('disk');
  await soon(() => on.size).toBe(3);

  keeper.pause();
  sabotage('c');
  await new Promise((resolve) => setImmediate(resolve));
  expect([on.has('c'), keeper.status().paused]).toEqual([false, true]);
  keeper.resume();
  await soon(() => on.size).toBe(3);
  expect(() => keeper.pause('dsk')).toThrow('did you mean "disk"');
});

test('update swaps the list, undoes nothing, and keeps the old one if the new is invalid', async () => {
  const { lamp, start, sabotage, on, hints } = world();
  const { keeper } = await start([lamp({ id: 'old' }), lamp({ id: 'stays' })]);
  await expect(keeper.update([lamp({ id: 'x', requires: ['x'] })])).rejects.toThrow('cycle');
  sabotage('stays');
  await soon(() => keeper.status().states[1].repairs).toBe(1);
  const { results } = await keeper.update([lamp({ id: 'stays' }), lamp({ id: 'new' })]);
  expect(results.map(({ status }) => status)).toEqual(['unchanged', 'changed']);
  expect([[...on].sort(), [...hints.keys()].sort()]).toEqual([
    ['new', 'old', 'stays'],
    ['new', 'stays'],
  ]);
  sabotage('stays');
  await soon(() => keeper.status().states[0].repairs).toBe(2);
});

test('close lets a change end, reports it, and disarms', async () => {
  const { lamp, start, sabotage, hints } = world();
  const controller = new AbortController();
  let isArmed = false;
  const during = () =>
    isArmed && new Promise((resolve) => setTimeout(resolve, 300, controller.abort()));
  const { keeper, results } = await start([lamp({ id: 'a', during })], {
    signal: controller.signal,
  });
  isArmed = true;
  sabotage('a');
  await soon(() => controller.signal.aborted).toBe(true);
  await keeper.close();
  expect([results, hints.size]).toEqual([['changed a'], 0]);
  await expect(keeper.update([])).rejects.toMatchObject({ code: 'ERR_CLOSED' });
});

test('a name stays one label in the metrics', () => {
  const state = {
    id: 'a"\n\\',
    kind: 'k',
    name: '/\udcff',
    status: 'changed',
    paused: false,
    flapping: false,
    repairs: 2,
    failures: 0,
    totalRepairMs: 5,
  };
  const lines = formatMetrics({ converged: true, states: [state] }, true).split('\n');
  expect(lines).toContain(
    'hoststate_repair_seconds_sum{id="a\\"\\n\\\\",kind="k",name="/\\\\xff"} 0.005',
  );
  expect(lines.filter((line) => !/^(# |hoststate_\w+(\{.*\})? [\d.]+$|$)/.test(line))).toEqual([]);
});

test('what runs once runs each time that its onChanges or onFail is met', async () => {
  const { lamp, start, on, sabotage } = world();
  const ran = [];
  const once = defineState({
    kind: 'once',
    observe() {},
    plan: (_, __, { repairing, done }) => (repairing || done.length > 0 ? [] : [{ action: 'run' }]),
    act: ({ id }) => void ran.push(id),
  });
  let isBroken = false;
  const during = () => {
    if (isBroken) throw new Error('broken');
  };
  on.add('a').add('b');
  await start([
    lamp({ id: 'a' }),
    lamp({ id: 'b', during }),
    relate(once({ id: 'changed' }), { onChanges: ['a'] }),
    relate(once({ id: 'failed' }), { onFail: ['b'] }),
  ]);
  expect(ran).toEqual([]);
  for (const count of [1, 2]) {
    sabotage('a');
    await soon(() => ran).toEqual(Array(count).fill('changed'));
  }
  isBroken = true;
  sabotage('b');
  await soon(() => ran).toEqual(['changed', 'changed', 'failed']);
});
