// The agent outlives its surroundings: its output, its fds, and whoever writes its files.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  closeSync,
  constants,
  existsSync,
  openSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { createInterface } from 'node:readline';
import { describe, expect, onTestFinished, test } from 'vitest';
import { cliPath, hoststate, needsPrograms, projectRoot, scratch, sh } from '../beds/kernel.js';

const soon = (look) => expect.poll(look, { timeout: 30_000, interval: 10 });
const like = (fields) => expect.objectContaining(fields);
const textOf = (path) => (existsSync(path) ? readFileSync(path, 'utf8') : undefined);
const directorySls = (path) => `${path}:\n  file.directory: []\n`;

function start(command, args, stdio) {
  const child = spawn(command, args, { stdio });
  const exit = once(child, 'exit');
  onTestFinished(() => child.kill('SIGKILL') && exit);
  child.end = async () => {
    child.kill('SIGTERM');
    await soon(() => child.exitCode ?? child.signalCode).toBe(0);
  };
  return child;
}

const startCli = (args, stdout = 'pipe', stderr = 'ignore') =>
  start(process.execPath, [cliPath, ...args], ['ignore', stdout, stderr]);

function eventsOf(stream) {
  const events = [];
  createInterface(stream).on('line', (line) => events.push(JSON.parse(line)));
  return events;
}

async function startAgent(...args) {
  const child = startCli(['agent', '--json', ...args]);
  const events = eventsOf(child.stdout);
  await soon(() => events).toContainEqual(like({ type: 'result' }));
  return { child, events };
}

function opened(path, flags) {
  const fd = openSync(path, flags);
  onTestFinished(() => closeSync(fd));
  return fd;
}

/** A FIFO that is full, and whose reader reads nothing. The fd is a blocking one. */
function fullFifo(root) {
  const path = `${root}/fifo`;
  sh('mkfifo "$1"', path);
  const filler = opened(path, constants.O_RDWR | constants.O_NONBLOCK);
  expect(() => {
    for (;;) writeSync(filler, `${'{}'.padEnd(4095)}\n`);
  }).toThrow('EAGAIN');
  return opened(path, 'w');
}

describe('output', () => {
  /** Has the agent write to both streams, and repair after that. */
  async function expectRepairs(root) {
    const metrics = () => textOf(`${root}/m.prom`);
    await soon(metrics).toContain('hoststate_converged 1');
    writeFileSync(`${root}/a.sls`, 'broken: [');
    await soon(metrics).toContain('hoststate_files_valid 0');
    for (let round = 0; round < 3; round++) {
      rmSync(`${root}/d`, { recursive: true });
      await soon(() => existsSync(`${root}/d`)).toBe(true);
    }
  }

  function agentArgs(root) {
    writeFileSync(`${root}/a.sls`, directorySls(`${root}/d`));
    return ['agent', `${root}/a.sls`, '--metrics-file', `${root}/m.prom`];
  }

  const SINKS = {
    'a pipe that is closed': () => 'pipe',
    '/dev/full': () => opened('/dev/full', 'w'),
    'a full pipe': fullFifo,
  };
  test.for(Object.keys(SINKS))('to %s stops neither repairs nor SIGTERM', async (name) => {
    const root = scratch();
    const sink = SINKS[name](root);
    const child = startCli(agentArgs(root), sink, sink);
    child.stdout?.destroy();
    child.stderr?.destroy();
    await expectRepairs(root);
    await child.end();
  });

  test('to a stopped terminal stops neither repairs nor SIGTERM', async (context) => {
    needsPrograms(context, 'python3');
    const root = scratch();
    const onStoppedTerminal = `import os, sys, termios
master, slave = os.openpty()
os.set_inheritable(master, True)
termios.tcflow(slave, termios.TCOOFF)
os.dup2(slave, 1); os.dup2(slave, 2)
os.execv(sys.argv[1], sys.argv[1:])`;
    const command = [process.execPath, cliPath, ...agentArgs(root)];
    const child = start('python3', ['-c', onStoppedTerminal, ...command], 'ignore');
    await expectRepairs(root);
    await child.end();
  });

  test('that nobody reads is dropped past a limit, and counted once it flows again', async () => {
    const root = scratch();
    const lines = 400;
    writeFileSync(
      `${root}/a.mjs`,
      `import { directory } from '${projectRoot}lib/index.js';
      for (let n = 0; n < ${lines}; n++) console.log(JSON.stringify({ n, text: 'x'.repeat(65536) }));
      export default [directory({ path: '${root}/d' })];`,
    );
    const args = ['agent', '--json', `${root}/a.mjs`, '--metrics-file', `${root}/m.prom`];
    const child = startCli(args, fullFifo(root));
    await soon(() => textOf(`${root}/m.prom`)).toContain('hoststate_converged 1');
    const reader = start('cat', [`${root}/fifo`], ['ignore', 'pipe', 'ignore']);
    const events = eventsOf(reader.stdout);
    const warning = () => events.find(({ type }) => type === 'warning')?.message;
    await soon(warning).toMatch(/^dropped \d+ lines/);
    const kept = events.filter(({ text }) => text).map(({ n }) => n);
    expect(kept).toEqual([...Array(256).keys()]);
    // Beside the module's own lines, `ready` and the first result. A fresh file may be loaded twice.
    expect((Number(/\d+/.exec(warning())) + kept.length) % lines).toBeLessThan(5);
    await child.end();
  });
});

