// Runs the benchmarks, each in its bed, and saves each one's result.
//   run.js            runs them all, and writes the pages in docs/
//   run.js NAME...    runs only these
//   run.js --write    writes the pages from the saved results
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus, release, totalmem } from 'node:os';
import { dirname, join, relative } from 'node:path';
import { attempt, isInstalled, root } from '../scripts/run.js';
import { pagesOf } from './pages.js';
import { formatMs, SCALE } from './report.js';

// Each with the programs that it needs, and their Debian packages.
const BENCHMARKS = {
  mount: { fuser: 'psmisc' },
  'batch-mounts': {},
  fstab: {},
  keep: {},
  containers: { fuser: 'psmisc' },
  disks: { 'mkfs.ext4': 'e2fsprogs' },
  files: { 'systemd-tmpfiles': 'systemd', 'mkfs.ext4': 'e2fsprogs' },
  watch: { inotifywait: 'inotify-tools' },
  changes: {},
  tail: {},
  idle: {},
  systemd: {},
  sls: { '/usr/bin/python3': 'python3-jinja2 python3-yaml' },
  converge: { 'ansible-playbook': 'ansible' },
};
const ALL = Object.keys(BENCHMARKS);

// The figures of a trial at another size mean nothing, so they never reach docs/.
const out = join(root, '.cache', SCALE === 1 ? 'bench' : 'bench-trial');
const docs = SCALE === 1 ? join(root, 'docs') : out;
const fileOf = (name) => join(out, `${name}.json`);
const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'));

function refuse(message) {
  console.error(message);
  process.exit(2);
}

function runInBed(name) {
  const script = ['node', `bench/${name}.js`];
  if (name !== 'systemd') return attempt('test/beds/namespace', script, { BENCH_OUT: out });
  const flags = ['--omit=optional', '--ignore-scripts', '--no-package-lock', '--no-audit'];
  const variables = ['BENCH_OUT=/out', `BENCH_SCALE=${SCALE}`];
  return (
    attempt('test/beds/guest', ['check']) ||
    attempt('npm', ['install', '--prefix=bench/systemd', ...flags]) ||
    attempt('test/beds/guest', ['run', 'env', ...variables, ...script], { GUEST_OUT: out })
  );
}

function describeSetup() {
  const { version } = readJson(join(root, 'package.json'));
  const machine = `${availableParallelism()} cores (${cpus()[0].model.trim()}), ${Math.round(totalmem() / 2 ** 30)} GiB`;
  return `version ${version} on ${machine}, Linux ${release().split('-')[0]} and Node ${process.versions.node}`;
}

/** An earlier result is removed first, so that it can't pass for that of a run that failed. */
function measure(name) {
  const start = performance.now();
  rmSync(fileOf(name), { force: true });
  const isDone = runInBed(name) === 0 && existsSync(fileOf(name));
  if (isDone)
    writeFileSync(
      fileOf(name),
      JSON.stringify({ ...readJson(fileOf(name)), setup: describeSetup() }),
    );
  else rmSync(fileOf(name), { force: true });
  console.log(
    `${name} ${isDone ? 'took' : 'failed after'} ${formatMs(performance.now() - start)}.\n`,
  );
}

function writePages() {
  const saved = ALL.filter((name) => existsSync(fileOf(name)));
  if (saved.length === 0) refuse(`there are no results in ${relative(root, out)}`);
  const results = new Map(saved.map((name) => [name, readJson(fileOf(name))]));
  for (const [page, text] of Object.entries(pagesOf(ALL, results))) {
    const path = join(docs, page);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
    console.log(`Wrote ${relative(root, path)}.`);
  }
}

const given = process.argv.slice(2);
const names = given.length > 0 ? given.filter((name) => name !== '--write') : ALL;
const writes = given.length === 0 || given.includes('--write');

const unknown = names.find((name) => !ALL.includes(name));
if (unknown) refuse(`unknown benchmark ${unknown}; there are ${ALL.join(', ')}`);
const packages = names
  .flatMap((name) => Object.entries(BENCHMARKS[name]))
  .flatMap(([program, packages]) => (isInstalled(program) ? [] : packages));
if (packages.length > 0) refuse(`the peers need: apt-get install ${packages.join(' ')}`);

mkdirSync(out, { recursive: true });
for (const name of names) measure(name);
if (writes) writePages();

const missing = (writes ? ALL : names).filter((name) => !existsSync(fileOf(name))).join(' ');
if (missing) {
  console.error(`Some parts have no result. To add them: npm run bench -- ${missing} --write`);
  process.exitCode = 1;
}
