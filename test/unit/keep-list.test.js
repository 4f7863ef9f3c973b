// A keeper whose list changes while it works.
import fc from 'fast-check';
import { defineState, keep } from 'hoststate';
import { describe, expect, onTestFinished, test } from 'vitest';
import { runs, seed } from '../beds/seeds.js';

const soon = (look) => expect.poll(look, { timeout: 60_000, interval: 2 });
const turn = () => new Promise((resolve) => setImmediate(resolve));
const statuses = ({ results }) => results.map(({ id, status }) => `${status} ${id}`);
const SLOW_RETRY = { retryMs: 1e6, maxRetryMs: 1e6 };

/** Switches in memory. `hooks` holds, by "look ID" or "act ID", what to wait for at that point. */
function world() {
  const on = new Set();
  const hints = new Map();
  const hooks = new Map();
  const log = [];
  const lamp = defineState({
    kind: 'lamp',
    place: ({ path, role = 'entry' }) => path && { path, role },
    claims: ({ colour }) => ({ colour }),
    triggers: ({ after = [] }) => after,
    async observe({ id }) {
      log.push(`look ${id}`);
      await hooks.get(`look ${id}`)?.();
      return on.has(id);
    },
    plan({ after = [] }, isOn, context) {
      const isFired = context.done.length === 0 && after.some((one) => context.changed(one));
      return isOn && !isFired ? [] : [{ action: 'switch' }];
    },
    async act({ id }) {
      await hooks.get(`act ${id}`)?.();
      log.push(`act ${id}`);
      on.add(id);
    },
    watch({ id }, context) {
      hints.set(id, context);
      return () => hints.get(id) === context && hints.delete(id);
    },
  });
  async function start(states, options) {
    const keeper = await keep(states, options);
    onTestFinished(() => keeper.close());
    log.length = 0;
    return keeper;
  }
  function sabotage(id) {
    on.delete(id);
    hints.get(id)?.hint();
  }
  /** Breaks a state, and stops its repair at `point`. Gives the function that lets it go on. */
  function holdAt(point, id) {
    return new Promise((resolve) => {
      hooks.set(`${point} ${id}`, () => hooks.delete(`${point} ${id}`) && new Promise(resolve));
      sabotage(id);
    });
  }
  const fail = (id) => hooks.set(`act ${id}`, () => Promise.reject(new Error('no')));
  return { on, hints, hooks, log, lamp, start, sabotage, holdAt, fail };
}

describe('update', () => {
  test.for([
    ['the same', {}],
    ['another', { colour: 'red' }],
  ])('loses no trigger that is mid-change, with %s declaration', async ([, fields]) => {
    const { lamp, start, holdAt, log } = world();
    const service = () => lamp({ id: 'service', after: ['config'] });
    const keeper = await start([lamp({ id: 'config' }), service()]);
    const release = await holdAt('act', 'config');
    const updating = keeper.update([lamp({ id: 'config', ...fields }), service()]);
    release();
    await updating;
    expect(log.filter((entry) => entry.startsWith('act'))).toEqual(['act config', 'act service']);
  });

  test('keeps the back-off of the same declaration, and ends that of another', async () => {
    const { lamp, start, fail, log } = world();
    const states = (colour) => {
      const base = lamp({ id: 'base' });
      const same = lamp({ id: 'same', requires: [base], bytes: Buffer.from('x'), list: [/x/] });
      return [base, same, lamp({ id: 'other', colour }), lamp({ id: 'user', requires: [same] })];
    };
    for (const id of ['same', 'other']) fail(id);
    const keeper = await start(states('red'), SLOW_RETRY);
    const report = await keeper.update(states('blue'));
    expect(statuses(report).join()).toBe('unchanged base,failed same,failed other,skipped user');
    expect(log).toEqual(['look base', 'look other']);
    expect(keeper.status().states.map(({ failures }) => failures)).toEqual([0, 1, 2, 0]);
  });

  test('holds a new state back until a dropped one of its subject has ended', async () => {
    const { lamp, start, holdAt, log } = world();
    const keeper = await start([lamp({ id: 'old', path: '/p' })]);
    const release = await holdAt('act', 'old');
    const updating = keeper.update([lamp({ id: 'new', path: '/p' }), lamp({ id: 'free' })]);
    await soon(() => log).toContain('act free');
    expect(log).not.toContain('look new');
    release();
    expect(statuses(await updating)).toEqual(['changed new', 'changed free']);
  });
});

