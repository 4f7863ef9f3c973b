// `mount.TYPE` for any type. These helpers are scripts that mount something else, as mount.efs does.
import { existsSync, readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { mounted, unmounted } from 'hoststate';
import { canMount, mount } from 'hoststate/mount';
import { expect, onTestFinished, test } from 'vitest';
import { soon } from '../beds/agent.js';
import { needsRealRoot, sh } from '../beds/kernel.js';
import { loopDevice, loopsOf, site } from '../beds/mounts.js';

const AS_TMPFS = 'exec mount -i -t tmpfs -o nosuid,size=1m 127.0.0.1:/ "$2"';

/** A site with `mount.TYPE` installed, in this namespace alone. */
function withHelper(context, fstype, script = AS_TMPFS) {
  needsRealRoot(context);
  const place = site();
  const sbin = realpathSync('/sbin');
  const layers = `lowerdir=${sbin},upperdir=${place.dir('upper')},workdir=${place.dir('work')}`;
  sh('mount -n -t overlay -o "$1" sbin "$2"', layers, sbin);
  onTestFinished(() => sh('umount -nl "$1"', sbin));
  const log = `${place.root}/calls`;
  writeFileSync(log, '');
  const text = `#!/bin/sh\necho "$@" >>${log}\n${script}\n`;
  writeFileSync(`/sbin/mount.${fstype}`, text, { mode: 0o755 });
  const calls = () => readFileSync(log, 'utf8').split('\n').slice(0, -1);
  return { ...place, calls, target: place.dir('t') };
}

const shownAt = (target) => sh('findmnt -no SOURCE,FSTYPE -M "$1" || true', target).trim();
const efs = (target, fields) =>
  mounted({ target, source: 'fs-1:/', fstype: 'efs', options: 'tls', helpers: true, ...fields });

test('the helper gets what mount(8) gives it', async (context) => {
  const { target, calls } = withHelper(context, 'efs');
  for (const fstype of ['efs', 'efs.one']) {
    const options = 'noatime,tls,_netdev,nofail,noauto,x-a';
    sh('mount -t "$1" -o "$2" fs-1:/ "$3"; umount "$3"', fstype, options, target);
    await mount({ source: 'fs-1:/', target, fstype, options, helpers: true });
    const [theirs, ours] = calls().slice(-2);
    expect(ours).toBe(theirs);
    expect(sh('findmnt --mtab -no OPTIONS -M "$1"; umount "$1"', target)).toMatch(/_netdev/);
  }
});

test('its mount holds although the kernel shows another, until the declaration changes', async (context) => {
  const { target, one, calls } = withHelper(context, 'efs');
  expect((await one(efs(target), { dryRun: true })).status).toBe('would-change');
  expect((await one(efs(target))).status).toBe('changed');
  expect(shownAt(target)).toBe('127.0.0.1:/ tmpfs');
  for (const helpers of [true, false])
    expect(await one(efs(target, { helpers }))).toMatchObject({
      status: 'unchanged',
      warnings: [],
    });
  for (const fields of [{ source: 'fs-2:/' }, { options: 'tls,iam' }])
    expect((await one(efs(target, fields))).error.code).toBe('ERR_MOUNT_CONFLICT');
  sh('mount -o remount,bind,nosuid,noexec "$1"', target);
  expect((await one(efs(target))).changes).toEqual([
    { field: 'options', from: 'noexec', to: 'exec' },
  ]);
  expect(calls()).toHaveLength(1);

  const other = efs(target, { source: 'fs-2:/', replace: true });
  expect((await one(other)).status).toBe('changed');
  expect((await one(other)).status).toBe('unchanged');
  expect(calls()).toHaveLength(2);
  expect((await one(unmounted({ target, source: 'fs-1:/' }))).status).toBe('unchanged');
  expect((await one(unmounted({ target, source: 'fs-2:/' }))).status).toBe('changed');
});

test('one that mount(8) made from its line holds, with a warning', async (context) => {
  const { target, one, fstab } = withHelper(context, 'efs');
  sh('mount -t efs -o tls fs-1:/ "$1"', target);
  expect((await one(efs(target))).error.code).toBe('ERR_MOUNT_CONFLICT');
  writeFileSync(fstab, `fs-1:/ ${target} efs tls 0 0\n`);
  const result = await one(efs(target, { persist: true }));
  expect(result.status).toBe('unchanged');
  expect(result.warnings.join()).toMatch(/mount\.efs made that from fs-1:\/,tls can't be seen/);
  expect((await one(efs(target, { source: 'fs-2:/' }))).error.code).toBe('ERR_MOUNT_CONFLICT');
});

test('without helpers it is not run, and the error names it', async (context) => {
  const { root, target, one, calls } = withHelper(context, 'efs');
  const hint = /\/sbin\/mount\.efs is there to mount it; set helpers: true/;
  for (const dryRun of [true, false]) {
    const state = efs(`${root}/new`, { helpers: false, createTarget: true });
    const { error } = await one(state, { dryRun });
    expect(error).toMatchObject({ code: 'ERR_CANNOT_MOUNT', message: expect.stringMatching(hint) });
  }
  await expect(mount({ source: 'fs-1:/', target, fstype: 'efs' })).rejects.toThrow(hint);
  expect([calls(), existsSync(`${root}/new`)]).toEqual([[], false]);
  expect((await canMount('efs')).ok).toBe(true);
  expect((await one(efs(target, { fstype: 'nosuchfs' }))).error.code).toBe('ERR_CANNOT_MOUNT');
  expect((await one(efs(target, { fstype: 'tmpfs', options: 'size=1m' }))).status).toBe('changed');
});

test('a helper that fails leaves the old mount in place', async (context) => {
  const script = `[ "$1" = fs-1:/ ] || { echo "no such filesystem: $4" >&2; exit 32; }; ${AS_TMPFS}`;
  const { target, one } = withHelper(context, 'efs', script);
  await one(efs(target));
  const fields = { source: 'fs-2:/', options: 'secret=hunter2', replace: true };
  const { error } = await one(efs(target, fields));
  expect(error.code).toBe('ERR_HELPER_FAILED');
  expect(error.message).toMatch(/no such filesystem: rw,secret=<redacted>.*back in place/s);
  expect((await one(efs(target))).status).toBe('unchanged');
});

test('a detected type has its helper, which gets a device for a tag or an image', async (context) => {
  const script = 'test -b "$1" && exec mount -i -t ext4 "$1" "$2"';
  const { target, one, image, calls } = withHelper(context, 'ext4', script);
  const label = `helped${process.pid}`;
  const source = image(context, 'ext4', 'disk', '-L', label);
  const converge = async (fields) => {
    const state = mounted({ target, helpers: true, ...fields });
    expect(await one(state)).toMatchObject({ status: 'changed' });
    expect(await one(state)).toMatchObject({ status: 'unchanged' });
    await one(unmounted({ target }));
  };
  await converge({ source });
  await soon(() => loopsOf(source)).toEqual([]);
  const device = loopDevice(source);
  await converge({ source: `LABEL=${label}`, fstype: 'ext4' });
  expect(calls()).toEqual([expect.stringMatching(/^\/dev\/loop\d+ /), `${device} ${target} -o rw`]);
});
