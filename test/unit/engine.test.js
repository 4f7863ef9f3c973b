import fc from 'fast-check';
import { apply, defineState, directory, mounted, unmounted, validate } from 'hoststate';
import { describe, expect, test, vi } from 'vitest';
import { relate } from '../../src/engine/state.js';
import { runs, seed } from '../beds/seeds.js';

/** A kind of state that lives in memory, and a log of when each acted. */
function world() {
  const values = new Map();
  const log = [];
  const setting = defineState({
    kind: 'setting',
    place: ({ path, role = 'entry' }) => path && { path, role },
    triggers: ({ on = [] }) => on,
    observe: ({ id }) => values.get(id),
    plan: ({ to = 1, role }, from) =>
      from === to
        ? []
        : [{ action: 'set', changes: [{ field: role ? 'mounted' : 'value', from, to }] }],
    async act({ id, to = 1, during }, _step, context) {
      log.push(`+${id}`);
      await during?.(context);
      values.set(id, to);
      log.push(`-${id}`);
    },
  });
  return { values, log, setting };
}

const fail = () => Promise.reject(new Error('out of luck'));
const never = () => new Promise(() => {});
const statuses = ({ results }) => results.map(({ status }) => status);

describe('the cycle', () => {
  test('changes once, reports from and to, and does nothing in a dry run', async () => {
    const { setting, log } = world();
    const states = [setting({ id: 'a', to: 2 })];
    expect(await apply(states, { dryRun: true })).toMatchObject({
      ok: true,
      changed: true,
      results: [{ status: 'would-change' }],
    });
    expect(log).toEqual([]);
    expect((await apply(states)).results[0]).toEqual({
      ...{ id: 'a', kind: 'setting', name: 'a', status: 'changed', comment: '', warnings: [] },
      changes: [{ field: 'value', from: undefined, to: 2 }],
      durationMs: expect.any(Number),
    });
    expect(await apply(states)).toMatchObject({ ok: true, changed: false });
  });

  test('an act that does not help is ERR_NOT_CONVERGED', async () => {
    const futile = defineState({
      kind: 'futile',
      observe() {},
      plan: () => [{ action: 'try' }],
      act() {},
    });
    expect((await apply([futile({})])).results[0].error.code).toBe('ERR_NOT_CONVERGED');
  });

  test('a state that ignores its limit ends all the same, and then acts no further', async () => {
    const acted = [];
    let release;
    const stuck = defineState({
      kind: 'stuck',
      observe() {},
      plan: () => [{ action: 'first' }, { action: 'second' }],
      act: (_, { action }) =>
        acted.push(action) &&
        new Promise((resolve) => {
          release = resolve;
        }),
    });
    const { results } = await apply([stuck({ timeoutMs: 5 })]);
    release();
    await new Promise((resolve) => setImmediate(resolve));
    expect([results[0].error.code, results[0].changes, acted]).toEqual([
      'ERR_TIMEOUT',
      [],
      ['first'],
    ]);
  });

  test('an abort stops the waiting and skips the rest', async () => {
    const { setting } = world();
    const controller = new AbortController();
    const first = setting({ id: 'a', during: () => never(controller.abort()) });
    const report = await apply([first, setting({ id: 'b', requires: [first] })], {
      signal: controller.signal,
    });
    expect([report.ok, statuses(report)]).toEqual([false, ['failed', 'skipped']]);
    expect(report.results.map(({ error }) => error.code)).toEqual(['ERR_ABORTED', 'ERR_ABORTED']);
  });

  test('a listener that throws does not end the run', async () => {
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
    const { setting } = world();
    const report = await apply([setting({ id: 'a' }), setting({ id: 'b', requires: ['a'] })], {
      onResult: fail,
    });
    expect([statuses(report), warn.mock.calls.length]).toEqual([['changed', 'changed'], 2]);
    warn.mockRestore();
  });

  test('shared resources are made once and closed, and work for afterwards runs once', async () => {
    const { setting, log } = world();
    const during = (context) => {
      context.shared(
        'bus',
        () => log.push('open'),
        () => log.push('close'),
      );
      context.afterRun('reload', async () => log.push('reload'));
    };
    await apply([setting({ id: 'a', during }), setting({ id: 'b', during, requires: ['a'] })]);
    expect(log).toEqual(['+a', 'open', '-a', '+b', '-b', 'reload', 'close']);
  });
});

