// The mirror's seeded test on vfat, whose times are even seconds and whose inode numbers don't last.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { test } from 'node:test';
import { MIRROR_MODES, startMirror } from '../kernel/watch/mirroring.js';
import { mountCard, unmountCard } from './vfat-bed.js';

const seed = Number(process.env.SEED ?? 1);
const operations = Number(process.env.WATCH_OPERATIONS ?? 400);

// The guest has no compiler for the other tests' mutator. All files have one size.
function makeMutator(card) {
  let [state, writes] = [seed, 0];
  const below = (limit) => {
    state = (Math.imul(state, 1103515245) + 12345) >>> 0;
    return (state >>> 8) % limit;
  };
  const pick = (parent = card) => {
    const path = `${parent}/${'abcde'[below(5)]}`;
    const isDirectory = fs.statSync(path, { throwIfNoEntry: false })?.isDirectory();
    return isDirectory && below(5) ? pick(path) : path;
  };
  const write = (flag) => () => fs.writeFileSync(pick(), String(1e8 + ++writes), { flag });
  const rename = () => fs.renameSync(pick(), pick());
  const changes = [write('w'), write('w'), write('r+'), rename, rename, rename];
  changes.push(
    () => fs.mkdirSync(pick()),
    () => fs.mkdirSync(pick()),
    () => fs.rmSync(pick(), { recursive: true }),
  );
  return (count) => {
    for (let done = 0; done < count; ) {
      try {
        changes[below(changes.length)]();
        done++;
      } catch (error) {
        if (!/^E(NOENT|EXIST|ISDIR|NOTDIR|NOTEMPTY|INVAL)$/.test(error.code)) throw error;
      }
    }
  };
}

for (const mode of Object.keys(MIRROR_MODES)) {
  test(`the mirror ends equal on vfat, through remounts and kill -9: ${mode}, seed ${seed}`, async (t) => {
    const base = fs.mkdtempSync('/mnt/vfat');
    execFileSync('mount', ['-t', 'tmpfs', 'base', base]);
    const mutate = makeMutator(mountCard(base));
    const mirror = startMirror(base, mode, (end) => t.after(end));
    const events = [
      // An inode that leaves the cache comes back with another number.
      () => fs.writeFileSync('/proc/sys/vm/drop_caches', '2'),
      () => {},
      async () => {
        await mirror.kill();
        mutate(20);
        unmountCard(base);
        mountCard(base);
        mirror.start();
      },
      () => {},
    ];
    let largest = 0;
    for (let round = 0; round * 100 < operations; round++) {
      mutate(50);
      await events[round % events.length]();
      mutate(50);
      largest = Math.max(largest, await mirror.expectEqual());
    }
    assert.ok(largest > 5);
  });
}
