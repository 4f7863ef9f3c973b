// The manual's page of headline figures, its chart, and the page with the method and every table.
import { chart } from './chart.js';
import { comparisonTable, markdownOf, markdownTable } from './report.js';

const SECTIONS = [
  {
    title: 'Mounts',
    parts: ['mount', 'batch-mounts', 'keep'],
    note: 'hoststate runs in a warm Node process, which also spawns the tools.',
  },
  { title: 'Disks and containers', parts: ['containers', 'disks'] },
  {
    title: 'Files',
    parts: ['files'],
    note: 'One `apply` is compared with one run of the tool, on tmpfs. The tools do not sync, write by rename or check their result.',
  },
  { title: 'Watching', parts: ['watch', 'changes', 'tail', 'idle'] },
  {
    title: 'systemd',
    parts: ['systemd'],
    note: 'These ran in an emulated guest, which slows everything, so read the ratios and not the times.',
  },
  {
    title: 'Whole processes',
    parts: ['fstab', 'sls', 'converge'],
    note: "These include Node's start.",
  },
];

const GENERATED = '<!-- Written by `npm run bench`. -->';
const listOf = (names) => names.map((name) => `\`${name}\``).join(', ');
const pageOf = (...blocks) => `${blocks.flat().filter(Boolean).join('\n\n')}\n`;

function describeRun(names, results) {
  const measured = [...results.keys()];
  const setups = [...new Set(measured.map((name) => results.get(name).setup))];
  const partsOf = (setup) => listOf(measured.filter((name) => results.get(name).setup === setup));
  const each = setups.map((setup) => (setups.length > 1 ? `${setup} (${partsOf(setup)})` : setup));
  const missing = names.filter((name) => !results.has(name));
  const gap = missing.length > 0 ? ` These parts were not measured: ${listOf(missing)}.` : '';
  return `The figures are of ${each.join(', and of ')}.${gap}`;
}

function sectionOf({ title, parts, note }, results) {
  const own = parts.flatMap((name) => results.get(name) ?? []);
  const headlines = own.flatMap((result) => result.headlines);
  if (headlines.length === 0) return [];
  const tables = [comparisonTable(headlines), ...own.flatMap((result) => result.headlineTables)];
  return [`## ${title}`, note, ...tables.map(markdownTable)];
}

/** The text of each file, by its path below docs/. `results` maps a part's name to what it published. */
export function pagesOf(names, results) {
  const run = describeRun(names, results);
  const ratios = SECTIONS.flatMap(({ parts }) => parts)
    .flatMap((name) => results.get(name)?.headlines ?? [])
    .map(({ label, peer, ours, theirs }) => ({
      label: `${label}, against ${peer}`,
      ratio: theirs / ours,
    }));
  return {
    'benchmarks.md': pageOf(
      '# Benchmarks',
      GENERATED,
      `${run} A ratio below 1x means that the peer is faster. [The method and all tables](internals/benchmarks.md) say how to repeat them.`,
      '![How many times faster hoststate is than each peer](benchmarks.svg)',
      SECTIONS.flatMap((section) => sectionOf(section, results)),
    ),
    'benchmarks.svg': chart(ratios),
    'internals/benchmarks.md': pageOf(
      '# The benchmarks in detail',
      GENERATED,
      `This page has the method and every table behind [Benchmarks](../benchmarks.md). ${run}`,
      '## Running them',
      `Run them as root on an idle machine. The parts are ${listOf(names)}. Each saves its result in \`.cache/bench/\`, and one that fails does not stop the others.`,
      markdownTable([
        ['command', 'does'],
        ['`npm run bench`', 'Runs every part, and writes both pages and the chart.'],
        ['`npm run bench -- NAME...`', 'Runs only these parts.'],
        ['`npm run bench -- --write`', 'Writes the pages from the saved results.'],
        [
          '`BENCH_SCALE=0.02 npm run bench`',
          'Tries the scripts at a small size. The figures mean nothing, and the pages go to `.cache/bench-trial/`.',
        ],
      ]),
      [...results.values()].map(markdownOf),
    ),
  };
}
