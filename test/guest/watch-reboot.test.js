// vfat numbers its inodes anew at each boot. This file runs once in each boot.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { changesSince, writeSnapshot } from 'hoststate/watch';
import { mountCard, unmountCard } from './vfat-bed.js';

const { GUEST_BOOT } = process.env;
const skip = !GUEST_BOOT && 'it needs GUEST_REBOOT=1';
const base = '/root/photos';
const [root, snapshot] = [`${base}/root`, `${base}/snapshot`];
const names = Array.from({ length: 600 }, (_, index) => `${1000 + index}.jpg`);

async function beforeReboot() {
  const card = `${mountCard(base)}/dcim`;
  fs.mkdirSync(card);
  for (const name of names) {
    fs.writeFileSync(`${card}/${name}`, name);
    fs.utimesSync(`${card}/${name}`, 1e9, 1e9);
  }
  await writeSnapshot(root, snapshot);
  assert.deepEqual([...(await changesSince(root, snapshot))], []);
  unmountCard(base);
}

async function afterReboot() {
  const card = `${mountCard(base)}/dcim`;
  // Each file gets a number that one of its neighbours had.
  for (const name of [...names.slice(-1), ...names]) fs.statSync(`${card}/${name}`);
  fs.renameSync(`${card}/${names[1]}`, `${card}/${names[2]}`);
  const changes = await changesSince(root, snapshot);
  assert.deepEqual(
    changes.filter(({ type }) => type === 'moved'),
    [],
  );
  const copy = new Map(names.map((name) => [`${card}/${name}`, name]));
  for (const { type, path, kind } of changes) {
    if (type === 'removed') copy.delete(path);
    else if (kind === 'file') copy.set(path, fs.readFileSync(path, 'utf8'));
  }
  const onDisk = fs
    .readdirSync(card)
    .map((name) => [`${card}/${name}`, fs.readFileSync(`${card}/${name}`, 'utf8')]);
  assert.deepEqual(copy, new Map(onDisk));
}

if (GUEST_BOOT === '2')
  test('after a reboot, no file on vfat has moved, and a copy ends right', { skip }, afterReboot);
else test('a snapshot is made of 600 files of one size and time on vfat', { skip }, beforeReboot);
