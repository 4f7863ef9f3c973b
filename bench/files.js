// Batches of files and whole trees, against one run of the tool that an admin would use.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { fileURLToPath } from 'node:url';
import { absent, directory, ensure, file, symlink } from 'hoststate';
import {
  comparisonTable,
  figure,
  formatMs,
  median,
  publish,
  requireNamespace,
  scaled,
  tool,
} from './report.js';

requireNamespace();
const root = '/mnt/files-bench';
const work = `${root}/work`;
const TURNS = 3;
const [ENTRIES, TREE, SOME, KEPT] = [5000, 50_000, 1000, 10_000].map(scaled);
const SOURCE_BYTES = 60e6;
const NAMESPACES = 40;
const USERS = ['root', 'daemon', 'bin', 'sys', 'nobody'];

const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const count = (number) => number.toLocaleString('en-US');
const found = (...tests) => tool('find', work, '-mindepth', '1', ...tests, '-printf', '.').length;

function clear(path = work) {
  tool('rm', '-rf', path);
  fs.mkdirSync(path, { recursive: true });
}

async function timed(run) {
  const start = performance.now();
  await run();
  return performance.now() - start;
}

const applying = (declare) => () => ensure(declare());

const rows = [];

/** The sides take turns. With `again`, each also runs on what it has just done. */
async function compare(label, peer, { prepare, ours, theirs, check, again, headline }) {
  const sides = [applying(ours), theirs].map((run) => ({ run, first: [], again: [] }));
  for (let turn = 0; turn < TURNS; turn++) {
    for (const side of sides) {
      prepare();
      side.first.push(await timed(side.run));
      check();
      if (again) side.again.push(await timed(side.run));
    }
  }
  const timesOf = (run) => ({ ours: median(sides[0][run]), theirs: median(sides[1][run]) });
  rows.push({ label, peer, headline, ...timesOf('first') });
  if (again) rows.push({ label: `${label}, again`, peer, ...timesOf('again') });
}

/** `line` is the same entry in tmpfiles.d(5). */
async function compareWithTmpfiles(label, total, { state, line, type }) {
  const entries = times(total, (i) => ({
    path: `${work}/${i % 50}/entry-${i}`,
    mode: (0o700 | (i % 0o100)).toString(8),
    user: USERS[i % USERS.length],
    text: `value-${i}-${'x'.repeat(i % 200)}`,
  }));
  const config = `${root}/tmpfiles.conf`;
  fs.writeFileSync(config, entries.map((entry) => `${line(entry)}\n`).join(''));
  await compare(`${count(total)} ${label}`, '`systemd-tmpfiles`', {
    prepare() {
      for (let i = 0; i < 50; i++) fs.rmSync(`${work}/${i}`, { recursive: true, force: true });
      for (let i = 0; i < 50; i++) fs.mkdirSync(`${work}/${i}`);
    },
    ours: () => entries.map(state),
    theirs: () => tool('systemd-tmpfiles', '--create', config),
    check: () => assert.equal(found('-name', 'entry-*', '-type', type), total),
    headline: true,
    again: true,
  });
}

const FILES = {
  state: ({ path, mode, user, text }) => file({ path, mode, user, contents: text }),
  line: ({ path, mode, user, text }) => `f+ ${path} ${mode} ${user} - - ${text}`,
  type: 'f',
};

async function entries() {
  await compareWithTmpfiles('new files', ENTRIES, FILES);
  await compareWithTmpfiles('new directories', ENTRIES, {
    state: ({ path, mode, user }) => directory({ path, mode, user }),
    line: ({ path, mode, user }) => `d ${path} ${mode} ${user}`,
    type: 'd',
  });
  await compareWithTmpfiles('new links', ENTRIES, {
    state: ({ path, text }) => symlink({ path, target: `/opt/${text}` }),
    line: ({ path, text }) => `L ${path} - - - - /opt/${text}`,
    type: 'l',
  });
}

/** Directories of 100 files, `depth` levels down. */
function plant(top, depth) {
  for (let i = 0; i < TREE / 100; i++) {
    const path = `${top}/${i % 10}${'/below'.repeat(depth - 2)}/${i}`;
    fs.mkdirSync(path, { recursive: true });
    for (let j = 0; j < 100; j++) fs.closeSync(fs.openSync(`${path}/${j}`, 'w'));
  }
}

