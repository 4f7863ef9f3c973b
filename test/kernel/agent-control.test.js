// `status`, `pause`, `resume` and `reload`, against agents that run.
import { once } from 'node:events';
import fs from 'node:fs';
import { connect } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { soon, startAgent } from '../beds/agent.js';
import { hoststate, sh } from '../beds/kernel.js';
import { site } from '../beds/mounts.js';

const TMPFS =
  'cache:\n  mount.mounted: [name: @/m, device: t, fstype: tmpfs, mkmnt: 1, persist: 0]\n';
const directory = (id, mode) => `${id}:\n  file.directory: [name: @/${id}, mode: ${mode}]\n`;

function withAgents() {
  const { root } = site();
  // Longer than the path of a socket may be.
  const runDir = `${root}/${'r'.repeat(120)}`;
  const flags = ['--run-dir', runDir, '--timeout', '1m'];
  const write = (name, text) => {
    fs.writeFileSync(`${root}/${name}.sls`, text.replaceAll('@', root));
    return `${root}/${name}.sls`;
  };
  const run = (...args) => hoststate([...args, ...flags]);
  const status = () => JSON.parse(run('status', '--json').stdout);
  async function start(name, text, ...more) {
    const agent = await startAgent(write(name, text), ...flags, ...more);
    const own = () => status().agents.find(({ pid }) => pid === agent.child.pid);
    await soon(() => own().states.map((state) => state.status)).not.toContain('pending');
    return agent;
  }
  const isMounted = () => sh('findmnt -n "$1/m" || true', root) !== '';
  return { root, folder: `${runDir}/agents`, write, run, status, start, isMounted };
}

test('a paused state drifts, status shows it, and resume repairs it', async () => {
  const { root, run, status, start, isMounted } = withAgents();
  const { events } = await start('a', TMPFS + directory('d', 700));
  expect(run('status')).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/2 states, con/),
  });
  expect(run('pause', 'cache').stdout).toMatch(/^agent \d+: paused cache\n$/);
  sh('umount -l "$1/m"; chmod 777 "$1/d"', root);
  await soon(() => status().agents[0].states[1].repairs).toBe(1);
  expect([isMounted(), run('status')]).toMatchObject([
    false,
    { status: 1, stdout: expect.stringMatching(/drifted .*cache\) \[paused\]\n +mounted: false/) },
  ]);

  expect(run('resume', 'cache').status).toBe(0);
  await soon(() => status().agents[0].states[0].repairs).toBe(1);
  expect(run('status')).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/1 repair, the last at 20.*Z: mounted: false → true/),
  });
  await soon(() =>
    events.filter(({ id }) => id === 'cache').map(({ type, isRepair }) => isRepair ?? type),
  ).toEqual(['result', 'paused', 'resumed', true]);
});

test('an agent whose folder is removed can be reached again, and says what was not paused', async () => {
  const { folder, run, start } = withAgents();
  await start('a', directory('d', 700));
  // In one step, or the agent could put a new socket into it half way.
  fs.renameSync(folder, `${folder}.old`);
  fs.rmSync(`${folder}.old`, { recursive: true });
  await soon(() => run('status').status).toBe(0);
  expect(run('resume', 'd').stdout).toMatch(/^agent \d+: d was not paused\n$/);
});

test('a pause with --for ends by itself, and ends no other', async () => {
  const { root, run, status, start, isMounted } = withAgents();
  await start('a', TMPFS + directory('d', 700));
  run('pause', 'd', '--for', '1h');
  run('pause');
  sh('umount -l "$1/m"; chmod 777 "$1/d"', root);
  run('pause', '--for', '50ms');
  await soon(isMounted).toBe(true);
  expect(status().agents[0]).toMatchObject({
    paused: false,
    states: [{}, { paused: true, status: 'would-change', pausedUntil: expect.any(Number) }],
  });
});

