// A daemon that logs numbered lines, opens its log again at SIGHUP, and prints its count at SIGTERM.
import { closeSync, openSync, writeSync } from 'node:fs';

const open = () => openSync(process.argv[2], 'a');
let [fd, count] = [open(), 0];
const timer = setInterval(() => {
  for (let line = 0; line < 10; line++) writeSync(fd, `<${++count} ${'x'.repeat(count % 70)}>\n`);
}, 1);
process.on('SIGHUP', () => {
  closeSync(fd);
  fd = open();
});
process.on('SIGTERM', () => {
  clearInterval(timer);
  console.log(count);
});
console.log('ready');
