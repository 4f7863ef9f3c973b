// What mounts elsewhere cost one who is idle.
import { execFile, execFileSync } from 'node:child_process';
import { mkdtempSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { figure, formatMs, median, requireNamespace, scaled } from '../report.js';

const [MANY, ROUNDS] = [5000, 3].map(scaled);
const run = promisify(execFile);
const script = fileURLToPath(import.meta.url);

// Its arguments are a directory, how many tmpfs to mount there, and how long each stays, if not for good.
const MOUNT = `
import ctypes, os, sys, time
libc, (_, root, count, *stay) = ctypes.CDLL(None), sys.argv
for index in range(int(count)):
    path = f'{root}/{index}'.encode()
    os.makedirs(path, exist_ok=True)
    assert libc.mount(b'tmpfs', path, b'tmpfs', 0, b'size=1m') == 0
    for seconds in map(float, stay):
        time.sleep(seconds)
        assert libc.umount2(path, 0) == 0
        time.sleep(seconds)`;

const SUBJECTS = {
  '`watchMounts`': async () => (await import('hoststate/mount')).watchMounts(),
  '`watch`': async (root) => (await import('hoststate/watch')).watch(root),
  '`watchChanges`': async (root) => (await import('hoststate/watch')).watchChanges(root),
  'a keeper of a mount and a directory': async (root) => {
    const { directory, keep, mounted } = await import('hoststate');
    return keep([
      mounted({ target: `${root}/kept`, fstype: 'tmpfs', createTarget: true }),
      directory({ path: `${root}/kept/inbox` }),
    ]);
  },
};

/** The time includes the reading of all mounts that a watcher puts off, so none of its cost is left out. */
async function measure(name, base) {
  const subject = await SUBJECTS[name](mkdtempSync(`${base}/idle`));
  if (name === '`watchMounts`') subject.on('events', () => {});
  await sleep(300);
  const times = [];
  for (let round = 0; round < ROUNDS; round++) {
    const before = process.cpuUsage();
    await run('python3', ['-c', MOUNT, `${base}/passing`, '100', '0.005']);
    await sleep(name === '`watchMounts`' ? MANY : 100);
    const { user, system } = process.cpuUsage(before);
    times.push((user + system) / 1000);
  }
  await subject.close();
  return median(times);
}

async function measureAll(base) {
  const costs = [];
  for (const name of Object.keys(SUBJECTS))
    costs.push(Number((await run(process.execPath, [script, name, base])).stdout));
  return costs;
}

export async function compareIdleCosts(base) {
  const few = await measureAll(base);
  execFileSync('python3', ['-c', MOUNT, `${base}/others`, '1']);
  execFileSync('python3', ['-c', MOUNT, `${base}/others/0`, String(MANY)]);
  const many = await measureAll(base);
  execFileSync('umount', ['-n', '-l', `${base}/others/0`]);
  return [
    ['CPU when idle, for 100 mounts and unmounts elsewhere', 'among few', 'among 5,000', 'ratio'],
    ...Object.keys(SUBJECTS).map((name, index) => [
      name,
      formatMs(few[index]),
      formatMs(many[index]),
      `${figure(many[index] / few[index])}x`,
    ]),
  ];
}

if (process.argv[1] === script) {
  requireNamespace();
  const [name, base] = process.argv.slice(2);
  console.log(await measure(name, base));
}
