// What the watcher's tests share.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, readdirSync, readFileSync, utimesSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathFromBytes, pathToBytes, watch } from 'hoststate/watch';
import { expect, onTestFinished } from 'vitest';
import { cliPath } from '../../beds/kernel.js';

export const queueLimit = Number(readFileSync('/proc/sys/fs/inotify/max_queued_events', 'utf8'));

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

/** The number of watches that the kernel holds for a process. */
export function kernelWatches(pid = 'self') {
  let count = 0;
  for (const fd of readdirSync(`/proc/${pid}/fdinfo`)) {
    try {
      count += readFileSync(`/proc/${pid}/fdinfo/${fd}`, 'utf8').split('inotify wd:').length - 1;
    } catch (error) {
      if (error.code !== 'ENOENT') throw error;
    }
  }
  return count;
}

/** Every path below `directory`, with a slash after each directory. */
export function listTree(directory, isIgnored = () => false) {
  const options = { withFileTypes: true, encoding: 'buffer' };
  return readdirSync(pathToBytes(directory), options)
    .flatMap((entry) => {
      const path = `${directory}/${pathFromBytes(entry.name)}`;
      if (isIgnored(path)) return [];
      return entry.isDirectory() ? [`${path}/`, ...listTree(path, isIgnored)] : [path];
    })
    .sort();
}

/** Makes more events in `directory` than the kernel's queue holds, on the files noise0 and noise1. */
export function flood(directory) {
  for (const name of ['noise0', 'noise1']) closeSync(openSync(`${directory}/${name}`, 'a'));
  for (let i = 0; i <= queueLimit; i++) utimesSync(`${directory}/noise${i % 2}`, i, i);
}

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
