// What a cycle does about races, interruptions and failures, with kinds that live in memory.
import { apply, defineState, ensure, HostStateError } from 'hoststate';
import { describe, expect, test } from 'vitest';

const race = (mount) => new HostStateError('EAGAIN', 'lost', { raced: true, mount });
const fields = ({ changes }) => changes.map(({ field }) => field);

/** A state whose steps are its `steps`: functions by name, each done until it has once returned. */
function world() {
  const done = new Set();
  const log = [];
  const job = defineState({
    kind: 'job',
    place: ({ path, role = 'entry', uses }) => path && { path, role, uses },
    observe({ id, path, look }, context) {
      log.push(`look ${id}`);
      if (path) context.resolvedTo(path);
      return look?.(context);
    },
    plan: ({ id, steps = {}, effects }) =>
      Object.keys(steps)
        .filter((action) => !done.has(`${id} ${action}`))
        .map((action) => ({ action, effects, changes: [{ field: action, from: 0, to: 1 }] })),
    async act({ id, steps }, { action }, context) {
      await steps[action](context);
      log.push(`${action} ${id}`);
      done.add(`${id} ${action}`);
    },
  });
  const one = async (state, options) => (await apply([state], options)).results[0];
  return { job, done, log, one };
}

describe('a race', () => {
  test('brings a first look again, and the steps that were done stay in the report', async () => {
    const { job, one } = world();
    const looks = [];
    let losses = 2;
    const second = () => losses-- > 0 && Promise.reject(race());
    const look = ({ done }) => looks.push(done.length);
    const result = await one(job({ id: 'a', look, steps: { first() {}, second } }));
    expect([result.status, fields(result), looks]).toEqual([
      'changed',
      ['first', 'second'],
      [0, 0, 0, 1],
    ]);
  });

  test('that another has won ends unchanged', async () => {
    const { job, done, one } = world();
    const make = () => done.add('a make') && Promise.reject(race());
    expect((await one(job({ id: 'a', steps: { make } }))).status).toBe('unchanged');
  });

  test('that never ends fails at the timeout, with its own error', async () => {
    const { job, one } = world();
    const make = () => Promise.reject(race());
    const { error } = await one(job({ id: 'a', timeoutMs: 50, steps: { make } }));
    expect(error).toMatchObject({ code: 'EAGAIN', message: 'lost' });
  });

  test.for([
    ['is made again first', () => {}, ['changed', 'changed']],
    ['fails, and the state is skipped', () => Promise.reject(new Error()), ['failed', 'skipped']],
  ])('over a needed mount: that %s', async ([, mount, statuses]) => {
    const { job, done, log } = world();
    done.add('m mount');
    let isFirst = true;
    function make() {
      if (!isFirst) return;
      isFirst = false;
      done.delete('m mount');
      throw race('/m');
    }
    const { results } = await apply(
      [
        job({ id: 'm', path: '/m', role: 'mount', steps: { mount } }),
        job({ id: 'd', path: '/m/d', steps: { make } }),
      ],
      { concurrency: 1 },
    );
    expect(results.map(({ status }) => status)).toEqual(statuses);
    expect(log.slice(0, 3)).toEqual(['look m', 'look d', 'look m']);
  });
});

describe('uninterrupted', () => {
  function abortedDuring(work) {
    const controller = new AbortController();
    const swap = (context) =>
      context.uninterrupted(async (limits) => {
        controller.abort();
        await new Promise((resolve) => setTimeout(resolve, 5));
        expect([limits.signal, limits.timeoutMs > 1000]).toEqual([undefined, true]);
        work?.();
      });
    return [swap, { signal: controller.signal }];
  }

  test('reports its change, after a second look', async () => {
    const { job, one, log } = world();
    const [swap, options] = abortedDuring();
    expect((await one(job({ id: 'a', steps: { swap } }), options)).status).toBe('changed');
    expect(log).toEqual(['look a', 'swap a', 'look a']);
  });

  test('reports its own error', async () => {
    const { job, one } = world();
    const [swap, options] = abortedDuring(() => {
      throw new HostStateError('EBUSY', 'busy');
    });
    expect((await one(job({ id: 'a', steps: { swap } }), options)).error.code).toBe('EBUSY');
  });

  test('lets no further step begin', async () => {
    const { job, one } = world();
    const [swap, options] = abortedDuring();
    const result = await one(job({ id: 'a', steps: { swap, more() {} } }), options);
    expect([result.error.code, result.comment, fields(result)]).toEqual([
      'ERR_ABORTED',
      'job a was stopped before its step "more"',
      ['swap'],
    ]);
  });
});

