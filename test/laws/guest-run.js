// As run.js, with the kinds that need swap or systemd. It runs in the guest, in a mount namespace.
//   guest-run.js LISTS SEED
import { execFileSync } from 'node:child_process';
import { guestKinds, turnOffAreas } from './guest-kinds.js';
import { kinds } from './kinds.js';
import { search } from './search.js';
import { Trials } from './trial.js';

if (process.env.HOSTSTATE_BED !== 'guest') {
  throw new Error('This starts units and turns swap on. Run it with `test/beds/guest run`.');
}

const [lists, seed] = process.argv.slice(2).map(Number);
execFileSync('mount', ['-t', 'tmpfs', 'laws', '/mnt']);
const { file, absent, symlink } = kinds;
const trials = new Trials({ file, absent, symlink, ...guestKinds });
// Under emulation it takes too long to shrink a list, start a process again or outwait a writer.
const found = await search(trials, {
  lists,
  seed,
  shrinks: 0,
  keepGoing: true,
  given: { fault: false, without: 'written' },
});
await trials.close();
turnOffAreas();
process.exitCode = found.size > 0 ? 1 : 0;
