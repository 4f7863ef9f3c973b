// What a large tree costs `watchChanges` while nothing happens, past inotify's limit.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { figure, formatMs, requireNamespace, scaled } from '../report.js';
import { makeTree } from './scenarios.js';

const [DIRECTORIES, WATCH_LIMIT, IDLE_MS] = [50_000, 8192, 10_000].map(scaled);
const script = fileURLToPath(import.meta.url);

async function measure(backend, root) {
  const { watchChanges } = await import('hoststate/watch');
  const last = makeTree(`${root}/tree`, DIRECTORIES, 0).at(-1);
  const start = performance.now();
  const watcher = await watchChanges(`${root}/tree`, { backend });
  const readyMs = performance.now() - start;
  watcher.on('changes', () => {});
  const [before, idleFrom] = [process.cpuUsage(), performance.now()];
  await sleep(IDLE_MS);
  const { user, system } = process.cpuUsage(before);
  const percent = (user + system) / 10 / (performance.now() - idleFrom);
  const writtenAt = performance.now();
  writeFileSync(`${last}/new`, '');
  const [[change]] = await once(watcher, 'changes');
  const delayMs = performance.now() - writtenAt;
  assert.equal(change.path, `${last}/new`);
  await watcher.close();
  return [`${figure(percent)}% of a core`, formatMs(readyMs), formatMs(delayMs)];
}

// A user namespace has an inotify limit of its own. fanotify works there from Linux 6.16.
export function compareIdleTrees(base) {
  const root = mkdtempSync(`${base}/limited`);
  const setUp = `echo ${WATCH_LIMIT} >/proc/sys/user/max_inotify_watches; mount -n -t tmpfs tree "$0"; exec "$@"`;
  const row = (backend) => {
    const inside = ['sh', '-ec', setUp, root, process.execPath, script, backend, root];
    return JSON.parse(execFileSync('unshare', ['--user', '--map-root-user', '--mount', ...inside]));
  };
  return [
    [
      '50,000 directories, with a limit of 8,192 watches',
      'CPU when idle',
      'ready',
      'write to batch',
    ],
    ["`backend: 'auto'`: fanotify past the limit", ...row('auto')],
    ["`backend: 'inotify'`: polling past the limit", ...row('inotify')],
  ];
}

if (process.argv[1] === script) {
  requireNamespace();
  const [backend, root] = process.argv.slice(2);
  console.log(JSON.stringify(await measure(backend, root)));
}
