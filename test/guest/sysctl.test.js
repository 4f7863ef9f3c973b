// The sysctls that the whole machine shares. sysctl(8) and systemd-sysctl are the judges.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { apply, sysctl } from 'hoststate';
import { sweep } from '../sweep/sysctl.js';
import { patient, sh } from './nfs-bed.js';

const outcomes = async (states, more) =>
  (await apply(states, { ...patient, ...more })).results.map(
    ({ status, error }) => error?.message ?? status,
  );

test('what sysctl -w takes is taken, and holds', async () => {
  // Other files run in this boot, and a secret can't be unset.
  const { counts, differences } = await sweep(
    (file, index) =>
      /\/(icmp_ratelimit|lo\/ignore_routes_with_linkdown|drop_caches|core_pattern|pipe-max-size|sysctl_writes_strict)$/.test(
        file,
      ) ||
      (index % 80 === 0 && !/secret|_key$/.test(file)),
  );
  assert.deepEqual(differences, []);
  assert.ok(counts.taken > 12 && counts.respelled > 2, JSON.stringify(counts));
});

test("a persisted value outlasts Debian's 99-protect-links.conf", async (t) => {
  const boot = '/lib/systemd/systemd-sysctl; sysctl -n fs.protected_regular';
  t.after(() => sh(`rm /etc/sysctl.d/*-hoststate.conf; ${boot}`));
  const states = [sysctl({ name: 'fs.protected_regular', value: 0, persist: true })];
  assert.deepEqual([sh(boot), await outcomes(states), sh(boot)], ['2\n', ['changed'], '0\n']);
  assert.deepEqual(await outcomes(states), ['unchanged']);
});

test('of two that exclude each other, the first holds', async (t) => {
  t.after(() => sh('sysctl -w vm.dirty_ratio=20'));
  const states = [
    sysctl({ name: 'vm.dirty_ratio', value: 15 }),
    sysctl({ name: 'vm.dirty_bytes', value: 2 ** 26 }),
  ];
  const [first, second] = await outcomes(states, { concurrency: 1 });
  assert.deepEqual([first, sh('sysctl -n vm.dirty_ratio')], ['changed', '15\n']);
  assert.match(second, /vm.dirty_bytes and vm.dirty_ratio contradict/);
});
