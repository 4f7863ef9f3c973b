// Mounts each filesystem that is plugged in below a directory, and clears up when it goes.
//   node automounter.js [DIRECTORY [USER]]
import { existsSync } from 'node:fs';
import { apply, keep, mounted, unmounted } from 'hoststate';
import { watchDevices } from 'hoststate/block';

const [top = '/media', user] = process.argv.slice(2);
// A stranger's disk gets to only these of the kernel's drivers.
const TYPES = ['ext4', 'xfs', 'btrfs', 'vfat', 'exfat'];
const kept = new Map();

const keeper = await keep([]);
keeper.on('result', ({ status, name, comment }) => console.log(status, name, comment));
const watcher = await watchDevices({ details: true });

// The label may be "../etc", or the same as another's.
function targetFor({ name, filesystem: { label = name } }) {
  const safe = `${top}/${label.replace(/[^\p{L}\p{N}_]+/gu, '_').slice(0, 50)}`;
  const isTaken = (path) => existsSync(path) || [...kept.values()].some((one) => one.name === path);
  let target = safe;
  for (let number = 2; isTaken(target); number++) target = `${safe}-${number}`;
  return target;
}

async function follow() {
  const devices = watcher.current();
  const disks = new Map(
    devices
      .filter(({ hotplug, filesystem }) => hotplug && TYPES.includes(filesystem?.type))
      .map((disk) => [`${disk.path} ${disk.filesystem.uuid}`, disk]),
  );
  for (const [key, state] of kept) {
    // A slow disk can't always be read while it is written, and has not gone then.
    const isUnread = devices.some(({ path, readError }) => readError && key.startsWith(`${path} `));
    if (disks.has(key) || isUnread) continue;
    kept.delete(key);
    await keeper.remove(state);
    await apply([unmounted({ target: state.name, lazy: true, removeTarget: true })]);
  }
  for (const [key, disk] of disks) {
    if (kept.has(key) || disk.mounts.length > 0) continue;
    const place = { source: disk.path, fstype: disk.filesystem.type, target: targetFor(disk) };
    kept.set(
      key,
      mounted({ ...place, removable: true, createTarget: true, owner: user && { user } }),
    );
    await keeper.add(kept.get(key));
  }
}

await follow();
console.log('ready');
for await (const _ of watcher) await follow();
