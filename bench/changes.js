// Snapshots beside @parcel/watcher, and `watchChanges` beside watchman.
import assert from 'node:assert/strict';
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { figure, formatMs, medians, publish, requireNamespace, scaled } from './report.js';
import { makeTree, mountBase } from './watch/scenarios.js';

requireNamespace();
const script = fileURLToPath(new URL('watch/one-call.js', import.meta.url));
const call = (...args) => JSON.parse(execFileSync(process.execPath, [script, ...args]));
const megabytes = (bytes) => `${figure(bytes / 1e6)} MB`;
const EDITS = 10;

async function startWatchman(base, root) {
  const socket = `${base}/watchman.socket`;
  fs.rmSync(socket, { force: true });
  const own = [
    `--sockname=${socket}`,
    `--logfile=${base}/watchman.log`,
    `--pidfile=${base}/watchman.pid`,
  ];
  const server = spawn(
    'watchman',
    [...own, '--foreground', '--no-save-state', `--statefile=${base}/watchman.state`],
    { stdio: 'ignore' },
  );
  const exited = once(server, 'exit');
  const ask = (...command) =>
    execFileSync('watchman', [...own, '--no-spawn', '--no-local', '-j'], {
      input: JSON.stringify(command),
    });
  try {
    while (!fs.existsSync(socket) && server.exitCode === null) await sleep(20);
    ask('version');
    const start = performance.now();
    ask('watch', root);
    const { files } = JSON.parse(
      ask('query', root, { path: [{ path: '', depth: 0 }], fields: ['name'] }),
    );
    const ms = performance.now() - start;
    assert.ok(files.length > 0);
    const status = fs.readFileSync(`/proc/${server.pid}/status`, 'utf8');
    return { ms, bytes: status.match(/VmRSS:\s*(\d+)/)[1] * 1024 };
  } finally {
    server.kill('SIGKILL');
    await exited;
  }
}

function scale(base, directories) {
  const [root, snapshot] = [`${base}/many`, `${base}/many.snapshot`];
  fs.mkdirSync(root);
  execFileSync('mount', ['-n', '-t', 'tmpfs', '-o', 'nr_inodes=0', 'many', root]);
  makeTree(`${root}/tree`, directories, 100);
  const runs = ['everything', 'write', 'since', 'ready'].map((name) => call(name, root, snapshot));
  assert.deepEqual([runs[0].count, runs[2].count], [directories * 101, 0]);
  execFileSync('umount', ['-n', '-l', root]);
  for (const path of [root, snapshot]) fs.rmSync(path, { recursive: true });
  return [
    (directories * 100).toLocaleString('en-US'),
    ...runs.map(({ ms }) => formatMs(ms)),
    megabytes(runs[3].bytes),
    formatMs(Math.max(...runs.map(({ blockedMs }) => blockedMs))),
  ];
}

/** What globs add to a start, and what `changesSince` adds to the syscalls that it has to make. */
async function compareOverheads(base, root, snapshot) {
  const source = fileURLToPath(new URL('watch/bare-stat.c', import.meta.url));
  execFileSync('cc', ['-O2', '-o', `${base}/bare-stat`, source]);
  const { plain, globs, since, bare } = await medians(9, () => ({
    plain: call('ready', root).ms,
    globs: call('readyWithGlobs', root).ms,
    since: call('since', root, snapshot).cpuMs,
    bare: Number(execFileSync(`${base}/bare-stat`, [root], { encoding: 'utf8' })),
  }));
  const row = (label, own, floor) => [
    label,
    formatMs(own),
    formatMs(floor),
    `${figure(own / floor)}x`,
  ];
  return [
    ['100,000 files in 10,000 directories', 'time', 'baseline', 'ratio'],
    row('start of `watchChanges` with ten globs, against none', globs, plain),
    row('CPU of `changesSince`, against a bare C walk with statx', since, bare),
  ];
}

const base = mountBase();
const root = `${base}/large`;
makeTree(root, scaled(10_000), 10);
const [ours, theirs] = [`${base}/ours.snapshot`, `${base}/theirs.snapshot`];
// In turns, so that both meet the same load.
const pair = (own, other) =>
  medians(5, () => {
    const [a, b] = [call(own, root, ours), call(other, root, theirs)];
    assert.equal(a.count, b.count);
    return { ours: a.ms, theirs: b.ms, count: a.count };
  });
const write = await pair('write', 'parcelWrite');
for (let i = 1; i <= EDITS; i++) fs.writeFileSync(`${root}/dir${i}/file0.txt`, 'x');
const since = await pair('since', 'parcelSince');
assert.equal(since.count, EDITS);
const ready = await medians(5, () => call('ready', root));
const hasWatchman = !spawnSync('watchman', ['--version']).error;
const watchman = hasWatchman ? await medians(3, () => startWatchman(base, root)) : undefined;
const ofWatchman = (format) => (watchman ? format(watchman) : 'not installed');

publish('changes', {
  title: 'Snapshots and net changes',
  method:
    'On tmpfs. Each call is timed in a fresh process, and a figure beside a peer is the median of five. ' +
    'watchman is timed three times, from its `watch` command to the answer to a query, on a server that is already running, and its memory is the whole server.',
  tables: [
    [
      ['100,000 files in 10,000 directories', 'hoststate', '@parcel/watcher', 'watchman'],
      ['write a snapshot', formatMs(write.ours), formatMs(write.theirs), ''],
      ['its size', ...[ours, theirs].map((file) => megabytes(fs.statSync(file).size)), ''],
      [`find the ${EDITS} changes since`, formatMs(since.ours), formatMs(since.theirs), ''],
      ['`watchChanges` is ready', formatMs(ready.ms), '', ofWatchman(({ ms }) => formatMs(ms))],
      ['its memory', megabytes(ready.bytes), '', ofWatchman(({ bytes }) => megabytes(bytes))],
    ],
    await compareOverheads(base, root, ours),
    [
      [
        'files, 100 a directory',
        'all as one batch, committed',
        '`writeSnapshot`',
        '`changesSince`',
        '`watchChanges` is ready',
        'its memory',
        'longest block of the event loop',
      ],
      ...[1000, 10_000].map((directories) => scale(base, scaled(directories))),
    ],
  ],
  headlines: [
    {
      label: 'changes since a snapshot of 100,000 files',
      peer: '@parcel/watcher',
      ours: since.ours,
      theirs: since.theirs,
    },
    ...(watchman
      ? [
          {
            label: '`watchChanges` is ready on those',
            peer: 'watchman',
            ours: ready.ms,
            theirs: watchman.ms,
          },
        ]
      : []),
  ],
});