test('status says why a state fails, and reload that a file is broken', async () => {
  const { root, write, run, status, start } = withAgents();
  fs.writeFileSync(`${root}/d`, '');
  const { child } = await start('a', directory('d', 700));
  expect(run('status')).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(/failed .*\n +ENOTDIR: .* is a file.*\n +next try in/),
  });
  write('a', directory('e', 'lots'));
  expect(run('reload', `--pid=${child.pid}`)).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('a.sls:2'),
  });
  expect(status().agents[0].broken).toContain('a.sls:2');
  write('a', directory('e', 700));
  expect(run('reload').status).toBe(0);
  await soon(() => status().converged).toBe(true);
});

test('no agent, a killed one, a stopped one, and a wrong id', async () => {
  const { run, start, folder } = withAgents();
  const none = { status: 1, stderr: expect.stringContaining('no agent is running') };
  expect(run('status')).toMatchObject(none);
  const { child, exit } = await start('a', TMPFS);
  expect(sh('stat -c %a "$1" "$1"/*', folder)).toBe('700\n600\n');
  for (const command of ['pause', 'status'])
    expect(run(command, 'cahce')).toMatchObject({
      status: 2,
      stderr: expect.stringContaining('did you mean "cache"'),
    });
  child.kill('SIGSTOP');
  expect(hoststate(['status', '--run-dir', `${folder}/..`, '--timeout=200ms'])).toMatchObject({
    status: 1,
    stdout: `agent ${child.pid}: it did not answer within 200 ms\n`,
  });
  child.kill('SIGKILL');
  await exit;
  expect(run('pause')).toMatchObject(none);
});

test('two agents that keep one thing both warn, and so does an apply that one would undo', async () => {
  const { write, run, status, start } = withAgents();
  const config = (text) => `conf:\n  file.managed: [name: @/conf, contents: ${text}]\n`;
  const first = await start('a', directory('d', 700) + config('one'));
  const second = await start('b', directory('d', 700) + directory('e', 700));
  for (const [one, other] of [
    [first, second],
    [second, first],
  ])
    await soon(() => one.stderr).toMatch(new RegExp(`agent ${other.child.pid} also keeps .*/d,`));
  expect(status().agents.map(({ warnings }) => warnings.length)).toEqual([1, 1]);

  const warnings = (text) =>
    JSON.parse(run('apply', '--json', '--dry-run', write('c', text)).stdout).results[0].warnings;
  expect([warnings(config('one')), warnings(config('two')), warnings(directory('e', 755))]).toEqual(
    [
      [],
      [expect.stringContaining(`agent ${first.child.pid} will undo this`)],
      [expect.stringContaining('differs in mode')],
    ],
  );
});

test('a path that one side keeps below what the other removes is a conflict too', async () => {
  const { root, write, run, start } = withAgents();
  await start('a', `@/gone: file.absent\n${directory('d', 700)}${directory('d/e', 700)}`);
  const warnings = (text) =>
    JSON.parse(run('apply', '--json', '--dry-run', write('c', text)).stdout).results[0].warnings;
  expect([
    warnings('@/gone/a/f:\n  file.managed: [makedirs: True]\n'),
    warnings('@/d: file.absent\n'),
    warnings('@/gone/a: file.absent\n'),
    warnings('@/gone2: file.managed\n'),
  ]).toEqual([
    [expect.stringContaining(`will undo this: its state "${root}/gone"`)],
    [expect.stringContaining('its state "d"'), expect.stringContaining('its state "d/e"')],
    [],
    [],
  ]);
});

test('an agent answers in time although another is stopped', async () => {
  const { start, folder } = withAgents();
  const first = await start('a', directory('d', 700));
  const second = await start('b', directory('e', 700));
  second.child.kill('SIGSTOP');
  const { stdout } = hoststate(['status', '--run-dir', `${folder}/..`, '--timeout=2s', '--json']);
  second.child.kill('SIGCONT');
  const answered = JSON.parse(stdout).agents.filter(({ error }) => !error);
  expect(answered.map(({ pid }) => pid)).toEqual([first.child.pid]);
});

