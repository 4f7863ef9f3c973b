import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { pathToBytes } from 'hoststate/watch';
import { expect, onTestFinished, test } from 'vitest';
import { cliPath, hoststate, scratch } from '../beds/kernel.js';
import { startCommand } from './watch/support.js';

const ODD = 'a\n\x1b[2J\x7f\u009b\udce9\\n';

async function startPlain(...args) {
  const child = spawn(process.execPath, [cliPath, 'watch', ...args]);
  onTestFinished(() => child.kill('SIGKILL'));
  await once(child.stderr, 'data');
  return child;
}

test('prints a line of JSON for each event, in which odd names round-trip', async () => {
  const root = scratch();
  const { finish, output } = await startCommand([
    root,
    '--events',
    'create,delete',
    '--ignore',
    '*.tmp',
  ]);
  for (const name of [ODD, 'x.tmp']) fs.writeFileSync(pathToBytes(`${root}/${name}`), 'x');
  expect(await finish()).toEqual([{ type: 'create', path: `${root}/${ODD}`, isDirectory: false }]);
  expect(output.stdout).toMatch(/^[ -~\n]*$/);
});

test('prints text with odd names escaped', async () => {
  const root = scratch();
  fs.mkdirSync(`${root}/d`);
  const child = await startPlain(root, '--events', 'moved_to');
  fs.renameSync(`${root}/d`, pathToBytes(`${root}/${ODD}`));
  expect(String(await once(child.stdout, 'data'))).toBe(
    `moved_to      ${root}/a\\n\\x1b[2J\\x7f\\u009b\\xe9\\\\n/\tfrom ${root}/d\n`,
  );
});

test('ends quietly when its reader has gone', async () => {
  const root = scratch();
  const child = await startPlain(root);
  child.stdout.destroy();
  await once(child.stdout, 'close');
  fs.mkdirSync(`${root}/d`);
  expect(await once(child, 'exit')).toEqual([0, null]);
});

test.each([
  [['/mnt/absent'], 2, "can't watch /mnt/absent: No such file or directory"],
  [['/mnt', '--events', 'close_writ'], 2, 'did you mean close_write?'],
  [[], 2, 'usage: hoststate watch PATH'],
])('refuses %j', (args, status, message) => {
  expect(hoststate(['watch', ...args])).toMatchObject({
    status,
    stdout: '',
    stderr: expect.stringContaining(message),
  });
});
