// Runs the suites, each in its bed, and ends with one line of totals.
//   test.js [SUITE...]   unit, kernel, lifecycle, package, guest (test/guest and test/systemd)
import { finish, runGuest, runVitest } from './suites.js';

const SUITES = ['unit', 'kernel', 'lifecycle', 'package', 'guest'];

const chosen = process.argv.length > 2 ? process.argv.slice(2) : SUITES;
const unknown = chosen.find((name) => !SUITES.includes(name));
if (unknown) {
  console.error(`unknown suite ${unknown}; there are ${SUITES.join(', ')}`);
  process.exit(2);
}
for (const name of chosen) name === 'guest' ? runGuest() : runVitest(name);
finish();
