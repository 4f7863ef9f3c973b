// hoststate/watch beside the other recursive watchers. `watch.js PEER…` runs only those.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { fileURLToPath } from 'node:url';
import { figure, formatMs, medians, publish, requireNamespace, scaled } from './report.js';
import { peers } from './watch/peers.js';
import { arm, burst, copy, latency, makeTree, mountBase, stopped } from './watch/scenarios.js';

requireNamespace();
const fromProject = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));
const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(peers);
const SLOW = ['chokidar', 'fs.watch'];

// nsfw ships no binary. It is built in a copy, so that node_modules stays as it was installed.
function findNsfw() {
  const [installed, copied] = [fromProject('node_modules/nsfw'), fromProject('.cache/nsfw')];
  const built = [installed, copied].find((path) =>
    fs.existsSync(`${path}/build/Release/nsfw.node`),
  );
  if (built) return built;
  fs.cpSync(installed, copied, { recursive: true });
  // The namespace has no network, so the headers must be those that came with Node.
  const prefix = fileURLToPath(new URL('..', `file://${fs.realpathSync(process.execPath)}`));
  const headers = fs.existsSync(`${prefix}include/node/node_api.h`) ? [`--nodedir=${prefix}`] : [];
  const gyp = fromProject('node_modules/node-gyp/bin/node-gyp.js');
  execFileSync(process.execPath, [gyp, 'rebuild', '--jobs=max', ...headers], {
    cwd: copied,
    stdio: 'pipe',
  });
  return copied;
}

if (names.includes('nsfw')) process.env.NSFW_DIRECTORY = findNsfw();
const base = mountBase();
execFileSync('cc', ['-O2', '-o', `${base}/bare`, fromProject('bench/watch/bare.c')]);
const bare = (root) => ({ ms: Number(execFileSync(`${base}/bare`, [root], { encoding: 'utf8' })) });

makeTree(`${base}/large`, scaled(10_000), 10);
const template = makeTree(`${base}/template`, scaled(2000), 1);
const results = {};
for (const name of names) {
  results[name] = {
    arm: await medians(SLOW.includes(name) ? 1 : 5, () => arm(name, `${base}/large`)),
    latency: await latency(name, base),
    burst: await burst(name, base),
    unwatched: await copy(name, base, template),
    stopped: await stopped(name, base),
  };
}
const bareMs = (await medians(5, () => bare(`${base}/large`))).ms;

const watchLimit = Number(fs.readFileSync('/proc/sys/fs/inotify/max_user_watches', 'utf8'));
const scaling = [
  ['directories, with one file each', 'hoststate', 'per directory', 'a bare C loop'],
];
for (const size of [1000, 10_000, 100_000]
  .map(scaled)
  .filter((count) => count < watchLimit * 0.9)) {
  const root = `${base}/scale${size}`;
  makeTree(root, size, 1);
  const { ms } = await medians(3, () => arm('hoststate', root));
  const floor = await medians(3, () => bare(root));
  scaling.push([size.toLocaleString('en-US'), ...[ms, ms / size, floor.ms].map(formatMs)]);
}

const count = (value) => value.toLocaleString('en-US');
const row = (label, cell, last = '') => [label, ...names.map((name) => cell(results[name])), last];

function againstBest(label, read) {
  const others = names.filter((name) => name !== 'hoststate' && name !== 'inotifywait');
  const [best] = others.sort((a, b) => read(results[a]) - read(results[b]));
  if (!best || !results.hoststate) return [];
  return { label, peer: best, ours: read(results.hoststate), theirs: read(results[best]) };
}

const missed = (label, read) => [label, ...names.map((name) => count(read(results[name])))];

publish('watch', {
  title: 'Watching',
  method:
    'On tmpfs. Each watcher runs in a fresh process with its default events, and another process makes the changes. ' +
    'Arming is the median of five cold starts (one for chokidar and `fs.watch`), and memory is the resident size that it added. ' +
    'nsfw runs at its shortest delay. For inotifywait, CPU and memory are its own, without the process that reads its output; ' +
    'a ratio is against the best of the other Node.js libraries.',
  tables: [
    [
      ['', ...names, 'a bare C loop'],
      row('arm 10,000 directories, 100,000 files', (r) => formatMs(r.arm.ms), formatMs(bareMs)),
      row('memory after arming', (r) => `${figure(r.arm.bytes / 1e6)} MB`),
      row('write to callback, median', (r) => formatMs(r.latency)),
      row('CPU for a burst of 100,000 new files', (r) => formatMs(r.burst.cpuMs)),
      row('files missed in that burst', (r) => count(r.burst.missed)),
      row('directories left unwatched after `cp -r` of 2,000', (r) => count(r.unwatched)),
      row('files missed of 30,000 written while the process is stopped', (r) => count(r.stopped)),
    ],
    scaling,
  ],
  headlines: [
    againstBest('start watching 10,000 directories', (r) => r.arm.ms),
    againstBest('write to callback', (r) => r.latency),
    againstBest('CPU for 100,000 new files', (r) => r.burst.cpuMs),
  ].flat(),
  headlineTables: [
    [
      ['files missed', ...names],
      missed('of 100,000 in a burst', (r) => r.burst.missed),
      missed('of 30,000 written while stopped', (r) => r.stopped),
    ],
  ],
});