async function trees() {
  const path = `${work}/tree`;
  plant(path, 3);
  await compare(`\`recurse\` of an owner over ${count(TREE)} files`, '`chown -R`', {
    prepare: () => tool('chown', '-R', 'root', path),
    ours: () => [directory({ path, user: 'daemon', recurse: { user: true } })],
    theirs: () => tool('chown', '-R', 'daemon', path),
    check: () => assert.equal(found('!', '-user', 'daemon'), 0),
    headline: true,
    again: true,
  });
  clear();
  for (const depth of [2, 30]) {
    await compare(`recursive \`absent\` of ${count(TREE)} files, ${depth} levels down`, '`rm -r`', {
      prepare: () => plant(path, depth),
      ours: () => [absent({ path, recursive: true })],
      theirs: () => tool('rm', '-r', path),
      check: () => assert.equal(found(), 0),
      headline: depth === 2,
    });
  }
}

async function removals() {
  const paths = times(SOME, (i) => `${work}/old-${i}`);
  const sides = {
    prepare: () => paths.map((path) => fs.writeFileSync(path, path)),
    ours: () => paths.map((path) => absent({ path })),
    theirs: () => tool('rm', ...paths),
    check: () => assert.equal(found(), 0),
  };
  await compare(`${count(SOME)} \`absent\``, 'one `rm`', { ...sides, headline: true });
  const others = times(NAMESPACES, () => spawn('unshare', ['-m', 'sh', '-c', 'echo; exec cat']));
  await Promise.all(others.map(({ stdout }) => once(stdout, 'data')));
  await compare(`${count(SOME)} \`absent\` beside ${NAMESPACES} namespaces`, 'one `rm`', sides);
  await Promise.all(others.map((other) => other.stdin.end() && once(other, 'exit')));
}

async function copy() {
  const [source, path] = [`${work}/source`, `${work}/copy`];
  fs.writeFileSync(source, Buffer.alloc(SOURCE_BYTES, 'hoststate'));
  await compare('a `file` from a 60 MB source', '`cp`', {
    prepare: () => fs.rmSync(path, { force: true }),
    ours: () => [file({ path, source })],
    theirs: () => tool('cp', source, path),
    check: () => tool('cmp', source, path),
  });
}

async function onExt4() {
  // On a disk, so that a sync costs what it does there.
  const folder = fs.mkdtempSync('/var/tmp/hoststate-bench-');
  try {
    tool('mkfs.ext4', '-q', `${folder}/image`, '256M');
    tool('mount', '-n', '-o', 'loop', `${folder}/image`, work);
  } finally {
    fs.rmSync(folder, { recursive: true });
  }
  await compareWithTmpfiles('new files on ext4', SOME, FILES);
  tool('umount', '-n', work);
}

const alone = [];

async function manyTrees() {
  const ms = [];
  const totals = [500, 4000].map(scaled);
  for (const total of totals) {
    clear();
    const paths = times(total, (i) => `${work}/${i}`);
    for (const path of paths) fs.mkdirSync(`${path}/data`, { recursive: true });
    const turns = [];
    for (let turn = 0; turn < TURNS; turn++) {
      const owned = (path, i) => directory({ path, user: 1 + turn + i, recurse: { user: true } });
      turns.push(await timed(applying(() => paths.map(owned))));
    }
    ms.push(median(turns));
  }
  alone.push([
    `${count(totals[1])} \`recurse\` states, against ${count(totals[0])}`,
    `${formatMs(ms[1])}, ${figure(ms[1] / ms[0])}x`,
  ]);
}

function keeping() {
  const script = fileURLToPath(new URL('files/keeping.js', import.meta.url));
  const { applyMs, keepMs, heap, resident } = JSON.parse(
    tool(process.execPath, '--expose-gc', script, work, `${KEPT}`),
  );
  const label = `\`keep\` of ${count(KEPT)} files`;
  alone.push(
    [`${label}: start, against \`apply\``, `${formatMs(keepMs)}, ${figure(keepMs / applyMs)}x`],
    [`${label}: memory`, `${figure(heap / 1e6)} MB of heap, ${figure(resident / 1e6)} MB resident`],
  );
}

for (const part of [entries, trees, removals, copy, onExt4, manyTrees, keeping]) {
  clear();
  await part();
}
clear();

publish('files', {
  title: 'Files and trees',
  method:
    'One warm `apply`, declaring included, against one run of the tool for the whole batch, on tmpfs unless a row says otherwise. No two states are alike. ' +
    `Medians of ${TURNS} turns, and each result is checked. The tools do less: none of them syncs, writes by rename, looks for writers and other namespaces, or checks its result.`,
  tables: [comparisonTable(rows), [['work', 'cost'], ...alone]],
  headlines: rows.filter(({ headline }) => headline),
});