test.for([
  ['mount', undefined, 2],
  // It is meant for the volume, and none is there.
  ['unmount', undefined, 0],
  ['mount', { mountChanged: false }, 1],
])("a user's own %s with the effects %j has what is below it made %i times", async (row) => {
  const [role, effects, times] = row;
  const { job, done, log } = world();
  const attach = () => done.delete('below make');
  await apply([
    job({ id: 'below', path: '/m/d', steps: { make() {} } }),
    job({ id: 'm', path: '/m', role, effects, requires: ['below'], steps: { attach } }),
  ]);
  expect(log.filter((entry) => entry === 'make below')).toHaveLength(times);
});

test('a state is told of the mounts over its paths, and of the states within one', async () => {
  const { job } = world();
  let told;
  const look = (context) => {
    const within = context.statesWithin('/m').map(({ state, place }) => [state.id, place.path]);
    told = [context.mountAbove, context.mountOver('/s/x'), context.mountOver('/y'), within];
  };
  await apply([
    job({ id: 'm', path: '/m', role: 'mount' }),
    job({ id: 's', path: '/s', role: 'mount' }),
    job({ id: 'mm', path: '/mm' }),
    job({ id: 'a', path: '/m/a', uses: ['/s/x', '/y'], look }),
  ]);
  expect(told).toEqual(['/m', '/s', undefined, [['m', '/m']]]);
});

test('work for afterwards that throws at once is a warning', async () => {
  const { job, one } = world();
  const look = (context) =>
    context.afterRun('later', () => {
      throw new Error('at once');
    });
  expect((await one(job({ id: 'a', look }))).warnings).toEqual(['at once']);
});

test('the event loop turns during a run that never waits', async () => {
  const { job } = world();
  let hasTurned = false;
  let looksAfter = 0;
  function look() {
    looksAfter += hasTurned;
    for (const end = performance.now() + 1; performance.now() < end; );
  }
  setImmediate(() => {
    hasTurned = true;
  });
  await apply(Array.from({ length: 100 }, (_, id) => job({ id: `${id}`, look })));
  expect(looksAfter).toBeGreaterThan(0);
});

describe('ensure', () => {
  test('resolves to a report that is ok', async () => {
    const { job } = world();
    const states = [job({ id: 'a', steps: { make() {} } })];
    expect(await ensure(states)).toMatchObject({ ok: true, changed: true });
  });

  test("rejects with the first failure's own error, once the others have run", async () => {
    const { job } = world();
    const errors = [new RangeError('first'), new Error('second')];
    const error = await ensure([
      job({ id: 'skipped', requires: ['0'] }),
      ...errors.map((one, id) => job({ id: `${id}`, look: () => Promise.reject(one) })),
      job({ id: 'fine', steps: { make() {} } }),
    ]).catch((thrown) => thrown);
    expect(error).toBe(errors[0]);
    expect(error.report.results.map(({ status }) => status).join()).toBe(
      'skipped,failed,failed,changed',
    );
  });

  test.for([
    ['what is no error', { look: () => Promise.reject('text') }, {}, 'ERR_STATE_FAILED'],
    [
      'a frozen error',
      { look: () => Promise.reject(Object.freeze(new Error())) },
      {},
      'ERR_STATE_FAILED',
    ],
    ['an abort', {}, { signal: AbortSignal.abort() }, 'ERR_ABORTED'],
  ])('has an error with the report for %s', async ([, own, options, code]) => {
    const error = await ensure([world().job(own)], options).catch((thrown) => thrown);
    expect([error instanceof HostStateError, error.code, error.report.ok]).toEqual([
      true,
      code,
      false,
    ]);
  });
});
