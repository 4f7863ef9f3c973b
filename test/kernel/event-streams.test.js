// test/systemd/manager.test.js puts the watcher of units through the same checks.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { projectRoot } from '../beds/kernel.js';
import { loopDevice, site } from '../beds/mounts.js';

test.for(['watch', 'watchChanges', 'tail', 'watchMounts', 'watchDevices', 'keep'])(
  '%s gives an emitter that holds events, closes with its loop, and has ref and unref',
  async (name, context) => {
    const { dir, image } = site();
    const subject = name === 'watchDevices' ? loopDevice(image(context, 'ext4')) : dir('d');
    const args = [`${projectRoot}test/beds/event-stream.js`, name, subject];
    const running = promisify(execFile)(process.execPath, args, { timeout: 120_000 });
    // Once it is done, it must exit sooner than a call's default timeout would let it.
    const { child } = running;
    child.stdout.once('data', () => setTimeout(() => child.kill(), 20_000).unref());
    expect(await running).toEqual({ stdout: 'done\n', stderr: '' });
  },
);
