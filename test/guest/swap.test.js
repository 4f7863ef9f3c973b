// Swap areas that are out of the ordinary. swapon(8) is the judge.
import assert from 'node:assert/strict';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { apply, swap } from 'hoststate';
import { loadStates } from 'hoststate/sls';
import { patient, sh } from './nfs-bed.js';

const top = mkdtempSync('/var/tmp/swap-');
const outcomes = async (states, more) =>
  (await apply(states, { ...patient, ...more })).results.map(
    ({ status, error }) => error?.message ?? status,
  );
const areas = () => sh('swapon --show=NAME,PRIO --noheadings --raw');

function area(t, name, ...flags) {
  const path = `${top}/${name}`;
  sh('p=$1; shift; fallocate -l 8M "$p"; chmod 600 "$p"; mkswap -q "$@" "$p"', path, ...flags);
  t.after(() => sh('swapoff -a'));
  return path;
}

function asDevice(t, path) {
  const device = sh('losetup -f --show "$1"', path).trim();
  t.after(() => sh('losetup -d "$1"', device));
  return device;
}

test('one area under two names, with two priorities, is a contradiction', async (t) => {
  const device = asDevice(t, area(t, 'labelled', '-L', 'twice'));
  const path = area(t, 'linked');
  sh('ln "$1" "$1.2"', path);
  for (const names of [
    [device, 'LABEL=twice'],
    [path, `${path}.2`],
  ]) {
    sh('swapoff -a; swapon -p 1 "$1"', names[0]);
    for (const sources of [names, names.toReversed()]) {
      const states = sources.map((source, at) => swap({ source, priority: at + 1 }));
      const [first, second] = await outcomes(states);
      assert.deepEqual([first, areas()], ['unchanged', `${names[0]} 1\n`]);
      assert.match(second, /contradict each other/);
    }
  }
});

test('a stale hibernation mark is cleared, and the label stays', async (t) => {
  const path = area(t, 'slept', '-L', 'slept');
  sh(`printf 'S1SUSPEND\\0' | dd of="$1" bs=1 seek=4086 conv=notrunc`, path);
  const device = asDevice(t, path);
  const tags = () => sh('blkid -p -o value -s LABEL -s TYPE "$1"', device);
  const states = [swap({ source: 'LABEL=slept', priority: 3 })];
  assert.deepEqual(
    [await outcomes(states, { dryRun: true }), tags()],
    [['would-change'], 'slept\nswsuspend\n'],
  );
  assert.deepEqual(
    [await outcomes(states), tags(), areas()],
    [['changed'], 'slept\nswap\n', `${device} 3\n`],
  );
});

test("fstab's words mean what they do to swapon", async (t) => {
  const [path, fstab] = [area(t, 'words'), `${top}/fstab`];
  for (const words of ['pri=40000,discard=all', 'pri=7x,discard=']) {
    writeFileSync(fstab, `${path} none swap ${words} 0 0\n`);
    sh('LIBMOUNT_FSTAB="$1" swapon -a', fstab);
    const judged = areas();
    sh('swapoff "$1"', path);
    assert.deepEqual([await outcomes(await loadStates(fstab)), areas()], [['changed'], judged]);
    sh('swapoff "$1"', path);
  }
});

test('a header that the kernel refuses is named as the reason', async (t) => {
  const [other, cut] = [area(t, 'other', '-p', '16384'), area(t, 'cut')];
  sh('truncate -s 4M "$1"', cut);
  const [first, second] = await outcomes([swap({ source: other }), swap({ source: cut })]);
  assert.match(first, /made for a page size of 16384 bytes, and this kernel has 4096/);
  assert.match(second, /shorter than its header says/);
});
