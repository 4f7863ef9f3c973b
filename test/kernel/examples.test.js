import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { findMount } from 'hoststate/mount';
import { expect, onTestFinished, test } from 'vitest';
import { startDriver } from '../../examples/storage-driver/driver.js';
import { projectRoot, sh } from '../beds/kernel.js';
import { holdOpen, mountsAt, site } from '../beds/mounts.js';

test('the tour of `npm start` converges, rests, and repairs, in a user namespace', () => {
  const tour = ['--user', process.execPath, 'examples/tour.js'];
  const output = execFileSync('test/beds/namespace', tour, { cwd: projectRoot, encoding: 'utf8' });
  expect(output.match(/(?<=^4 states in .*: ).*/gm)).toEqual([
    '4 changed',
    '4 unchanged',
    '2 unchanged, 2 would-change',
    '2 unchanged, 2 changed',
  ]);
  expect(output).toMatch(/mounted again in [\d.]+ ms/);
});

test('the storage driver publishes, repairs, names holders and unpublishes', async () => {
  const { root } = site();
  const driver = await startDriver(`${root}/volumes`, () => {});
  onTestFinished(() => driver.stop());
  const [writer, reader] = [`${root}/pods/a/data`, `${root}/pods/b/data`];
  await Promise.all([
    driver.publish('v1', writer),
    driver.publish('v1', writer),
    driver.publish('v1', reader, { readOnly: true }),
  ]);
  writeFileSync(`${writer}/file`, 'hello');
  expect([readFileSync(`${reader}/file`, 'utf8'), (await mountsAt(writer)).length]).toEqual([
    'hello',
    1,
  ]);
  await expect(driver.publish('v2', writer)).rejects.toMatchObject({ code: 'ERR_MOUNT_CONFLICT' });

  sh('umount -l "$1"', reader);
  await expect
    .poll(async () => (await findMount(reader))?.options[0], { timeout: 60_000 })
    .toBe('ro');

  const holder = await holdOpen(`${writer}/file`);
  await expect(driver.unpublish(writer)).rejects.toMatchObject({
    code: 'EBUSY',
    holders: [{ pid: holder.pid }],
  });
  await holder.stop();
  await driver.unpublish(writer);
  expect([existsSync(writer), driver.isHealthy()]).toEqual([false, true]);
  await driver.stop();
  expect(readFileSync(`${reader}/file`, 'utf8')).toBe('hello');
});
