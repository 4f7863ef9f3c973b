// The service states in a process that has libelogind and no libsystemd, as in Alpine.
import assert from 'node:assert/strict';
import { mkdtempSync } from 'node:fs';
import { test } from 'node:test';
import { ELOGIND, hasElogind, withLibraries } from '../beds/libraries.js';
import { INSTALL, makeBed, patient, runModule, SLEEPER } from './bed.js';

const bed = makeBed();
const skip = !hasElogind() && !process.env.CI && 'needs libelogind, which .ci/install unpacks';

/** Runs `body` there, and gives what it returns. */
async function withElogind(body) {
  const libraries = { 'libsystemd.so.0': null, 'libelogind.so.0': ELOGIND };
  const env = withLibraries(mkdtempSync(`${bed.scratch}/lib`), libraries);
  const source = `import { execFileSync } from 'node:child_process';
    import { readFileSync } from 'node:fs';
    import * as hoststate from 'hoststate';
    delete process.env.LD_LIBRARY_PATH;
    const options = ${JSON.stringify({ ...patient, runDir: `${bed.scratch}/run` })};
    const apply = async (states, more) => (await hoststate.apply(states, { ...options, ...more })).results.at(-1);
    const systemctl = (...args) => execFileSync('systemctl', args, { encoding: 'utf8' }).trim();
    const show = (unit) => ['ActiveState', 'UnitFileState'].map((name) => systemctl('show', '-P', name, unit)).join();
    const value = await (async () => { ${body} })();
    const loaded = new Set(readFileSync('/proc/self/maps', 'utf8').match(/lib(systemd|elogind)(?=\\.so)/g));
    console.log(JSON.stringify({ value, loaded: [...loaded] }));`;
  const { value, loaded } = JSON.parse((await runModule(source, { env, timeout: 300_000 })).stdout);
  assert.deepEqual(loaded, ['libelogind']);
  return value;
}

test('a service is started, enabled, stopped, and found to fail', { skip }, async () => {
  const unit = bed.unit(SLEEPER + INSTALL);
  const failing = bed.unit('[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=false\n');
  const steps = await withElogind(`const unit = '${unit}';
    const up = hoststate.serviceRunning({ unit, enabled: true });
    const down = hoststate.serviceStopped({ unit, enabled: false });
    const steps = [];
    for (const [state, more] of [[up, { dryRun: true }], [up], [up], [down], [down]]) {
      const { status, error } = await apply([state], more);
      steps.push((error?.message ?? status) + ' ' + show(unit));
    }
    const { status, error } = await apply([hoststate.serviceRunning({ unit: '${failing}' })]);
    return [...steps, status + ' ' + error.code];`);
  assert.deepEqual(steps, [
    'would-change inactive,disabled',
    'changed active,enabled',
    'unchanged active,enabled',
    'changed inactive,disabled',
    'unchanged inactive,disabled',
    'failed ERR_JOB_FAILED',
  ]);
});

test("keep restarts a service of the node's systemd, given as host", { skip }, async () => {
  const unit = bed.unit();
  const state = await withElogind(`const unit = '${unit}';
    const host = await hoststate.openHost({ pid: 1 });
    let onChanged = () => {};
    const onResult = ({ status }) => status === 'changed' && onChanged();
    const keeper = await hoststate.keep([hoststate.serviceRunning({ unit })], { ...options, host, onResult });
    const first = systemctl('show', '-P', 'MainPID', unit);
    await new Promise((resolve) => {
      onChanged = resolve;
      systemctl('stop', '--no-block', unit);
    });
    await keeper.close();
    await host.close();
    return [show(unit), first !== systemctl('show', '-P', 'MainPID', unit)];`);
  assert.deepEqual(state, ['active,static', true]);
});
