// examples/mirror against random changes and real programs. WATCH_OPERATIONS sets how many of the first.
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { needsPrograms, projectRoot, scratch, sh } from '../beds/kernel.js';
import { flood } from './watch/disk.js';
import { describeTree, MIRROR_MODES, startMirror } from './watch/mirroring.js';
import { freeze, needsBackEnd, startMutator } from './watch/support.js';

const seed = Number(process.env.SEED ?? 1);
const operations = Number(process.env.WATCH_OPERATIONS ?? 3000);
const MODES = Object.keys(MIRROR_MODES);

test('the mirror has under 60 lines', () => {
  const text = fs.readFileSync(`${projectRoot}/examples/mirror/mirror.js`, 'utf8');
  expect(text.trimEnd().split('\n').length).toBeLessThan(60);
});

// vfat is in test/guest/watch-vfat.test.js.
test.for(MODES)(
  `the mirror ends equal, through overflows, mounts and kill -9: %s, seed ${seed}`,
  { timeout: 400_000 + operations * 10 },
  async (mode, context) => {
    needsPrograms(context, 'cc');
    needsBackEnd(context, { backend: mode });
    const base = scratch();
    const run = (script) => sh(`cd "$1"; ${script}`, base);
    run('mkdir -p root/late outside disk; mount -t tmpfs disk disk; : >bound; : >root/bound');
    const mutate = startMutator(base, seed, 'all');
    const mirror = startMirror(base, mode, onTestFinished);
    // A write through a mapping is reported when that ends.
    const expectEqual = () => mutate(0).then(mirror.expectEqual);
    // In the middle of whatever it is doing.
    const restart = async (count) => {
      await Promise.all([mutate(count), mirror.kill()]);
      mirror.start();
    };
    const overflow = async (count) => {
      await freeze(mirror.child());
      flood(`${base}/root`);
      await mutate(count);
      mirror.child().kill('SIGCONT');
    };
    const mountLate = async (count) => {
      await expectEqual();
      await mirror.kill();
      run('umount -l root/late');
      const before = describeTree(`${base}/copy/late`);
      expect(await mirror.expectRefusal()).toContain('ERR_NOT_MOUNTED');
      expect(describeTree(`${base}/copy/late`)).toEqual(before);
      await mutate(count);
      run('mount --bind disk root/late');
      mirror.start();
    };
    await mutate(50);
    let largest = await expectEqual();
    run('mount --bind disk root/late; mount --bind bound root/bound');
    const events = [mutate, restart, overflow, mutate, restart, mountLate];
    for (let round = 0, done = 0; done < operations || round < events.length; round++) {
      const count = [10, 100, 30, 300, 1000][round % 5];
      await mutate(count);
      await events[round % events.length](count);
      await mutate(count);
      done += 3 * count;
      if (round % 4 !== 0) largest = Math.max(largest, await expectEqual());
    }
    await expectEqual();
    expect(largest).toBeGreaterThan(30);
  },
);

const STEPS = [
  `git init -q repo; cd repo; cp -r "$1/src" .; ln -s src current; git add .; git commit -qm one`,
  `cd repo; git checkout -qb two; git mv src/watch src/seen; git rm -qr src/cli; echo x >src/cli
   ln -sfn src/seen current; chmod +x src/index.ts; git add .; git commit -qm two`,
  'cd repo; for i in 1 2 3; do git checkout -q -; done; git gc -q --prune=now',
  'mkdir unpacked; for i in 1 2; do tar -C repo -c src current | tar -C unpacked -x; done',
  `rsync -a repo/src/ synced; git -C repo checkout -q two; rsync -a --delete --delay-updates repo/src/ synced`,
  `mkdir log; printf '%s {\\nrotate 3\\ncreate\\ncompress\\ndelaycompress\\n}\\n%s {\\nrotate 2\\ncopytruncate\\n}\\n' "$PWD/log/a" "$PWD/log/b" >../rotate
   for i in 1 2 3 4 5 6; do echo $i | tee -a log/a >>log/b; logrotate -f -s ../rotated ../rotate; sleep 0.0$i; done`,
  'mv repo/src moved; rm -rf repo unpacked',
];

test.for(MODES)(
  'the mirror follows git, tar, rsync and logrotate: %s',
  { timeout: 400_000 },
  async (mode, context) => {
    needsPrograms(context, 'git', 'tar', 'rsync', 'logrotate');
    needsBackEnd(context, { backend: mode });
    const base = scratch();
    fs.mkdirSync(`${base}/root`);
    fs.writeFileSync(
      `${base}/gitconfig`,
      '[user]\nname = t\nemail = t@example.com\n[maintenance]\nauto = false\n',
    );
    const options = {
      cwd: `${base}/root`,
      env: { ...process.env, GIT_CONFIG_GLOBAL: `${base}/gitconfig` },
    };
    const mirror = startMirror(base, mode, onTestFinished);
    for (const [index, step] of STEPS.entries()) {
      await promisify(execFile)('sh', ['-ec', step, 'sh', projectRoot], options);
      if (index % 3 === 1) {
        await mirror.kill();
        mirror.start();
      }
      expect(await mirror.expectEqual()).toBeGreaterThan(100);
    }
  },
);
