// Tries list after list, and prints what breaks a law, shrunk.
import { drawCase, expand, shrink } from './cases.js';
import { ROOT } from './snapshot.js';

export function print({ name, words, report }, one, kinds, seed) {
  const { tree, states } = expand(one, kinds);
  const lines = [`FOUND ${name}${seed === undefined ? '' : ` (--seed ${seed})`}`, words];
  const shown = (item) => (item[0] === 'file' && item[1] !== 'etc/fstab' ? item.slice(0, 2) : item);
  lines.push(`tree: ${tree.map((item) => shown(item).join(' ').replaceAll('\n', '|')).join('; ')}`);
  lines.push(`by ${one.way}${report.refused ? `, refused: ${report.refused}` : ''}`);
  for (const { id, kind, spelled } of states.toSorted((a, b) => a.rank - b.rank)) {
    const { status = '', comment = '' } = report.results.find((result) => result.id === id) ?? {};
    lines.push(`${id} ${kind} ${JSON.stringify(spelled)} ${status} ${comment}`);
  }
  console.log(lines.join('\n  ').replaceAll(ROOT, ''));
  console.log(`  --replay '${JSON.stringify(one)}'`);
}

async function printShrunk(trials, one, first, seed) {
  let finding = first;
  // A fault moves as the list shrinks, so every call of its name is tried.
  const start = first.call ? { ...one, call: first.call[0] } : one;
  const smallest = await shrink(start, async (candidate) => {
    const again = (await trials.judge(candidate)).find(({ name }) => name === first.name);
    finding = again ?? finding;
    return again;
  });
  print(finding, smallest, trials.kinds, seed);
}

/** Resolves to the number of lists that broke a law, by the name of the finding. */
export async function search(trials, { lists, seed, shrinks = 1, keepGoing, given }) {
  const found = new Map();
  let tried = 0;
  console.log(`seed ${seed}`);
  for (; tried < lists && (found.size === 0 || keepGoing); tried++) {
    const one = drawCase(seed + tried, trials.kinds, given);
    const findings = await trials.judge(one);
    const tally = new Map(trials.tally);
    for (const { name } of findings) found.set(name, (found.get(name) ?? 0) + 1);
    const shown = findings.find(({ name }) => found.get(name) <= Math.max(shrinks, 1));
    if (shown && shrinks > 0) await printShrunk(trials, one, shown, seed + tried);
    else if (shown) print(shown, one, trials.kinds, seed + tried);
    trials.tally = tally;
  }
  console.log(
    [...trials.tally]
      .sort()
      .map(([key, count]) => `${count} ${key}`)
      .join(', '),
  );
  for (const [name, count] of [...found].sort()) console.log(`${count} lists break ${name}`);
  const outcome = found.size > 0 ? 'broke a law' : 'found nothing';
  console.log(`${tried} lists in ${process.uptime().toFixed(0)} s ${outcome}`);
  return found;
}