test('a spell with no free fd leaves no lasting harm', async (context) => {
  needsPrograms(context, 'prlimit');
  const root = scratch();
  const states = (word) => `
${root}/m:
  mount.mounted: [device: tmpfs, fstype: tmpfs, mkmnt: True, config: ${root}/fstab]
${root}/f:
  file.managed: [contents: ${word}]\n`;
  writeFileSync(`${root}/a.sls`, states('one'));
  const { child, events } = await startAgent(`${root}/a.sls`, '--probe-interval', '20ms');
  await soon(() => textOf(`${root}/f`)).toBe('one\n');
  sh('prlimit --pid "$1" --nofile=12:', String(child.pid));
  sh('umount -l "$1/m"; : > "$1/fstab"; echo wrong > "$1/f"', root);
  writeFileSync(`${root}/a.sls`, states(`&word {{ 'two' }}`));
  await soon(() => events).toContainEqual(like({ type: 'error' }));
  await soon(() => events).toContainEqual(like({ status: 'failed' }));
  sh('prlimit --pid "$1" --nofile=1024:', String(child.pid));
  await soon(() => textOf(`${root}/f`)).toBe('two\n');
  // The mount has a backoff of its own.
  await soon(() => sh('findmnt -no FSTYPE "$1/m" || :', root)).toBe('tmpfs\n');
  await soon(() => textOf(`${root}/fstab`)).toContain(`${root}/m tmpfs`);
  await child.end();
});

