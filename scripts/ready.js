// Installs and builds whatever is missing, so that `npm start` and `npm test` work on a fresh clone.
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { root, run } from './run.js';

const modified = (path) => statSync(join(root, path), { throwIfNoEntry: false })?.mtimeMs ?? 0;

if (modified('node_modules/.package-lock.json') < modified('package-lock.json')) {
  run('npm', ['ci', '--ignore-scripts', '--include=dev']);
}
run(process.execPath, ['scripts/build.js']);