test('clients that are silent or rude hold up neither an answer, a repair nor the stop', async () => {
  const { root, run, start, folder, isMounted } = withAgents();
  const { child, exit } = await start('a', TMPFS);
  fs.symlinkSync(`${folder}/${fs.readdirSync(folder)[0]}`, `${root}/socket`);
  const rude = ['nonsense\n', 'null\n', '{"command":"pause","id":7}\n', 'x'.repeat(2 ** 20)];
  for (const text of [...Array(80).fill(''), ...rude, '{"command":"status"}\n']) {
    const client = connect(`${root}/socket`).on('error', () => {});
    onTestFinished(() => client.destroy());
    await once(client, 'connect');
    client.write(text);
  }
  sh('umount -l "$1/m"', root);
  await soon(isMounted).toBe(true);
  await soon(() => run('status').status).toBe(0);
  child.kill('SIGTERM');
  expect([await exit, fs.readdirSync(folder)]).toEqual([[0, null], []]);
});

test('a state is named by its path too, a time may have parts, and status takes an id', async () => {
  const { root, run, start } = withAgents();
  await start('a', TMPFS + directory('d', 700));
  expect(run('pause', `${root}/m/`, '--for', '1h30m').stdout).toMatch(/paused cache for 5400 s\n$/);
  sh('umount -l "$1/m"', root);
  expect(run('status', 'd')).toMatchObject({
    status: 0,
    stdout: expect.not.stringContaining('cache'),
  });
  expect(run('status', `${root}/m`)).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('drifted'),
  });
  expect(run('resume', `${root}/m`).stdout).toMatch(/resumed cache\n$/);
  expect(run('pause', '--for', '1h30').status).toBe(2);
});

test('what is skipped as unsupported is counted, and leaves the agent converged', async () => {
  const { run, start } = withAgents();
  await start(
    'a',
    `c: cmd.run\nn: {test.nop: [require: [c]]}\n${directory('d', 700)}`,
    '--skip-unsupported',
  );
  expect(run('status')).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('3 states, converged, 2 skipped as unsupported'),
  });
});

test('the metrics show drift during a pause, and an agent that has stopped', async () => {
  const { root, run, start } = withAgents();
  const { child, exit } = await start('a', directory('d', 700), '--metrics-file', `${root}/prom`);
  const metrics = () => sh('cat "$1/prom" 2>&1 || true', root);
  await soon(metrics).toMatch(/^hoststate_converged 1$.*^hoststate_running 1$/ms);
  run('pause', 'd');
  fs.chmodSync(`${root}/d`, 0o777);
  await soon(metrics).toMatch(
    /^hoststate_converged 0$.*"drifted"} 1$.*^hoststate_state_paused\S+ 1$/ms,
  );
  run('resume');
  await soon(metrics).toMatch(/^hoststate_converged 1$/m);
  child.kill();
  await exit;
  expect(metrics()).toMatch(/^hoststate_converged 0$.*^hoststate_running 0$/ms);
  const [, heartbeat] = /^hoststate_heartbeat_timestamp_seconds (\d+)$/m.exec(metrics());
  expect(Math.abs(heartbeat - Date.now() / 1000)).toBeLessThan(60);
});

test("a killed agent's socket is removed, and an agent that could not listen tries again", async () => {
  const { write, folder, run, start } = withAgents();
  const killed = await start('a', directory('d', 700));
  killed.child.kill('SIGKILL');
  await killed.exit;
  fs.chmodSync(folder, 0o755);
  const agent = await startAgent(write('b', directory('d', 700)), '--run-dir', `${folder}/..`);
  await soon(() => agent.stderr).toContain("can't reach this agent");
  await soon(() => fs.readdirSync(folder)).toEqual([]);
  fs.chmodSync(folder, 0o700);
  await soon(() => run('status').status).toBe(0);
  agent.child.kill();
  await agent.exit;
  expect(fs.readdirSync(folder)).toEqual([]);
});
