// A persisted share, and a bind from it, as systemd and mount(8) take them from /etc/fstab.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { before, test } from 'node:test';
import { mounted } from 'hoststate';
import {
  assertStatus,
  converge,
  exportShare,
  mountPoint,
  sh,
  shownAt,
  startServer,
} from './nfs-bed.js';

before(startServer);

test('a share with no fstype, and a bind from it, come after the network', async (t) => {
  const original = readFileSync('/etc/fstab');
  t.after(() => {
    writeFileSync('/etc/fstab', original);
    sh('systemctl daemon-reload');
  });
  const [view, target] = [mountPoint(t), mountPoint(t)];
  const { source } = exportShare(t);
  const states = [
    mounted({ target, source, persist: true }),
    mounted({ target: view, source: target, options: 'bind', persist: true }),
  ];
  for (const state of states) assertStatus(await converge(state), 'changed');
  for (const state of states) assertStatus(await converge(state), 'unchanged');
  sh('findmnt --verify');
  for (const path of [target, view]) {
    const unit = sh('systemctl show -p Before -p After "$1"', path);
    assert.match(unit, /^Before=.*remote-fs\.target/m);
    assert.match(unit, /^After=.*network-online\.target/m);
    assert.doesNotMatch(unit, /^Before=.*local-fs\.target/m);
  }
  sh('umount "$1" "$2"; mount "$2"; mount "$1"', view, target);
  assert.equal(shownAt(view).source, source);
});
