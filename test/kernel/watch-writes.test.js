// Writes that stats do not show, and files that are not finished.
import { execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { changesSince, watchChanges, writeSnapshot } from 'hoststate/watch';
import { describe, expect, onTestFinished, test } from 'vitest';
import { needsPrograms, needsRealRoot, projectRoot, scratch, sh } from '../beds/kernel.js';
import { flood } from './watch/disk.js';
import {
  BACK_ENDS,
  describeChange,
  freeze,
  needsBackEnd,
  observeChanges,
  startCommand,
  until,
} from './watch/support.js';

const LONG_BYTES = 200e6;

function makeBed(context, options = {}) {
  needsPrograms(context, 'cc');
  needsBackEnd(context, options);
  const base = scratch();
  const [root, snapshot, writer] = ['r', 'snapshot', 'writer'].map((name) => `${base}/${name}`);
  fs.mkdirSync(root);
  execFileSync('cc', ['-o', writer, `${projectRoot}/test/kernel/watch/writer.c`]);
  const map = (name) => {
    const child = spawn(writer, ['map', `${root}/${name}`]);
    onTestFinished(() => child.kill('SIGKILL'));
    return {
      store: (text) => child.stdin.write(text) && once(child.stdout, 'data'),
      close: () => child.stdin.end() && once(child, 'close'),
    };
  };
  return {
    root,
    snapshot,
    map,
    writeLong: (name) => promisify(execFile)(writer, ['long', `${root}/${name}`, LONG_BYTES]),
    run: (script) => sh(`cd "$1"; ${script}`, root),
    since: async () =>
      (await changesSince(root, snapshot)).map((change) => describeChange(change, root)),
  };
}

function lastByte(path) {
  const fd = fs.openSync(path, 'r');
  const byte = Buffer.alloc(1);
  fs.readSync(fd, byte, 0, 1, LONG_BYTES - 1);
  fs.closeSync(fd);
  return byte.toString();
}

describe.each(Object.entries(BACK_ENDS))('with %s', (_, options) => {
  test('a change follows the end of one long write in place', async (context) => {
    const { root, writeLong } = makeBed(context, options);
    const watcher = await watchChanges(root, { ...options, coalesceMs: 5, pollMs: 5 });
    onTestFinished(() => watcher.close());
    const read = [];
    watcher.on('changes', () => read.push(lastByte(`${root}/f`)));
    await writeLong('f');
    await watcher.sync();
    expect(read.at(-1)).toBe('x');
  });

  test('a write through a mapping is reported at the close, under every name', async (context) => {
    const { root, map, run } = makeBed(context, options);
    const { take } = await observeChanges(root, options);
    const file = map('f');
    await file.store('a');
    run('ln f link');
    expect((await take()).sort()).toEqual(['added f', 'added link']);
    await file.store('b');
    await file.close();
    expect((await take()).sort()).toEqual(['changed f', 'changed link']);
    expect(await take()).toEqual([]);
  });

  test('also if the file is renamed before and after the close', async (context) => {
    const { root, map, run } = makeBed(context, options);
    const { take } = await observeChanges(root, options);
    const file = map('a');
    await file.store('a');
    expect(await take()).toEqual(['added a']);
    run('mv a b');
    await file.store('b');
    await file.close();
    run('mkdir new; mv b new/c');
    expect(await take()).toEqual(['added new/', 'moved new/c <a', 'changed new/c']);
  });

  test('a file that was committed with a writer comes again at each start until it has none', async (context) => {
    const { root, snapshot, map, since } = makeBed(context, options);
    const file = map('f');
    await file.store('a');
    for (const wanted of ['added f', 'changed f', 'changed f']) {
      const { take, watcher } = await observeChanges(root, { ...options, snapshot });
      expect(await take()).toEqual([wanted]);
      await watcher.commit();
      await watcher.close();
      await file.store('b');
    }
    await file.close();
    const { take, watcher } = await observeChanges(root, { ...options, snapshot });
    expect(await take()).toEqual(['changed f']);
    await watcher.commit();
    expect(await since()).toEqual([]);
  });

  test('rescan reports a file that still has its writer', async (context) => {
    const { root, map } = makeBed(context, options);
    const { take, watcher } = await observeChanges(root, options);
    const file = map('f');
    await file.store('a');
    expect([await take(), await take()]).toEqual([['added f'], []]);
    await file.store('b');
    await watcher.rescan(root);
    expect(await take()).toEqual(['changed f']);
  });

  test('maxWaitMs marks what it lets through, once, and the settled file follows', async (context) => {
    const { root } = makeBed(context, options);
    const timing = { coalesceMs: 5, pollMs: 5, settleMs: 10, maxWaitMs: 30 };
    const { changes, watcher } = await observeChanges(root, { ...options, ...timing });
    const seen = () => changes.map(({ type, settled }) => [type, settled]);
    // A file that is created in place exists a moment before it has its writer.
    const fd = fs.openSync(`${root}/../f`, 'w');
    fs.renameSync(`${root}/../f`, `${root}/f`);
    await until(seen).toEqual([['added', false]]);
    for (let i = 0; i < 3; i++) await watcher.sync();
    fs.closeSync(fd);
    await until(seen).toEqual([
      ['added', false],
      ['changed', undefined],
    ]);
  });
});

test('the end of a long write is found after kill -9', async (context) => {
  const { root, snapshot, writeLong, since, run } = makeBed(context);
  const script = `import { watchChanges } from 'hoststate/watch';
    import { openSync, readSync } from 'node:fs';
    const changes = await watchChanges('${root}', { snapshot: '${snapshot}', coalesceMs: 5 });
    console.log('ready');
    for await (const _ of changes) {
      const byte = Buffer.alloc(1);
      readSync(openSync('${root}/f'), byte, 0, 1, ${LONG_BYTES - 1});
      await changes.commit();
      process.stdout.write(byte, () => process.kill(process.pid, 'SIGKILL'));
    }`;
  // Until the scan falls into the write, as it does unless the machine is very busy.
  for (let seen = 'x'; seen.endsWith('x'); ) {
    run(`rm -f f ${snapshot}`);
    const child = spawn(process.execPath, ['--input-type=module', '-e', script], {
      cwd: projectRoot,
    });
    await once(child.stdout, 'data');
    [[seen]] = await Promise.all([
      once(child.stdout.setEncoding('utf8'), 'data'),
      once(child, 'exit'),
      writeLong('f'),
    ]);
  }
  expect(await since()).toEqual(['changed f']);
});

test('writeSnapshot does not trust a file that has a writer', async (context) => {
  const { root, snapshot, map, since } = makeBed(context);
  const file = map('f');
  await file.store('a');
  await writeSnapshot(root, snapshot);
  await file.store('b');
  await file.close();
  expect(await since()).toEqual(['changed f']);
});

test('a close that is lost in an overflow is a change', async (context) => {
  const { root, map, since, snapshot } = makeBed(context);
  const { events, child } = await startCommand([root, '--changes', '--snapshot', snapshot]);
  const file = map('f');
  await file.store('a');
  const count = () => events().filter(({ path }) => path === `${root}/f`).length;
  await until(count).toBeGreaterThan(0);
  await freeze(child);
  const before = count();
  flood(root);
  await file.store('b');
  await file.close();
  child.kill('SIGCONT');
  await until(count).toBeGreaterThan(before);
  await until(since).toEqual([]);
});

test('settleMs waits for a writer however long ago it last wrote, and sync does not', async (context) => {
  const { root, snapshot, run } = makeBed(context);
  run('mkdir d; echo 1 >d/whole');
  const fd = fs.openSync(`${root}/d/upload`, 'w');
  const { take, changes, watcher } = await observeChanges(root, {
    snapshot,
    settleMs: 20,
    coalesceMs: 5,
  });
  expect(await take()).toEqual(['added d/', 'added d/whole']);
  // Longer than any limit that a default could have.
  for (const end = Date.now() + 10_500; Date.now() < end; await sleep(500)) {
    fs.writeSync(fd, 'x');
    await watcher.sync();
  }
  expect(changes).toEqual([]);
  fs.closeSync(fd);
  await until(() => changes).toMatchObject([
    { type: 'added', stats: { size: fs.statSync(`${root}/d/upload`).size } },
  ]);
  expect(changes[0]).not.toHaveProperty('settled');
});

test('without a lease, settleMs holds a file back from a write until its close', async (context) => {
  needsPrograms(context, 'setpriv');
  needsRealRoot(context);
  const root = scratch();
  const fd = fs.openSync(`${root}/upload`, 'w');
  fs.fchownSync(fd, 1000, 1000);
  const { events } = await startCommand(
    [root, '--changes', '--settle', '20ms'],
    ['setpriv', '--bounding-set=-all', '--inh-caps=-all'],
  );
  const lines = () => events().map((change) => describeChange(change, root));
  fs.writeSync(fd, 'x');
  for (const name of ['a', 'b']) {
    fs.writeFileSync(`${root}/${name}`, '');
    await until(() => lines().at(-1)).toBe(`added ${name}`);
  }
  fs.closeSync(fd);
  await until(lines).toEqual(['added a', 'added b', 'changed upload']);
});
