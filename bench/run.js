// Runs the benchmarks, each in its bed. A run of all of them writes docs/benchmarks.md and its chart.
//   run.js [NAME...]
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus, release, tmpdir, totalmem } from 'node:os';
import { join } from 'node:path';
import { isInstalled, root, run } from '../scripts/run.js';
import { chart } from './chart.js';

// Each with the programs that it needs, and their Debian packages.
const BENCHMARKS = {
  mount: { fuser: 'psmisc' },
  'batch-mounts': {},
  containers: { fuser: 'psmisc' },
  fstab: {},
  files: { 'systemd-tmpfiles': 'systemd', 'mkfs.ext4': 'e2fsprogs' },
  watch: { inotifywait: 'inotify-tools' },
  systemd: {},
  keep: {},
  sls: { '/usr/bin/python3': 'python3-jinja2 python3-yaml' },
  converge: { 'ansible-playbook': 'ansible' },
};

function refuse(message) {
  console.error(message);
  process.exit(2);
}

const given = process.argv.slice(2);
const names = given.length > 0 ? given : Object.keys(BENCHMARKS);
const unknown = names.find((name) => !Object.hasOwn(BENCHMARKS, name));
if (unknown)
  refuse(`unknown benchmark ${unknown}; there are ${Object.keys(BENCHMARKS).join(', ')}`);
const missing = names
  .flatMap((name) => Object.entries(BENCHMARKS[name]))
  .flatMap(([program, packages]) => (isInstalled(program) ? [] : packages));
if (missing.length > 0) refuse(`the peers need: apt-get install ${missing.join(' ')}`);
if (names.includes('systemd')) {
  run('test/beds/guest', ['check']);
  const flags = ['--omit=optional', '--ignore-scripts', '--no-package-lock', '--no-audit'];
  run('npm', ['install', '--prefix=bench/systemd', ...flags]);
}

const out = mkdtempSync(join(tmpdir(), 'hoststate-bench-'));
process.on('exit', () => rmSync(out, { recursive: true }));

const results = names.map((name) => {
  const script = ['node', `bench/${name}.js`];
  if (name === 'systemd')
    run('test/beds/guest', ['run', 'env', 'BENCH_OUT=/out', ...script], { GUEST_OUT: out });
  else run('test/beds/namespace', script, { BENCH_OUT: out });
  return JSON.parse(readFileSync(join(out, `${name}.json`), 'utf8'));
});

if (given.length === 0) {
  const machine = `${availableParallelism()} cores (${cpus()[0].model.trim()}), ${Math.round(totalmem() / 2 ** 30)} GiB, Linux ${release().split('-')[0]} and Node ${process.versions.node}`;
  const page = [
    '# Benchmarks',
    `\`npm run bench\`, as root, measures all of this in one run and writes this page. \`npm run bench -- NAME\` prints one part: ${names.map((name) => `\`${name}\``).join(', ')}. These figures are from ${machine}.`,
    '![How many times faster hoststate is than each peer](benchmarks.svg)',
    ...results.map(({ markdown }) => markdown),
  ];
  writeFileSync(join(root, 'docs/benchmarks.md'), `${page.join('\n\n')}\n`);
  writeFileSync(join(root, 'docs/benchmarks.svg'), chart(results.flatMap(({ ratios }) => ratios)));
  console.log('Wrote docs/benchmarks.md and docs/benchmarks.svg.');
}
