// Runs examples/mirror, and judges it by the disk. The guest uses this too, so it leaves vitest out.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { pathToBytes } from 'hoststate/watch';
import { listTree } from './disk.js';

const script = fileURLToPath(new URL('../../../examples/mirror/mirror.js', import.meta.url));

/** Each path with its kind, mode, and the hash of its contents or its target. */
export function describeTree(root) {
  return listTree(root).map((listed) => {
    const path = pathToBytes(listed);
    const stats = fs.lstatSync(path);
    const body = stats.isFile()
      ? createHash('sha1').update(fs.readFileSync(path)).digest('hex')
      : stats.isSymbolicLink()
        ? fs.readlinkSync(path)
        : '';
    return `${listed.slice(root.length)} ${stats.mode.toString(8)} ${body}`;
  });
}

/** The mirror's last arguments, for each way to learn of changes. */
export const MIRROR_MODES = {
  inotify: ['auto', 'inotify'],
  fanotify: ['auto', 'fanotify'],
  polling: ['always'],
};

/** Mirrors `base/root` in `base/copy`, until the function that `after` is given is called. */
export function startMirror(base, mode, after) {
  let child;
  let said = '';
  const start = () => {
    const paths = ['root', 'copy', 'snapshot'].map((name) => `${base}/${name}`);
    child = spawn(process.execPath, [script, ...paths, ...MIRROR_MODES[mode]]);
    child.stderr.on('data', (text) => {
      said += text;
    });
  };
  const kill = async () => {
    if (child.exitCode !== null || child.signalCode !== null) return;
    child.kill('SIGKILL');
    await once(child, 'exit');
  };
  const copied = () => {
    try {
      return describeTree(`${base}/copy`);
    } catch (error) {
      // It is changing under us.
      return [error.message];
    }
  };
  const expectEqual = async () => {
    const wanted = describeTree(`${base}/root`);
    const text = wanted.join('\0');
    let got = copied();
    for (let tries = 0; tries < 3000 && !said && got.join('\0') !== text; tries++) {
      await sleep(20);
      got = copied();
    }
    assert.equal(said, '');
    assert.deepEqual(got, wanted);
    return wanted.length;
  };
  /** Starts it, and gives what it said when it gave up. */
  const expectRefusal = async () => {
    start();
    await once(child, 'close');
    const text = said;
    said = '';
    return text;
  };
  after(kill);
  start();
  return { start, kill, expectEqual, expectRefusal, child: () => child };
}
