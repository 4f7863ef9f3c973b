import { readFileSync } from 'node:fs';

if (!/lib[at]san/.test(readFileSync('/proc/self/maps', 'utf8'))) {
  throw new Error('This is a sanitizer run, but the test worker has no sanitizer runtime.');
}
