// How `hoststate watch --changes` and `hoststate tail` hand over a batch, and when they commit it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { changesSince } from 'hoststate/watch';
import { expect, onTestFinished, test } from 'vitest';
import { cliPath, hoststate, scratch, sh } from '../beds/kernel.js';
import { until } from './watch/support.js';

function start(args) {
  const child = spawn(process.execPath, [cliPath, ...args]);
  onTestFinished(() => child.kill('SIGKILL'));
  const chunks = [];
  child.stdout.on('data', (chunk) => chunks.push(chunk));
  const closed = once(child, 'close');
  return {
    output: () => Buffer.concat(chunks).toString('latin1'),
    async stop() {
      child.kill('SIGTERM');
      expect(await closed).toEqual([0, null]);
    },
  };
}

function twentyFiles() {
  const [root, own] = [scratch(), scratch()];
  sh('cd "$1"; touch {01..20}', root);
  const snapshot = `${own}/snapshot`;
  const args = ['watch', root, '--changes', '--snapshot', snapshot];
  return { root, own, args, uncommitted: async () => (await changesSince(root, snapshot)).length };
}

test('what a dead consumer left in the pipe comes again', async () => {
  const { args, uncommitted } = twentyFiles();
  sh('timeout 60 "$@" | { read -r line; sleep 0.5; }', process.execPath, cliPath, ...args);
  expect(await uncommitted()).toBe(20);
});

test('and so does what it left in a socket', async () => {
  const { args, uncommitted } = twentyFiles();
  const consumer = spawn('bash', ['-c', 'read -r line; sleep 0.5']);
  const child = spawn(process.execPath, [cliPath, ...args], {
    stdio: [0, consumer.stdin, 'ignore'],
  });
  onTestFinished(() => child.kill('SIGKILL'));
  expect(await once(child, 'close')).toEqual([0, null]);
  expect(await uncommitted()).toBe(20);
});

test('what a consumer has read is committed', async () => {
  const { args, uncommitted } = twentyFiles();
  const { output, stop } = start(args);
  await until(uncommitted).toBe(0);
  await stop();
  expect(output().match(/^added/gm)).toHaveLength(20);
});

test('a command that fails ends the run, and its batch comes again', async () => {
  const { args, uncommitted } = twentyFiles();
  const { status, stderr } = hoststate([...args, '--', 'sh', '-c', 'cat; exit 3']);
  expect([status, stderr]).toEqual([1, expect.stringContaining('sh exited with status 3')]);
  expect(await uncommitted()).toBe(20);
});

test('a command gets its words as they are, and a signal lets it finish', async () => {
  const { own, args, uncommitted } = twentyFiles();
  const script = 'wc -l; echo "$2" "$3"; until [ -e "$1"/go ]; do sleep 0.01; done';
  const { output, stop } = start([
    ...args,
    '--',
    'sh',
    '-c',
    script,
    'sh',
    own,
    '$HOME *',
    '--json',
  ]);
  await until(output).toBe('20\n$HOME * --json\n');
  expect(await uncommitted()).toBe(20);
  const stopping = stop();
  setTimeout(() => fs.writeFileSync(`${own}/go`, ''), 200);
  await stopping;
  expect(await uncommitted()).toBe(0);
});

test.each([
  [['--', 'true'], 'needs --changes'],
  [['--changes', '--'], 'needs a command'],
  [['--changes', '--initial', '--', 'echo a | wc'], 'no shell is used'],
  [['--changes', '--max-wait', '1s'], 'needs --settle'],
  [['--changes', '--backend', 'dnotify'], 'auto, inotify or fanotify'],
])('watch %j is bad usage', (args, message) => {
  const { status, stderr } = hoststate(['watch', twentyFiles().root, ...args]);
  expect([status, stderr]).toEqual([2, expect.stringContaining(message)]);
});

test('--max-wait marks a file that is still being written', async () => {
  const root = scratch();
  const fd = fs.openSync(`${root}/upload`, 'w');
  onTestFinished(() => fs.closeSync(fd));
  const flags = ['--changes', '--initial', '--settle', '50ms', '--max-wait', '200ms'];
  await until(start(['watch', root, ...flags]).output).toMatch(/^added +\S+upload\tunsettled\n/);
});

test("tail prints a line's own bytes, and goes on from its checkpoint", async () => {
  const base = scratch();
  const args = ['tail', `${base}/*.log`, '--checkpoint', `${base}/checkpoint`, '--from', 'start'];
  fs.writeFileSync(`${base}/a.log`, 'caf\xe9\t\x1b[0m\n', 'latin1');
  const first = start(args);
  await until(first.output).toBe('caf\xe9\t\x1b[0m\n');
  await first.stop();
  fs.appendFileSync(`${base}/a.log`, 'two\n');
  const second = start([...args, '--json', '--', 'cat']);
  await until(second.output).toBe(`{"path":"${base}/a.log","line":"two","offset":10}\n`);
  await second.stop();
  fs.appendFileSync(`${base}/a.log`, 'three\n');
  await until(start([...args, '--with-path']).output).toBe(`${base}/a.log\tthree\n`);
});

test('tail escapes what a terminal would act on', () => {
  const base = scratch();
  fs.writeFileSync(`${base}/log`, 'a\t\x1b[2J\n');
  const command = `${process.execPath} ${cliPath} tail ${base}/log --from start`;
  const script = 'script -qfc "echo \\$\\$ >$2/pid; exec $1" "$2"/out </dev/null >/dev/null &';
  const wait = 'until grep -qs 2J "$2"/out; do sleep 0.02; done; kill "$(cat "$2"/pid)"; wait';
  expect(sh(`${script} ${wait}; cat "$2"/out`, command, base)).toContain('a\t\\x1b[2J');
});