describe.for([
  ['update', (keeper) => keeper.update([])],
  ['remove', (keeper) => keeper.remove(['a'])],
])('a state that %s drops', ([, drop]) => {
  test('has ended its change by then, which is reported', async () => {
    const { lamp, start, holdAt, log, hints } = world();
    const keeper = await start([lamp({ id: 'a' })]);
    keeper.on('result', ({ status }) => log.push(status));
    const release = await holdAt('act', 'a');
    const dropping = drop(keeper).then(() => log.push('dropped'));
    for (let count = 0; count < 10; count++) await turn();
    release();
    await dropping;
    expect([log, hints.size]).toEqual([['look a', 'act a', 'look a', 'changed', 'dropped'], 0]);
  });

  test('begins no change, and a look that hangs is not waited for', async () => {
    const { lamp, start, holdAt, log } = world();
    const keeper = await start([lamp({ id: 'a', timeoutMs: Infinity })]);
    const release = await holdAt('look', 'a');
    await drop(keeper);
    release();
    await turn();
    expect([log, keeper.status().states]).toEqual([['look a'], []]);
  });
});

describe('add', () => {
  test('looks at the new states and what they need, also while another hangs', async () => {
    const { lamp, start, holdAt, log, sabotage, on } = world();
    const keeper = await start(['hung', 'base', 'idle'].map((id) => lamp({ id })));
    await holdAt('look', 'hung');
    const report = await keeper.add([lamp({ id: 'new', requires: ['base'] })]);
    expect(statuses(report)).toEqual(['changed new']);
    expect(log).toEqual(['look hung', 'look base', 'look new', 'act new', 'look new']);
    sabotage('new');
    await soon(() => on.has('new')).toBe(true);
  });

  test('many at once each get their own report, however often their requisite is asked', async () => {
    const { lamp, start } = world();
    const keeper = await start([lamp({ id: 'base' })]);
    const add = (id) => keeper.add(lamp({ id, requires: ['base'] })).then(statuses);
    const ids = Array.from({ length: 60 }, (_, index) => `${index}`);
    const reports = await Promise.all(ids.slice(0, 30).map(add));
    for (const id of ids.slice(30)) reports.push(await add(id));
    expect(reports).toEqual(ids.map((id) => [`changed ${id}`]));
  });

  test('of a mount that fails holds up what is kept below it, until it is removed', async () => {
    const { lamp, start, fail } = world();
    const keeper = await start([lamp({ id: 'below', path: '/m/d' })], SLOW_RETRY);
    fail('m');
    await keeper.add([lamp({ id: 'm', path: '/m', role: 'mount' })]);
    await soon(() => keeper.status().states[0].status).toBe('skipped');
    await keeper.remove('m');
    await soon(() => keeper.status().converged).toBe(true);
  });

  test('that is removed before its turn is reported as cut short', async () => {
    const { lamp, start, log } = world();
    const keeper = await start([]);
    const [report] = await Promise.all([keeper.add([lamp({ id: 'a' })]), keeper.remove(['a'])]);
    expect([report.results[0].error.code, log]).toEqual(['ERR_ABORTED', []]);
  });
});

test.for([
  [
    'a kept id',
    (keeper, lamp) => keeper.add([lamp({ id: 'x' }), lamp({ id: 'disk' })]),
    'two states',
  ],
  [
    'an unknown requisite',
    (keeper, lamp) => keeper.add(lamp({ requires: ['dsk'] })),
    'mean "disk"',
  ],
  ['a cycle', (keeper, lamp) => keeper.add(lamp({ id: 'x', requires: ['x'] })), 'cycle'],
  [
    'a contradiction',
    (keeper, lamp) => keeper.add(lamp({ path: '/d', colour: 'blue' })),
    'contradict',
  ],
  ['what is no state', (keeper) => keeper.add([{}]), 'not a state'],
  ['an unknown id', (keeper) => keeper.remove(['user', 'dsk']), 'did you mean "disk"'],
  ['what is no id', (keeper) => keeper.remove([7]), 'states or ids'],
  ['a state that is needed', (keeper) => keeper.remove(['disk']), '"user" refers to "disk"'],
])('%s is refused, and nothing changes', async ([, change, message]) => {
  const { lamp, start, log } = world();
  const disk = lamp({ id: 'disk', path: '/d', colour: 'red' });
  const keeper = await start([disk, lamp({ id: 'user', requires: [disk] })]);
  await expect(change(keeper, lamp)).rejects.toThrow(message);
  await turn();
  expect([keeper.status().states.map(({ id }) => id), log]).toEqual([['disk', 'user'], []]);
  await keeper.remove([disk, 'user']);
  await keeper.close();
  await expect(change(keeper, lamp)).rejects.toMatchObject({ code: 'ERR_CLOSED' });
});

