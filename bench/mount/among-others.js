// Measures the work that its parent names, among as many other mounts as its argument says.
import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { apply, mounted } from 'hoststate';
import { findMount, mount, unmount } from 'hoststate/mount';
import { longestBlockMs, requireNamespace, scaled } from '../report.js';

requireNamespace();
const ROUNDS = scaled(300);
const root = '/mnt/among-others';
// Another program makes them, so that they are new to hoststate.
const MOUNT_OTHERS = `
import ctypes, os, sys
libc = ctypes.CDLL(None)
for name in ['', '/kept'] + [f'/{index}' for index in range(int(sys.argv[2]))]:
    path = (sys.argv[1] + name).encode()
    os.makedirs(path, exist_ok=True)
    assert libc.mount(b'tmpfs', path, b'tmpfs', 0, b'size=1m') == 0`;
execFileSync('python3', ['-c', MOUNT_OTHERS, root, process.argv[2]]);
mkdirSync(`${root}/new`);

const tmpfs = (name) => ({
  source: 'tmpfs',
  target: `${root}/${name}`,
  fstype: 'tmpfs',
  options: 'size=1m',
});

async function applyExpecting(changed, states) {
  const report = await apply(states);
  if (!report.ok || report.changed !== changed) throw new Error(JSON.stringify(report));
}

/** Each is the work, and what undoes it without being counted. */
const WORK = {
  '`findMount`': [() => findMount(`${root}/kept`)],
  '`apply` of one that matches': [() => applyExpecting(false, [mounted(tmpfs('kept'))])],
  'mount and unmount': [() => mount(tmpfs('new')).then(() => unmount(`${root}/new`))],
  '`apply` of one new mount': [
    () => applyExpecting(true, [mounted(tmpfs('new'))]),
    () => unmount(`${root}/new`),
  ],
};

const firstBinds = () =>
  applyExpecting(
    true,
    Array.from({ length: scaled(100) }, (_, index) =>
      mounted({
        source: `${root}/${index}`,
        target: `${root}/new/${index}`,
        options: 'bind,ro',
        createTarget: true,
      }),
    ),
  );

async function measure([work, undo], rounds) {
  let cpuMs = 0;
  const blockMs = await longestBlockMs(async () => {
    for (let round = 0; round < rounds; round++) {
      const before = process.cpuUsage();
      await work();
      const { user, system } = process.cpuUsage(before);
      cpuMs += (user + system) / 1000;
      await undo?.();
      await new Promise(setImmediate);
    }
  });
  return { cpuMs: cpuMs / rounds, blockMs };
}

process.on('message', async (name) => {
  process.send(await (name in WORK ? measure(WORK[name], ROUNDS) : measure([firstBinds], 1)));
});
process.send(Object.keys(WORK));
