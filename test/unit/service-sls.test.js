import { expect, test } from 'vitest';
import { failure, load } from './sls-helpers.js';

const CONFIG = 'config:\n  file.managed: [name: /etc/a.conf, contents: x]\n';
const services = async (text, options) => (await load(CONFIG + text, options)).slice(1);

test.each([
  [
    'service.running',
    'serviceRunning',
    { unit: 'web.service', scope: 'system', enabled: undefined },
  ],
  [
    "service.running: [enable: 'True', init_delay: 2]",
    'serviceRunning',
    { enabled: true, settleMs: 2000, timeoutMs: undefined },
  ],
  ['service.running: [init_delay: 60]', 'serviceRunning', { timeoutMs: 150_000 }],
  ['service.running: [init_delay: 60, timeout_ms: 70000]', 'serviceRunning', { timeoutMs: 70_000 }],
  ['service.running: [watch: [config]]', 'serviceRunning', { restartOn: ['config'], reloadOn: [] }],
  [
    'service.running: [watch: [config], reload: True, force: True]',
    'serviceRunning',
    { restartOn: [], reloadOn: ['config'], forceReload: true },
  ],
  ['service.running: [unmask: True]', 'serviceRunning', { unmask: 'persistent' }],
  ['service.running: [unmask_runtime: True]', 'serviceRunning', { unmask: 'runtime' }],
  ['service.running: [unmask: True, unmask_runtime: True]', 'serviceRunning', { unmask: true }],
  [
    'service.running: [sig: web, wait: 3, timeout: 9, full_restart: True, no_block: False]',
    'serviceRunning',
    {},
  ],
  [
    'service.dead: [name: srv.mount, enable: False, watch: [config]]',
    'serviceStopped',
    { unit: 'srv.mount', enabled: false },
  ],
  ['service.enabled: [skip_verify: True]', 'serviceEnabled', {}],
  ['service.disabled: [scope: user]', 'serviceDisabled', { scope: 'user' }],
  ['service.masked: [runtime: True]', 'serviceMasked', { runtime: true }],
  ['service.unmasked', 'serviceUnmasked', { runtime: false }],
])('%s', async (declaration, kind, wanted) => {
  const states = await services(`web:\n  ${declaration}\n`);
  expect(states).toMatchObject([{ id: 'web', kind, wanted, warnings: [] }]);
});

test('listen adds a state that only reacts', async () => {
  expect(
    await services('web:\n  service.running: [enable: True, listen: [config]]\n'),
  ).toMatchObject([
    { wanted: { enabled: true, restartOn: [] } },
    { id: 'listener_web', wanted: { enabled: undefined, restartOn: ['config'] } },
  ]);
});

test("the loader's scope is the default of every service", async () => {
  const states = await services('a: service.running\nb: service.masked\n', { scope: 'user' });
  expect(states.map(({ wanted }) => wanted.scope)).toEqual(['user', 'user']);
});

test.each([
  ['enabled: True', /main.sls:5.*has no argument enabled; did you mean enable\?/],
  ['no_block: True', /main.sls:5.*no_block is not supported/],
  ['init_delay: -1', /init_delay must be a number of seconds/],
  ['name: a b', /name "a b" is no unit name/],
])('%s is refused by name', async (argument, message) => {
  const error = await failure(services(`web:\n  service.running:\n    - ${argument}\n`));
  expect(error.message).toMatch(message);
});
