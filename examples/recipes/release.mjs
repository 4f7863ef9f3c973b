// Tries to unmount for ten seconds, and prints what holds the mount each time. It needs root.
// With --lazy it then detaches the mount anyway. The holders keep using the filesystem after that,
// so its disk is not yet safe to remove.
import { setTimeout as sleep } from 'node:timers/promises';
import { HostStateError, unmount } from 'hoststate/mount';

const [target, flag] = process.argv.slice(2);
if (!target) throw new Error('usage: release.mjs TARGET [--lazy]');

async function tryUnmount(target) {
  try {
    await unmount(target, { timeoutMs: 5000 });
    return true;
  } catch (error) {
    if (!(error instanceof HostStateError) || error.code !== 'EBUSY') throw error;
    for (const { kind, path, pid, command } of error.holders ?? []) {
      console.error(`busy: ${kind} ${path}`, pid ? `(${command}, pid ${pid})` : '');
    }
    if (!error.holdersComplete) console.error('some processes could not be inspected');
    return false;
  }
}

let done = await tryUnmount(target);
for (let retry = 0; !done && retry < 5; retry++) {
  await sleep(2000);
  done = await tryUnmount(target);
}
if (!done && flag === '--lazy') await unmount(target, { lazy: true });
else if (!done) process.exitCode = 1;
