// The table that is kept by difference, beside the kernel's own, in each of the ways it is kept.
import { writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { projectRoot, scratch, sh } from '../beds/kernel.js';
import { runScript } from '../beds/mounts.js';
import { runs, seed } from '../beds/seeds.js';

describe.for(['events', 'statmount', 'mountinfo'])('from %s', (source) => {
  const run = (code) => runScript(code, ['env', `HOSTSTATE_MOUNT_TABLE=${source}`]);

  test.for([0, 300])('it equals mountinfo under churn, among %i others', (others) => {
    const settings = { root: scratch(), others, seed: seed + others, steps: runs(150) };
    const outcome = run(`
      import { churn } from '${projectRoot}test/kernel/mount-table/churn.js';
      console.log(JSON.stringify(await churn(m, ${JSON.stringify(settings)})));`);
    expect(outcome.difference).toBeUndefined();
    expect(outcome.changes).toBeGreaterThan(settings.steps / 4);
  });

  test('what no event names is seen: a renamed parent, a remount, and mand', () => {
    const root = scratch();
    sh('mkdir -p "$1/a/m" "$1/n"; mount -t tmpfs one "$1/a/m"', root);
    const found = run(`
      import { execSync } from 'node:child_process';
      const sh = (script) => execSync(script, { cwd: '${root}' });
      const watcher = await m.watchMounts();
      const before = await m.findMount('${root}/a/m');
      sh('mv a b');
      const [renamed, old] = [await m.findMount('${root}/b/m'), await m.findMount('${root}/a/m')];
      sh('mount -o remount,ro b/m');
      const remounted = await m.findMount('${root}/b/m');
      await watcher.close();
      const mand = h.mounted({ target: '${root}/n', fstype: 'tmpfs', options: 'mand' });
      const statuses = [await h.apply([mand]), await h.apply([mand])].map((r) => r.results[0].status);
      console.log(JSON.stringify([before.source, renamed?.source, old, remounted.options[0], statuses]));`);
    expect(found).toEqual(['one', 'one', null, 'ro', ['changed', 'unchanged']]);
  });

  test('after a directory above a mount is renamed, its new path is used', () => {
    const root = scratch();
    sh(
      'cd "$1"; mkdir top; mount -t tmpfs top top; mkdir -p top/0/m; mount -t tmpfs sub top/0/m',
      root,
    );
    const found = run(`
      import { mkdirSync, renameSync } from 'node:fs';
      const top = '${root}/top';
      let turn = 0;
      const afterRename = async (act) => {
        await m.listMounts();
        renameSync(top + '/' + turn, top + '/' + ++turn);
        return act();
      };
      const outcome = async (state) => {
        const [{ status, error }] = (await h.apply([state])).results;
        return error?.code ?? status;
      };
      const absent = (name) => outcome(h.absent({ path: top + '/' + name, recursive: true }));
      console.log(JSON.stringify([
        await afterRename(async () => (await m.findHolders(top)).map(({ path }) => path)),
        await afterRename(() => absent(2)),
        await afterRename(() => (mkdirSync(top + '/2'), absent(2))),
        await afterRename(() => outcome(h.unmounted({ target: top, recursive: true }))),
      ]));`);
    expect(found).toEqual([[`${root}/top/1/m`], 'ERR_MOUNT_CONFLICT', 'changed', 'changed']);
    expect(sh('findmnt -rno TARGET -R "$1"', root)).toBe(`${root}\n`);
  });

  test('among many mounts, a watcher reports a remount, alone or in the moment of a mount', () => {
    const root = scratch();
    sh(
      'cd "$1"; mkdir 0 new; mount -t tmpfs one 0; for n in $(seq 8); do mkdir 0/$n; mount --rbind 0 0/$n; done',
      root,
    );
    const seen = run(`
      import { execSync } from 'node:child_process';
      const watcher = await m.watchMounts();
      const seen = [];
      for (const script of ['mount -o remount,bind,ro 0', 'mount -o remount,bind,rw 0; mount -t tmpfs two new']) {
        const changed = new Promise((resolve) =>
          watcher.on('events', (events) => events.forEach(({ type, mount }) => type === 'changed' && resolve(mount))));
        execSync(script, { cwd: '${root}' });
        seen.push((await changed).options[0]);
      }
      await watcher.close();
      console.log(JSON.stringify(seen));`);
    expect(seen).toEqual(['ro', 'rw']);
  });

  test('a keeper repairs an unmount and a remount', () => {
    const root = scratch();
    const shown = run(`
      import { execSync } from 'node:child_process';
      const target = '${root}/kept';
      const keeper = await h.keep([h.mounted({ target, fstype: 'tmpfs', options: 'nodev', createTarget: true })]);
      const shown = [];
      // Lazily, since the keeper may be looking at the mount.
      for (const sabotage of ['umount -l', 'mount -o remount,dev']) {
        const repaired = new Promise((resolve) => keeper.on('result', resolve));
        execSync(sabotage + ' ' + target);
        await repaired;
        shown.push(execSync('findmnt -no VFS-OPTIONS ' + target).toString());
      }
      await keeper.close();
      console.log(JSON.stringify(shown));`);
    expect(shown).toEqual(['rw,nodev,relatime\n', 'rw,nodev,relatime\n']);
  });

  test('more changes than the kernel queues, and 2,000 mounts in one stack', () => {
    const root = scratch();
    writeFileSync(
      `${root}/many.py`,
      `import ctypes, sys
libc, path = ctypes.CDLL(None), sys.argv[1].encode()
for turn in range(10_500):
    assert libc.mount(b'many', path, b'tmpfs', 0, None) == 0
    if turn < 8500: assert libc.umount2(path, 0) == 0`,
    );
    const [stacked, status, left] = run(`
      import { execSync } from 'node:child_process';
      const target = '${root}/stack';
      // A watcher turns the events on. It can't read them while execSync blocks.
      const watcher = await m.watchMounts();
      await m.findMount('/');
      execSync('mkdir ' + target + '; python3 ${root}/many.py ' + target);
      const count = async () => (await m.listMounts()).filter((one) => one.target === target).length;
      const stacked = (await m.findMount(target)).source + (await count());
      await watcher.close();
      const { results } = await h.apply([h.unmounted({ target, timeoutMs: 300_000 })]);
      console.log(JSON.stringify([stacked, results[0].status, await count()]));`);
    expect([stacked, status, left]).toEqual(['many2000', 'changed', 0]);
  });
});

test('a way of keeping the table that does not exist is named', () => {
  const code = 'console.log(JSON.stringify(await m.listMounts().catch((error) => error.message)))';
  expect(runScript(code, ['env', 'HOSTSTATE_MOUNT_TABLE=quick'])).toMatch(
    /HOSTSTATE_MOUNT_TABLE must be one of mountinfo, statmount, events/,
  );
});
