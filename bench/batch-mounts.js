// Thousands of mounts, no two alike, beside one run of the tool that does the whole batch.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { ensure, mounted } from 'hoststate';
import { mount, unmount } from 'hoststate/mount';
import {
  comparisonTable,
  formatMs,
  median,
  medianMs,
  plainEnvironment,
  publish,
  requireNamespace,
  scaled,
  tool,
} from './report.js';

requireNamespace();
const root = '/mnt/batch-bench';
const fstab = '/mnt/batch-bench.fstab';
const TURNS = 3;
const FIRST_CALLS = 200;

function node(script, ...args) {
  const path = fileURLToPath(new URL(script, import.meta.url));
  const options = { env: plainEnvironment, encoding: 'utf8', maxBuffer: 2 ** 28 };
  return execFileSync(process.execPath, [path, ...args], options);
}

const command = (...args) => node('../lib/cli.js', ...args);
const once = (work) => medianMs(work, { rounds: 1 });
const linesWithRoot = (path) => readFileSync(path, 'utf8').split(` ${root}/on/`).length - 1;

/** A tmpfs and a bind in turn. */
function fieldsAt(index) {
  const target = `${root}/on/${index}`;
  return index % 2 === 0
    ? { target, source: `volume${index}`, fstype: 'tmpfs', options: `size=${index + 1}m,nodev` }
    : { target, source: `${root}/from/${index}`, fstype: 'none', options: 'bind' };
}

/** Runs `work` with empty mount points and their fstab, and checks that it has mounted them all. */
async function onFreshPoints(count, work) {
  mkdirSync(root, { recursive: true });
  await mount({ source: 'bench', target: root, fstype: 'tmpfs' });
  const list = Array.from({ length: scaled(count) }, (_, index) => fieldsAt(index));
  for (const { target, source, options } of list) {
    mkdirSync(target, { recursive: true });
    if (options === 'bind') mkdirSync(source, { recursive: true });
  }
  const lines = list.map((one) => `${one.source} ${one.target} ${one.fstype} ${one.options} 0 0\n`);
  writeFileSync(fstab, lines.join(''));
  const result = await work(list);
  assert.equal(linesWithRoot('/proc/self/mounts'), list.length);
  await unmount(root, { lazy: true });
  rmSync('/run/hoststate', { recursive: true, force: true });
  return result;
}

function applying(list, changes, persist = false) {
  return once(async () => {
    const states = list.map((fields) => mounted({ persist, ...fields }));
    assert.equal((await ensure(states, { fstab })).changed, changes);
  });
}

const mountAll = () => once(() => tool('mount', '-a', '-T', fstab));

/** The median of each figure that `turn` gives. */
async function medians(turn) {
  const turns = [];
  while (turns.length < TURNS) turns.push(await turn());
  return turns[0].map((_, at) => median(turns.map((figures) => figures[at])));
}

const ownRuns = async (list) => [await applying(list, true), await applying(list, false)];
await onFreshPoints(2000, ownRuns);
const [fresh, again, toolFresh, toolAgain, byCommand] = await medians(async () => [
  ...(await onFreshPoints(2000, ownRuns)),
  ...(await onFreshPoints(2000, async () => [await mountAll(), await mountAll()])),
  await onFreshPoints(2000, () => once(() => command('apply', fstab))),
]);

const [plain, persisting] = await medians(async () => [
  await onFreshPoints(4000, (list) => applying(list, true)),
  await onFreshPoints(4000, async (list) => {
    writeFileSync(fstab, '');
    const ms = await applying(list, true, true);
    assert.equal(linesWithRoot(fstab), list.length);
    return ms;
  }),
]);

const [importing, listing] = await onFreshPoints(5000, async (list) => {
  await applying(list, true);
  const importAll = () =>
    assert.equal(JSON.parse(command('import', '--json', root)).mounts.length, list.length + 1);
  return medians(async () => [await once(importAll), await once(() => tool('findmnt', '--list'))]);
});

const [firstCalls, spawned] = await medians(async () => [
  Number(node('mount/first-calls.js', root, `${FIRST_CALLS}`)),
  await medianMs(
    () => {
      tool('mount', '-t', 'tmpfs', '-o', 'size=1m', 'volume', root);
      tool('umount', root);
    },
    { rounds: 20 },
  ),
]);

const rows = [
  { label: '`apply` of 2,000 new mounts', peer: '`mount -a`', ours: fresh, theirs: toolFresh },
  { label: '`apply` of those 2,000 again', peer: '`mount -a`', ours: again, theirs: toolAgain },
  {
    label: 'the command on their fstab, first run',
    peer: '`mount -a`',
    ours: byCommand,
    theirs: toolFresh,
  },
  {
    label: '`hoststate import` of 5,000 mounts',
    peer: '`findmnt`',
    ours: importing,
    theirs: listing,
  },
  {
    label: `mount and unmount, mean of the first ${FIRST_CALLS}`,
    peer: '`mount` and `umount`',
    ours: firstCalls,
    theirs: spawned,
  },
];

publish('batch-mounts', {
  title: 'Batches of mounts',
  method:
    'Half are tmpfs mounts, each with its own name and size, and half are binds, each of its own directory. The tool is spawned once for ' +
    `the whole batch. \`apply\` runs in a warm process, and includes declaring its states. Medians of ${TURNS} turns, and each result is checked.`,
  tables: [
    comparisonTable(rows),
    [
      ['4,000 new mounts', 'with `persist`', 'which adds'],
      [formatMs(plain), formatMs(persisting), `${Math.round((persisting / plain - 1) * 100)}%`],
    ],
  ],
  headlines: rows.slice(0, 2),
});
