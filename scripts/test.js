// Runs the suites, each in its bed, and ends with one line of totals.
//   test.js [SUITE...]   by default the quick ones; `all` is every suite
// GUEST_RELEASE=11, 12 or 13 runs all of the guest's tests on that Debian.
import { finish, runGuest, runVitest, testFiles } from './suites.js';

const QUICK = ['unit', 'kernel', 'lifecycle', 'interference', 'laws'];
const SUITES = [...QUICK, 'profiles', 'package', 'guest'];

const named = process.argv.slice(2);
const unknown = named.find((name) => name !== 'all' && !SUITES.includes(name));
if (unknown) {
  console.error(`unknown suite ${unknown}; there are ${SUITES.join(', ')} and all`);
  process.exit(2);
}
const chosen = named.includes('all') ? SUITES : named.length > 0 ? named : QUICK;
runVitest(testFiles(...SUITES.filter((name) => name !== 'guest' && chosen.includes(name))));
if (chosen.includes('guest')) runGuest();
finish();
