import { existsSync } from 'node:fs';

if (process.env.HOSTSTATE_BED !== 'namespace' || !existsSync('/run/bed')) {
  throw new Error('These tests mount things. Run them with `npm test`, or in test/beds/namespace.');
}
