// Holds random lists of states against the laws. Exits 1 if one is broken.
//   test/beds/namespace node test/laws/run.js [--lists N] [--seed N] [--keep-going] [--shrink N]
//                                             [--way apply|keep|sls|host] [--fault ERRNO|SIGKILL]
//                                             [--profile NAME] [--more-states N]
//   test/beds/namespace node test/laws/run.js --replay CASE
// A list has 2 to 5 states; longer ones meet rare combinations sooner.
// Lists have the seeds N, N+1 and so on. The first findings of each name are shrunk, as many as
// --shrink says. HOSTSTATE_PACKAGE names another build's directory.
import '../beds/require-namespace.js';
import { randomInt } from 'node:crypto';
import { parseArgs } from 'node:util';
import { PROFILES } from '../profiles/profiles.js';
import { kinds } from './kinds.js';
import { print, search } from './search.js';
import { Trials } from './trial.js';

const { values } = parseArgs({
  options: {
    lists: { type: 'string', default: '20000' },
    seed: { type: 'string', default: String(randomInt(1e9)) },
    shrink: { type: 'string', default: '1' },
    'keep-going': { type: 'boolean' },
    way: { type: 'string' },
    fault: { type: 'string' },
    profile: { type: 'string' },
    'more-states': { type: 'string', default: '0' },
    replay: { type: 'string' },
  },
});
if (!['lists', 'seed', 'shrink', 'more-states'].every((name) => /^\d+$/.test(values[name]))) {
  console.error('--lists, --seed, --shrink and --more-states take whole numbers');
  process.exit(2);
}

const profile = PROFILES[values.profile];
if (values.profile && !profile) {
  console.error(`--profile takes one of ${Object.keys(PROFILES).join(', ')}`);
  process.exit(2);
}

const trials = new Trials(kinds, profile?.wrapper());
if (values.replay) {
  const one = JSON.parse(values.replay);
  const findings = await trials.judge(one, { everyFault: true });
  for (const finding of findings) print(finding, one, kinds);
  if (findings.length === 0) console.log('found nothing');
  process.exitCode = findings.length > 0 ? 1 : 0;
} else {
  const found = await search(trials, {
    lists: Number(values.lists),
    seed: Number(values.seed),
    shrinks: Number(values.shrink),
    keepGoing: values['keep-going'],
    given: {
      way: values.way ?? (values.fault && 'apply'),
      fault: values.fault,
      moreStates: Number(values['more-states']),
      otherWays: profile?.lacks && ['keep', 'sls'],
    },
  });
  process.exitCode = found.size > 0 ? 1 : 0;
}
await trials.close();
