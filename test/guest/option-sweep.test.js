// The options of the filesystems that need the guest, with mount(8) as the judge. With SWEEP set it
// tries them all, and otherwise a part, since each takes seconds under emulation.
import assert from 'node:assert/strict';
import { mkdtempSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { gunzipSync } from 'node:zlib';
import { mounted } from 'hoststate';
import { sample, sweep } from '../sweep/judge.js';
import { SETS } from '../sweep/sets.js';
import {
  assertFailed,
  assertStatus,
  converge,
  exportShare,
  mountPoint,
  patient,
  projectRoot,
  startServer,
} from './nfs-bed.js';
import * as samba from './smb-bed.js';

async function assertNoFaults(bed, ...always) {
  const sets = process.env.SWEEP ? SETS[bed.fstype] : [...always, ...sample(SETS[bed.fstype], 30)];
  const { faults, accepted } = await sweep(
    { root: mkdtempSync('/mnt/s'), ...patient, ...bed },
    sets,
  );
  for (const fault of faults) console.log(fault);
  assert.equal(faults.length, 0);
  assert.ok(accepted > 0);
}

function blankVolume(fstype) {
  const path = `${mkdtempSync('/run/v')}/volume.img`;
  const packed = readFileSync(`${projectRoot}test/fixtures/volumes/${fstype}.img.gz`);
  writeFileSync(path, gunzipSync(packed));
  return path;
}

test('vfat', () => assertNoFaults({ fstype: 'vfat', source: blankVolume('vfat') }, 'utf8=1'));
test('exfat', () => assertNoFaults({ fstype: 'exfat', source: blankVolume('exfat') }, 'umask=077'));

test('nfs', (t) => {
  startServer();
  // How the server was found says nothing of the mount.
  const describe = (words) => words?.replace(/,(mountport=\d+|mountproto=\w+|port=0)/g, '');
  return assertNoFaults({ fstype: 'nfs', source: exportShare(t).source, describe });
});

test('cifs', () =>
  assertNoFaults(
    {
      fstype: 'cifs',
      source: samba.source,
      base: [samba.credentials],
      unseen: ['nosetuids', 'nosharesock'],
    },
    'multiuser',
    'cruid=daemon',
    'nocase',
    'nosharesock',
  ));

test('vfat ignores a remount, so another umask takes a new mount', async (t) => {
  const fields = { target: mountPoint(t), source: blankVolume('vfat'), fstype: 'vfat' };
  assertStatus(await converge(mounted({ ...fields, options: 'umask=000' })), 'changed');
  assertFailed(await converge(mounted({ ...fields, options: 'umask=077' })), 'ERR_MOUNT_CONFLICT');
  const replacing = mounted({ ...fields, options: 'umask=077', replace: true });
  assertStatus(await converge(replacing), 'changed');
  assert.equal(statSync(fields.target).mode & 0o777, 0o700);
  assertStatus(await converge(replacing), 'unchanged');
});
