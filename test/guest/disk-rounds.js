// Rounds of plug, write, and pull or eject under one keeper. Twenty have each filesystem go in each way.
//   test/beds/guest run node test/guest/disk-rounds.js ROUNDS
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { fileURLToPath } from 'node:url';
import { directory, keep, mounted } from 'hoststate';
import { eject, probe } from 'hoststate/mount';
import { patient, sh, until } from './nfs-bed.js';
import { bystander, makeImage, mountsAt, plug, pull, TYPES, top, usbDisks } from './usb-bed.js';

const WAYS = ['pull', 'pull busy', 'eject', 'eject busy'];

let made;
/** One disk of each type. Two have no partition table. */
export function disks() {
  made ??= TYPES.map((fstype) => {
    const label = `MY${fstype.toUpperCase()}`;
    const whole = fstype === 'xfs' || fstype === 'vfat';
    const image = makeImage(fstype, [label], { whole });
    return { fstype, label, image, partitions: whole ? 0 : 1, target: `${top}/media/${fstype}` };
  });
  return made;
}

async function ejectBusy(device, { target }) {
  const error = await eject(device, patient).then(assert.fail, (thrown) => thrown);
  assert.equal(error.code, 'EBUSY', error.message);
  assert.deepEqual(
    error.holders.map(({ pid, path }) => [pid, path]),
    [[process.pid, `${target}/inbox/note`]],
  );
  assert.equal(mountsAt(target).length, 1);
}

async function round(disk, way, text, reaches) {
  const { fstype, image, partitions, target } = disk;
  const note = `${target}/inbox/note`;
  const device = await plug(image, partitions);
  await reaches(disk);
  assert.match(mountsAt(target).join(' '), /^rw,nosuid,nodev\S*$/);
  assert.equal((await probe(target, patient)).state, 'ok');
  assert.equal(fs.statSync(target).uid, /fat/.test(fstype) ? 1 : 0);
  if (disk.written) assert.equal(fs.readFileSync(note, 'utf8'), disk.written);
  fs.writeFileSync(note, text);
  disk.written = text;

  let held = way.endsWith('busy') ? fs.openSync(note, 'r+') : undefined;
  if (way.startsWith('pull')) sh('sync -f "$1"', target);
  else {
    if (held) await ejectBusy(device, disk);
    if (held) held = fs.closeSync(held);
    await eject(device, patient);
    assert.deepEqual([usbDisks(), mountsAt(target)], [[], []]);
  }
  await pull();
  await until(() => !fs.existsSync(target) && mountsAt(target).length === 0, `${target} to go`);
  await reaches(undefined);
  if (held) fs.closeSync(held);
}

export async function runRounds(count, log = () => {}) {
  const all = disks();
  const other = bystander();
  const states = all.flatMap(({ label, target }) => [
    mounted({
      source: `LABEL=${label}`,
      target,
      removable: true,
      createTarget: true,
      owner: { user: 1 },
    }),
    directory({ path: `${target}/inbox` }),
  ]);
  const keeper = await keep(states, patient);
  let told = keeper.status();
  const troubles = [];
  let isPulling = false;
  keeper.on('status', (status) => {
    told = status;
    const errors = status.states.flatMap((one) =>
      one.status === 'failed' ? one.result.error : [],
    );
    // A state that is checked in the instant of a pull fails, and truly so.
    troubles.push(...errors.filter(({ code }) => !(isPulling && /^(ESTALE|EIO)$/.test(code))));
  });
  // Only the states of the disk that is plugged hold, and the others wait.
  const reaches = (disk) => {
    const wanted = all.flatMap((one) => [one !== disk, one !== disk]).join();
    return until(
      () => {
        assert.deepEqual(troubles, []);
        return told.states.map(({ status }) => status === 'waiting').join() === wanted;
      },
      `the status of ${disk?.fstype ?? 'no disk'}`,
    );
  };
  try {
    for (let at = 0; at < count; at++) {
      const [disk, way] = [all[at % all.length], WAYS[at % WAYS.length]];
      isPulling = way.startsWith('pull');
      await round(disk, way, `round ${at}`, reaches);
      assert.deepEqual(fs.readdirSync(`${top}/media`), []);
      assert.equal(other.reads(), 0);
      log(`round ${at + 1}: ${disk.fstype}, ${way}`);
    }
  } finally {
    await keeper.close();
    await pull();
    other.detach();
  }
}

if (process.argv[1] === fileURLToPath(import.meta.url))
  await runRounds(Number(process.argv[2] ?? 50), console.log);