test('whatever is added, removed and broken meanwhile, each call ends and all converges', async () => {
  const path = fc.array(fc.constantFrom('a', 'b'), { minLength: 1, maxLength: 3 });
  const operation = fc.record({
    does: fc.constantFrom('add', 'add', 'add', 'remove', 'update', 'break', 'break'),
    path: path.map((names) => `/${names.join('/')}`),
    role: fc.constantFrom('entry', 'mount'),
    pick: fc.nat(99),
    needs: fc.boolean(),
    ticks: fc.nat(30),
  });
  const operations = fc.array(operation, { maxLength: 25, size: 'max' });
  const property = fc.asyncProperty(
    operations,
    fc.integer({ min: 1, max: 3 }),
    async (all, concurrency) => {
      const { lamp, on, hints, hooks, sabotage } = world();
      const keeper = await keep([], {
        concurrency,
        flapLimit: Infinity,
        retryMs: 1,
        maxRetryMs: 1,
      });
      let list = [];
      const calls = [];
      const gone = new Set();
      const actsOfTheGone = [];
      const add = (id, { path, role, needs, ticks }, picked) => {
        hooks.set(`act ${id}`, async () => {
          if (ticks % 2) await turn();
          if (gone.has(id)) actsOfTheGone.push(id);
          if (role !== 'mount') return;
          for (const { wanted } of list)
            if (wanted.path.startsWith(`${path}/`)) sabotage(wanted.id);
        });
        list = [...list, lamp({ id, path, role, requires: needs && picked ? [picked] : [] })];
        calls.push(keeper.add(list.slice(-1)));
      };
      const drop = (does, picked) => {
        list = list.filter((state) => state !== picked);
        const dropping = does === 'remove' ? keeper.remove([picked]) : keeper.update(list);
        calls.push(dropping.then(() => gone.add(picked.id)));
      };
      for (const [index, step] of all.entries()) {
        const { does, pick, ticks } = step;
        const picked = list[pick % list.length];
        const isNeeded = list.some(({ requires }) => requires.includes(picked));
        if (does === 'add') add(`${index}`, step, picked);
        else if (picked && (does === 'break' || isNeeded)) sabotage(picked.id);
        else if (picked) drop(does, picked);
        for (let tick = 0; tick < ticks; tick++) await (tick === 25 ? turn() : null);
      }
      await Promise.all(calls);
      const ids = list.map(({ id }) => id);
      await soon(() => keeper.status().converged && ids.every((id) => on.has(id))).toBe(true);
      expect([actsOfTheGone, [...hints.keys()].sort()]).toEqual([[], ids.sort()]);
      await keeper.close();
    },
  );
  await fc.assert(property, { seed, numRuns: runs(150) });
});

test('changes of a long list are made in the order that they were asked for', async () => {
  const { lamp, start } = world();
  const many = Array.from({ length: 1500 }, (_, id) => lamp({ id: `${id}` }));
  const keeper = await start([]);
  const outcomes = await Promise.allSettled([
    keeper.update(many),
    keeper.update([...many, many[0]]),
    keeper.add(lamp({ id: 'last', requires: ['7'] })),
    keeper.remove('0'),
  ]);
  expect(outcomes.map(({ status }) => status).join()).toBe(
    'fulfilled,rejected,fulfilled,fulfilled',
  );
  const ids = keeper.status().states.map(({ id }) => id);
  expect([ids.length, ids[0], ids.at(-1)]).toEqual([1500, '1', 'last']);
});