describe('order', () => {
  test('the dependants of a failure are skipped and name the cause; others run', async () => {
    const { setting } = world();
    const report = await apply([
      setting({ id: 'c', requires: ['b'] }),
      setting({ id: 'b', requires: ['a'] }),
      setting({ id: 'a', during: fail }),
      setting({ id: 'other' }),
    ]);
    expect(statuses(report)).toEqual(['skipped', 'skipped', 'failed', 'changed']);
    expect(report.results[0].error).toMatchObject({
      code: 'ERR_REQUISITE_FAILED',
      message: expect.stringMatching(/"b".*"a" failed: out of luck/),
    });
  });

  test('stuck states do not keep the others from starting, unless concurrency is set', async () => {
    const { setting, log } = world();
    let release;
    const gate = new Promise((resolve) => {
      release = resolve;
    });
    const waiting = Array.from({ length: 100 }, (_, index) =>
      setting({ id: `${index}`, during: () => gate }),
    );
    expect((await apply([...waiting, setting({ id: 'last', during: release })])).ok).toBe(true);
    log.length = 0;
    await apply(
      ['x', 'y'].map((id) => setting({ id })),
      { concurrency: 1 },
    );
    expect(log).toEqual(['+x', '-x', '+y', '-y']);
  });

  test('a declared order wins over the one that paths imply, and the hidden state is looked at again', async () => {
    const { setting, values, log } = world();
    const below = setting({ id: 'below', path: '/m/below' });
    const mount = setting({
      id: 'mount',
      path: '/m',
      role: 'mount',
      requires: [below],
      during: () => values.delete('below'),
    });
    const { results } = await apply([setting({ id: 'user', requires: [mount] }), mount, below]);
    expect(log.filter((entry) => entry[0] === '+')).toEqual([
      '+below',
      '+mount',
      '+below',
      '+user',
    ]);
    expect(results[2].changes).toHaveLength(2);
  });

  test("Salt's conditions", async () => {
    const { setting, values } = world();
    values.set('same', 1);
    const when = (relations) => relate(setting({ id: JSON.stringify(relations) }), relations);
    const report = await apply([
      ...[setting({ id: 'same' }), setting({ id: 'new' }), setting({ id: 'bad', during: fail })],
      ...[when({ onChanges: ['same'] }), when({ onChanges: ['same', 'new'] })],
      ...[
        when({ onFail: ['new'] }),
        when({ onFail: ['new', 'bad'] }),
        when({ onFailAll: ['new', 'bad'] }),
      ],
      ...[
        when({ requiresAny: ['new', 'bad'] }),
        when({ requiresAny: ['bad'] }),
        when({ after: ['bad'] }),
      ],
    ]);
    expect(statuses(report).slice(3).join(' ')).toBe(
      'unchanged changed unchanged changed unchanged changed skipped changed',
    );
  });

  test('any graph runs in its order, converges in one run, and skips exactly what a failure blocks', async () => {
    const node = fc.record({
      path: fc.option(fc.array(fc.constantFrom('a', 'b'), { minLength: 1, maxLength: 3 }), {
        nil: undefined,
      }),
      role: fc.constantFrom(undefined, 'mount'),
      needs: fc.array(fc.nat(), { maxLength: 2 }),
      fails: fc.nat(9).map((roll) => roll === 5),
      ticks: fc.nat(5),
    });
    const property = fc.asyncProperty(
      fc.array(node, { maxLength: 14 }),
      fc.boolean(),
      async (nodes, reversed) => {
        const { setting, values, log } = world();
        const specs = nodes.map(({ path, role, needs, fails, ticks }, index) => ({
          id: `${index}`,
          path: path && `/${path.join('/')}`,
          role: path && role,
          requires: index > 0 ? needs.map((need) => `${need % index}`) : [],
          async during() {
            for (let tick = 0; tick < ticks; tick++) await null;
            if (fails) throw new Error('out of luck');
            const own = specs[index];
            const hides = (other) =>
              other.path?.startsWith(`${own.path}/`) || (other.path === own.path && !other.role);
            if (own.role) for (const other of specs.filter(hides)) values.delete(other.id);
          },
        }));
        const report = await apply((reversed ? specs.toReversed() : specs).map(setting));
        const result = (id) => report.results.find((one) => one.id === id);
        for (const { id, requires } of specs) {
          const start = log.indexOf(`+${id}`);
          for (const need of start < 0 ? [] : requires)
            expect(log.slice(0, start)).toContain(`-${need}`);
          if (result(id).status === 'changed') expect(values.get(id)).toBe(1);
        }
        if (!nodes.some(({ fails }) => fails))
          expect([report.ok, values.size]).toEqual([true, specs.length]);
      },
    );
    await fc.assert(property, { seed, numRuns: runs(1500) });
  });

  test('a chain of 20,000 needs no deep stack', async () => {
    const { setting } = world();
    const chain = Array.from({ length: 20_000 }, (_, index) =>
      setting(
        index > 0 ? { id: `${index}`, requires: [`${index - 1}`] } : { id: '0', during: fail },
      ),
    );
    expect((await apply(chain.toReversed())).results[0].comment).toContain('"0" failed');
  });
});