/** A tree in which each sort of file gives one word of the managed file `out`. */
function tree() {
  const root = scratch();
  const files = {
    'main.sls': `{% import_text 'imported' as imported %}
include: [part]
${root}/out:
  file.managed:
    - contents: {{ pillar.get('word', 'default') }} {{ imported | trim }} state-one
`,
    'part.sls': `${root}/copy:\n  file.managed:\n    - source: salt://source\n${root}/part:\n  file.managed:\n    - contents: part-one\n`,
    'pillar.sls': 'word: pillar-one\n',
    imported: 'imported-one\n',
    source: 'source-one\n',
    'module.mjs': `import { file } from '${projectRoot}lib/index.js'; import word from './word.mjs';
export default [file({ path: '${root}/module', contents: word })] // module-one\n`,
    'word.mjs': `export default 'word' //\n + '-one'\n`,
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(`${root}/${name}`, text);
  return {
    root,
    files,
    args: [`${root}/main.sls`, `${root}/module.mjs`, '--pillar', `${root}/pillar.sls`],
    managed: () => ['out', 'copy', 'part', 'module'].map((name) => textOf(`${root}/${name}`)),
  };
}

const WHOLE = ['pillar-one imported-one state-one\n', 'source-one\n', 'part-one\n', 'word-one'];
const NAMES = ['main.sls', 'part.sls', 'pillar.sls', 'imported', 'source', 'word.mjs'];

/** Replaces the file by one that is written as far as its last word. `finish` writes the rest. */
function writeHalf(path, text) {
  const cut = text.search(/( \+ ')?-one/);
  const fd = openSync(`${path}.new`, 'w');
  writeSync(fd, text.slice(0, cut));
  // By a rename, so that no load finds it missing.
  renameSync(`${path}.new`, path);
  let isOpen = true;
  const finish = () => {
    if (isOpen) writeSync(fd, text.slice(cut));
    if (isOpen) closeSync(fd);
    isOpen = false;
  };
  onTestFinished(finish);
  return finish;
}

describe('a file that someone is writing', () => {
  test.for(NAMES)('%s is loaded by the agent when it is closed', async (name) => {
    const { root, files, args, managed } = tree();
    const { events } = await startAgent(...args, '--timeout', '2s');
    // A write that outlasts the short timeout still lands, and is then found unchanged.
    const holding = () => events.filter(({ status }) => /^(un)?changed$/.test(status));
    await soon(() => new Set(holding().map(({ id }) => id)).size).toBe(4);
    const seen = events.length;
    const finish = writeHalf(`${root}/${name}`, files[name]);
    const isOutcome = ({ type, status }) => type === 'error' || status === 'changed';
    await soon(() => events.slice(seen).find(isOutcome)).toBeDefined();
    expect(managed()).toEqual(WHOLE);
    expect(events.slice(seen).find(isOutcome).message).toContain(String(process.pid));
    const before = events.length;
    finish();
    await soon(() => events.slice(before)).toContainEqual(like({ type: 'reloaded' }));
    expect(managed()).toEqual(WHOLE);
  });

  test('holds apply up until it is closed', async () => {
    const { root, files, args, managed } = tree();
    // A pipe tells when the pillar has been read, since it is opened after that.
    sh('mkfifo "$1/last.sls"', root);
    const finish = writeHalf(`${root}/pillar.sls`, files['pillar.sls']);
    const child = startCli(['apply', `${root}/last.sls`, ...args], 'ignore');
    await once(start('sh', ['-c', 'echo > "$0"', `${root}/last.sls`], 'ignore'), 'exit');
    finish();
    await soon(() => child.exitCode).toBe(0);
    expect(managed()).toEqual(WHOLE);
  });

  test('fails apply at the timeout, naming the writer, with nothing changed', () => {
    const { root, files, args, managed } = tree();
    writeHalf(`${root}/word.mjs`, files['word.mjs']);
    expect(hoststate(['apply', ...args, '--timeout', '2s'])).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(`word.mjs.*${process.pid}`),
    });
    expect(managed().filter(Boolean)).toEqual([]);
  });

  test('does not keep SIGTERM from ending an agent that waits for it', async () => {
    const { root, files, args, managed } = tree();
    sh('mkfifo "$1/last.sls"', root);
    writeHalf(`${root}/pillar.sls`, files['pillar.sls']);
    const child = startCli(['agent', `${root}/last.sls`, ...args, '--timeout', '1h'], 'ignore');
    await once(start('sh', ['-c', 'echo > "$0"', `${root}/last.sls`], 'ignore'), 'exit');
    await child.end();
    expect(managed().filter(Boolean)).toEqual([]);
  });
});

describe('a file that has become empty', () => {
  test.for(NAMES)('%s counts as broken, and the last good states are kept', async (name) => {
    const { root, args, managed } = tree();
    const { events } = await startAgent(...args, '--metrics-file', `${root}/m.prom`);
    await soon(managed).toEqual(WHOLE);
    writeFileSync(`${root}/${name}`, name === 'part.sls' ? '\n' : '');
    await soon(() => events).toContainEqual(
      like({ type: 'error', message: expect.stringContaining(`${name} has become empty`) }),
    );
    await soon(() => textOf(`${root}/m.prom`)).toContain('hoststate_files_valid 0');
    expect(managed()).toEqual(WHOLE);
    sh('cd "$1"; rm out copy part module', root);
    await soon(managed).toEqual(WHOLE);
  });

  test('is taken at SIGHUP, which vouches for that one time', async () => {
    const { root, files, args } = tree();
    const { child, events } = await startAgent(...args);
    const errors = () => events.filter(({ type }) => type === 'error').length;
    const out = () => textOf(`${root}/out`);
    await soon(out).toContain('pillar-one');
    writeFileSync(`${root}/pillar.sls`, '');
    await soon(errors).toBe(1);
    child.kill('SIGHUP');
    await soon(out).toContain('default');
    writeFileSync(`${root}/imported`, 'imported-two');
    await soon(out).toContain('default imported-two');
    writeFileSync(`${root}/pillar.sls`, files['pillar.sls']);
    await soon(out).toContain('pillar-one');
    writeFileSync(`${root}/pillar.sls`, '');
    await soon(errors).toBe(2);
    expect(out()).toContain('pillar-one');
  });
});
