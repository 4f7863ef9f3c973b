// Seeded random sabotage of 200 kept states, from another process. Prints what it measured as JSON.
//   test/beds/namespace node --expose-gc test/lifecycle/soak.js SECONDS [DIRECTORY]
import { fork } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { apply, directory, file, keep, mounted } from 'hoststate';
import { mount, remount, unmount } from 'hoststate/mount';
import { randomFrom, seed } from '../beds/seeds.js';

if (process.env.HOSTSTATE_BED !== 'namespace') throw new Error('Run it in test/beds/namespace.');
const [seconds, root = '/mnt'] = process.argv.slice(2);
const GROUPS = 50;
const fstab = `${root}/fstab`;

async function sabotage() {
  const random = randomFrom(seed);
  const deeds = [
    (at) => unmount(`${at}/disk`, { lazy: true }),
    (at) => unmount(`${at}/disk`),
    (at) => remount(`${at}/disk`, 'ro'),
    (at) => remount(`${at}/disk`, 'exec,size=2m'),
    (at) => fs.chmodSync(`${at}/disk/data`, 0o777),
    (at) => fs.rmSync(`${at}/disk/data`, { recursive: true }),
    (at) => fs.appendFileSync(`${at}/disk/data/conf`, 'more'),
    (at) => fs.rmdirSync(`${at}/spool`),
    (at) => {
      const kept = fs
        .readFileSync(fstab, 'utf8')
        .split('\n')
        .filter((line) => !line.includes(`${at}/`));
      fs.writeFileSync(`${fstab}.edited`, kept.join('\n'));
      fs.renameSync(`${fstab}.edited`, fstab);
    },
  ];
  let done = 0;
  for (const end = Date.now() + seconds * 1000; Date.now() < end; await sleep(random(20))) {
    try {
      await deeds[random(deeds.length)](`${root}/${random(GROUPS)}`);
      done++;
    } catch {
      // It was broken already.
    }
  }
  process.send(done);
}

function sample() {
  globalThis.gc();
  const { rss, heapUsed } = process.memoryUsage();
  const count = (name) => fs.readdirSync(`/proc/self/${name}`).length;
  const megabytes = (bytes) => Math.round(bytes / 2 ** 18) / 4;
  return {
    rssMb: megabytes(rss),
    heapMb: megabytes(heapUsed),
    fds: count('fd'),
    threads: count('task'),
  };
}

async function soak() {
  await mount({ source: 'soak', target: root, fstype: 'tmpfs' });
  const states = Array.from({ length: GROUPS }, (_, index) => `${root}/${index}`).flatMap((at) => [
    mounted({
      target: `${at}/disk`,
      source: 'tmpfs',
      fstype: 'tmpfs',
      options: 'size=1m,noexec',
      createTarget: true,
      persist: true,
    }),
    directory({ path: `${at}/disk/data`, mode: 0o750 }),
    file({ path: `${at}/disk/data/conf`, contents: 'setting = 1\n' }),
    directory({ path: `${at}/spool`, parents: true }),
  ]);
  // Without the safety nets, a missed event would show as drift at the end.
  const keeper = await keep(states, {
    fstab,
    fullPassMs: Infinity,
    probeIntervalMs: Infinity,
    maxRetryMs: 500,
  });
  const samples = [];
  const sampler = setInterval(() => samples.push(sample()), (seconds * 1000) / 10.5);
  const [sabotages] = await once(fork(process.argv[1], [seconds, root]), 'message');
  clearInterval(sampler);

  const isConverged = async () => {
    const { ok, changed } = await apply(states, { fstab, dryRun: true });
    return ok && !changed && keeper.status().converged;
  };
  for (let wait = 0; wait < 300 && !(await isConverged()); wait++) await sleep(100);
  const converged = await isConverged();
  const total = (name) => keeper.status().states.reduce((sum, state) => sum + state[name], 0);
  console.log(
    JSON.stringify({
      converged,
      states: states.length,
      sabotages,
      repairs: total('repairs'),
      failures: total('failures'),
      samples,
      atRest: sample(),
    }),
  );
  await keeper.close();
}

await (process.send ? sabotage() : soak());
