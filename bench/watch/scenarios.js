// The work that each watcher is put through. This process makes the changes; another one watches.
import { execFileSync, fork } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { median, scaled } from '../report.js';

const range = (count) => Array.from({ length: count }, (_, index) => index);

/** A fresh tmpfs, which goes with the namespace. */
export function mountBase() {
  const base = fs.mkdtempSync('/mnt/bench');
  execFileSync('mount', ['-n', '-t', 'tmpfs', 'bench', base]);
  return base;
}

/** Ten directories in each, level by level. Returns them, the root first. */
export function makeTree(root, directories, filesInEach) {
  const paths = [root];
  for (let i = 1; i < directories; i++) paths.push(`${paths[Math.floor((i - 1) / 10)]}/dir${i}`);
  for (const path of paths) {
    fs.mkdirSync(path);
    for (let i = 0; i < filesInEach; i++) fs.writeFileSync(`${path}/file${i}.txt`, '');
  }
  return paths;
}

// Of all threads, ended ones too, in ticks of 10 ms.
function cpuMs(pid) {
  const fields = fs.readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ');
  return (Number(fields[11]) + Number(fields[12])) * 10;
}

/** Waits until the process has used no CPU to speak of for 300 ms. */
async function settle(pid) {
  for (let before = -Infinity; cpuMs(pid) - before > 10; await sleep(300)) before = cpuMs(pid);
}

async function withSubject(peer, root, work) {
  const script = new URL('subject.js', import.meta.url);
  const child = fork(script, [peer, root], { execArgv: ['--expose-gc'] });
  const exited = once(child, 'exit');
  const died = exited.then(([code, signal]) => {
    throw new Error(`${peer} ended with ${signal ?? code}`);
  });
  const answer = async () => (await Promise.race([once(child, 'message'), died]))[0];
  const armed = await answer();
  const heardAt = async (paths) => {
    await settle(armed.pid);
    child.send(paths);
    return answer();
  };
  const missed = async (paths) => (await heardAt(paths)).filter((time) => !time).length;
  try {
    return await work({ ...armed, heardAt, missed });
  } finally {
    if (child.connected) child.disconnect();
    await exited;
  }
}

async function inFreshTree(peer, base, directories, work) {
  const root = `${base}/fresh`;
  const paths = makeTree(root, directories, 0);
  try {
    return await withSubject(peer, root, (subject) => work(subject, paths));
  } finally {
    fs.rmSync(root, { recursive: true });
  }
}

export function arm(peer, root) {
  return withSubject(peer, root, ({ pid, armMs, rssBefore }) => {
    const rss = fs.readFileSync(`/proc/${pid}/status`, 'utf8').match(/VmRSS:\s*(\d+)/)[1] * 1024;
    return { ms: armMs, bytes: rss - rssBefore };
  });
}

export function latency(peer, base) {
  return inFreshTree(peer, base, 1, async ({ heardAt }, [root]) => {
    // Far enough apart that no watcher takes two writes for one batch.
    const [writes, gapMs] = peer === '@parcel/watcher' ? [20, 120] : [200, 5];
    const paths = range(scaled(writes)).map((i) => `${root}/f${i}`);
    const writtenAt = [];
    for (const path of paths) {
      await sleep(gapMs);
      writtenAt.push(process.hrtime());
      fs.writeFileSync(path, 'x');
    }
    const toMs = ([seconds, nanoseconds]) => seconds * 1e3 + nanoseconds / 1e6;
    const times = await heardAt(paths);
    return median(times.map((time, i) => (time ? toMs(time) - toMs(writtenAt[i]) : Infinity)));
  });
}

/** 100,000 files, in 1,000 directories that are made along the way. */
export function burst(peer, base) {
  return inFreshTree(peer, base, 1, async ({ pid, missed }, [root]) => {
    const paths = range(scaled(100_000)).map((i) => `${root}/d${Math.floor(i / 100)}/f${i}`);
    const before = cpuMs(pid);
    for (const [i, path] of paths.entries()) {
      if (i % 100 === 0) fs.mkdirSync(`${root}/d${i / 100}`);
      fs.writeFileSync(path, 'x');
    }
    await settle(pid);
    return { cpuMs: cpuMs(pid) - before, missed: await missed(paths) };
  });
}

/** A directory is unwatched if a file that is written there afterwards goes unheard. */
export function copy(peer, base, directories) {
  return inFreshTree(peer, base, 1, async ({ pid, missed }, [root]) => {
    execFileSync('cp', ['-r', directories[0], `${root}/copy`]);
    await settle(pid);
    const probes = directories.map(
      (path) => `${root}/copy${path.slice(directories[0].length)}/probe`,
    );
    for (const [i, probe] of probes.entries()) {
      fs.writeFileSync(probe, 'x');
      if (i % 100 === 0) await sleep(10);
    }
    return missed(probes);
  });
}

export function stopped(peer, base) {
  return inFreshTree(peer, base, 100, async ({ pid, missed }, directories) => {
    const paths = range(scaled(30_000)).map((i) => `${directories[Math.floor(i / 300)]}/f${i}`);
    process.kill(pid, 'SIGSTOP');
    for (const path of paths) fs.writeFileSync(path, 'x');
    process.kill(pid, 'SIGCONT');
    return missed(paths);
  });
}
