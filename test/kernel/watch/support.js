// What the watcher's tests share.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { watch, watchChanges } from 'hoststate/watch';
import { expect, onTestFinished } from 'vitest';
import { cliPath, needsRealRoot } from '../../beds/kernel.js';

export function until(look) {
  return expect.poll(look, { timeout: 60_000, interval: 5 });
}

/** A watcher that closes with the test. `take()` syncs and gives the new events as short lines. */
export async function observe(base, paths = base, options = {}) {
  const watcher = await watch(paths, options);
  onTestFinished(() => watcher.close());
  const events = [];
  const errors = [];
  watcher.on('events', (batch) => {
    for (const event of batch) events.push(event);
  });
  watcher.on('error', (error) => errors.push(error));
  const lines = () => events.map((event) => describe(event, base));
  const take = async () => {
    await watcher.sync();
    const taken = lines();
    events.length = 0;
    return taken;
  };
  const watched = () =>
    watcher
      .watched()
      .map((path) => relative(path, base))
      .sort();
  return { watcher, events, errors, lines, take, watched };
}

const relative = (path, base) => (path === base ? '.' : path.slice(base.length + 1));

/** As in "moved_to b/ <a" or "create f *", where the star means synthetic. */
export function describe({ type, path, isDirectory, from, to, synthetic }, base) {
  const other = from ? ` <${relative(from, base)}` : to ? ` >${relative(to, base)}` : '';
  return `${type} ${relative(path, base)}${isDirectory ? '/' : ''}${other}${synthetic ? ' *' : ''}`;
}

/** As in "moved b/ <a" or "added l@", where the at sign means a symlink. */
export function describeChange({ type, path, kind, from }, base) {
  const mark = { directory: '/', symlink: '@', other: '|' }[kind] ?? '';
  return `${type} ${relative(path, base)}${mark}${from ? ` <${relative(from, base)}` : ''}`;
}

/** As `observe`, for net changes. With `coalesceMs` left long, batches end only at `take()`. */
export async function observeChanges(base, options = {}, paths = base) {
  const watcher = await watchChanges(paths, { coalesceMs: 600_000, ...options });
  onTestFinished(() => watcher.close());
  const changes = [];
  const errors = [];
  watcher.on('changes', (batch) => changes.push(...batch));
  watcher.on('error', (error) => errors.push(error));
  const lines = () => changes.map((change) => describeChange(change, base));
  const take = async () => {
    await watcher.sync();
    const taken = lines();
    changes.length = 0;
    return taken;
  };
  return { watcher, changes, errors, lines, take };
}

/** Gives a function that makes so many random changes in `base/root`. */
export function startMutator(base, seed, ...more) {
  execFileSync('cc', [
    '-O1',
    '-o',
    `${base}/mutator`,
    fileURLToPath(new URL('mutator.c', import.meta.url)),
  ]);
  const mutator = spawn(`${base}/mutator`, [String(seed), ...more], { cwd: base });
  onTestFinished(() => mutator.kill('SIGKILL'));
  return (count) => {
    mutator.stdin.write(`${count}\n`);
    return once(mutator.stdout, 'data');
  };
}

/** Runs a command with one of inotify's limits lowered, in a user namespace of its own. */
export const lowered = (resource, limit) => [
  ...['unshare', '--user', '--map-root-user', 'sh', '-ec'],
  `echo ${limit} >/proc/sys/user/max_inotify_${resource}; exec "$@"`,
  'sh',
];

/** Stops a process that this test started, and waits until all its threads have stopped. */
export async function freeze(child) {
  child.kill('SIGSTOP');
  const isStopped = (task) =>
    /\) T /.test(readFileSync(`/proc/${child.pid}/task/${task}/stat`, 'utf8'));
  await until(() => readdirSync(`/proc/${child.pid}/task`).every(isStopped)).toBe(true);
}

/** Runs `hoststate watch --json` until it is ready. `finish()` ends it and gives its events. */
export async function startCommand(args, wrapper = []) {
  const [program, ...rest] = [...wrapper, process.execPath, cliPath, 'watch', '--json', ...args];
  const child = spawn(program, rest);
  onTestFinished(() => child.kill('SIGKILL'));
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) {
    child[name].setEncoding('utf8').on('data', (text) => {
      output[name] += text;
    });
  }
  const closed = once(child, 'close');
  await until(() => output.stdout).toMatch(/^\{"type":"ready"\}\n/);
  const events = () =>
    output.stdout
      .split('\n')
      .slice(1, -1)
      .map((line) => JSON.parse(line));
  const finish = async () => {
    child.kill('SIGTERM');
    expect(await closed).toEqual([0, null]);
    return events();
  };
  return { child, output, events, finish };
}

/** Files are stamped once a jiffy, and a recovery reports all those as new as the watcher. */
export const letStampsAge = () => sleep(25);

/** The options of `watchChanges` for each way that it learns of changes. */
export const BACK_ENDS = {
  inotify: {},
  fanotify: { backend: 'fanotify' },
  polling: { poll: 'always', pollMs: 600_000 },
};

export function needsBackEnd(context, { backend }) {
  if (backend === 'fanotify') needsRealRoot(context);
}