describe('refused before any change', () => {
  const tmpfs = (id, fields) =>
    mounted({ id, target: '/x', source: 'tmpfs', fstype: 'tmpfs', ...fields });
  const dir = (id, fields) => directory({ id, path: '/x', ...fields });

  test.for([
    [
      'a cycle',
      () => [dir('a', { requires: ['b'] }), dir('b', { requires: ['a'] })],
      /cycle: "a".*waits for "b".*waits for "a"/,
    ],
    ['a duplicate id', () => [dir('a'), tmpfs('a')], /two states have the id "a"/],
    [
      'an unknown requisite',
      () => [dir('cache'), tmpfs('b', { requires: ['cahce'] })],
      /did you mean "cache"/,
    ],
    ['mounted and unmounted', () => [tmpfs('a'), unmounted({ target: '/x/' })], /contradict/],
    [
      'two sources',
      () => [tmpfs('a'), tmpfs('b', { source: 'other' })],
      /source is tmpfs in one and other/,
    ],
    [
      'two sets of options',
      () => [tmpfs('a', { options: 'ro' }), tmpfs('b', { options: 'rw' })],
      /options/,
    ],
    [
      'two modes',
      () => [dir('a', { mode: 0o700 }), tmpfs('b', { options: 'mode=755' })],
      /mode is 0700 in one and 0755/,
    ],
    [
      'kept and removed',
      () => [dir('a'), unmounted({ target: '/x', removeTarget: true })],
      /exists/,
    ],
    ['what is not a state', () => [{ path: '/x' }], /item 1 of the list is not a state/],
  ])('%s', async ([, states, message]) => {
    const { setting, log } = world();
    const error = await apply([setting({ id: 'first' }), ...states()], { dryRun: true }).catch(
      (thrown) => thrown,
    );
    expect([error.code, error.message, log]).toEqual([
      'ERR_INVALID_STATE',
      expect.stringMatching(message),
      [],
    ]);
  });

  test('states that agree may share a path', () => {
    const agreeing = [
      tmpfs('a', { options: 'size=1m,rw' }),
      tmpfs('b', { options: 'size=1024k' }),
      dir('c', { mode: 0o700 }),
      dir('d', { user: 0 }),
    ];
    expect(validate([...agreeing, unmounted({ target: '/x', source: 'other' })])).toBeUndefined();
  });

  test.for([
    [{ path: 'relative' }, 'path must be an absolute path, but is "relative"'],
    [{ path: '/a\0b' }, 'NUL'],
    [{ path: `/${'é'.repeat(3000)}` }, '4095 bytes'],
    [{ path: '/a', mode: '0999' }, 'mode must be'],
    [{ path: '/a', parnets: true }, 'did you mean parents?'],
    [{ path: '/a', parents: 'yes' }, 'true or false'],
    [{ path: '/a', recurse: { user: true } }, 'no user is given'],
    [undefined, 'an object'],
  ])('bad fields %j', ([fields, message]) => {
    expect(() => directory(fields)).toThrow(
      expect.objectContaining({
        code: 'ERR_INVALID_STATE',
        message: expect.stringContaining(message),
      }),
    );
  });

  test('an unknown option of apply', async () => {
    await expect(apply([], { dryrun: true })).rejects.toThrow('did you mean dryRun?');
  });
});
