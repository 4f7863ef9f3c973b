// canMount and the preflight. What depends on the kernel's modules is tested in the guest.
import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync, writeFileSync } from 'node:fs';
import { apply, mounted } from 'hoststate';
import { canMount } from 'hoststate/mount';
import { expect, test } from 'vitest';
import { cliPath, hoststate, needs, needsPrograms, scratch } from '../beds/kernel.js';

const NO_CAPABILITIES = ['setpriv', '--bounding-set=-all', '--inh-caps=-all'];

function missingUnder(wrapper, fstype) {
  const [command, ...args] = [...wrapper, process.execPath, cliPath, 'can-mount', fstype, '--json'];
  return JSON.parse(spawnSync(command, args, { encoding: 'utf8' }).stdout).missing;
}

test('what is there can be mounted', async () => {
  for (const [fstype, options] of [
    ['tmpfs'],
    ['none', 'bind'],
    ['nonesuch', ['bind']],
    ['nonesuch,tmpfs'],
  ]) {
    expect(await canMount(fstype, { options })).toEqual({ ok: true, missing: [] });
  }
  expect(hoststate(['can-mount', 'tmpfs'])).toMatchObject({
    status: 0,
    stdout: 'tmpfs can be mounted\n',
  });
});

test('a missing driver, helper or daemon is named', async (context) => {
  needs(context, !existsSync('/sbin/mount.glusterfs'), 'a host without the GlusterFS client');
  const named = async (fstype) =>
    (await canMount(fstype)).missing.map(({ kind, name }) => `${kind} ${name}`);
  expect(await named('nonesuch')).toContain('filesystem nonesuch');
  expect(await named('fuse.nonesuch')).toContain('helper nonesuch');
  expect(await named('fuse.glusterfs')).toContain('helper mount.glusterfs');
  const { status, stdout } = hoststate(['can-mount', 'glusterfs']);
  expect(stdout).toMatch(/mount.glusterfs is not installed: install the package glusterfs-client/);
  expect(status).toBe(1);
});

test('all that is missing is listed, privilege too', (context) => {
  needsPrograms(context, 'setpriv');
  expect(missingUnder(NO_CAPABILITIES, 'fuse.nonesuch')).toEqual(
    expect.arrayContaining([
      expect.objectContaining({ kind: 'helper', name: 'nonesuch' }),
      {
        kind: 'capability',
        name: 'CAP_SYS_ADMIN',
        hint: expect.stringContaining('run it as root'),
      },
    ]),
  );
});

test('a user namespace mounts only some types, and only with its own mounts', (context) => {
  needs(context, spawnSync('unshare', ['-Urm', 'true']).status === 0, 'user namespaces');
  const hints = (flags, fstype) =>
    missingUnder(['unshare', flags], fstype)
      .filter(({ kind }) => kind === 'capability')
      .map(({ hint }) => hint);
  expect(hints('-Urm', 'tmpfs')).toEqual([]);
  expect(hints('-Urm', 'ext4')).toEqual([expect.stringContaining('outside any user namespace')]);
  expect(hints('-Ur', 'tmpfs')).toEqual([expect.stringContaining('does not own its mounts')]);
});

test.for([[''], ['../sh'], [7], ['nfs', { option: 'x' }], ['nfs', { options: 'vers=9' }]])(
  'refuses %j',
  async (args) => {
    await expect(canMount(...args)).rejects.toMatchObject({ code: 'ERR_INVALID_ARGUMENT' });
  },
);

test.for([true, false])(
  'mounted fails before it creates anything (dry run: %s)',
  async (dryRun) => {
    const base = scratch();
    const fields = {
      target: `${base}/a/b`,
      source: 'x',
      fstype: 'nonesuch',
      createTarget: true,
      persist: true,
    };
    const { results } = await apply([mounted(fields)], { dryRun, fstab: `${base}/fstab` });
    expect(results[0].error).toMatchObject({ code: 'ERR_CANNOT_MOUNT', retryable: false });
    expect(results[0].error.missing[0]).toMatchObject({ kind: 'filesystem', name: 'nonesuch' });
    expect(readdirSync(base)).toEqual([]);
  },
);

test('without the preflight it is not called, and the kernel answers', (context) => {
  needsPrograms(context, 'strace');
  const base = scratch();
  const state = { 'mount.mounted': [{ device: 'x' }, { fstype: 'nonesuch' }, { mkmnt: true }] };
  writeFileSync(`${base}/states.json`, JSON.stringify({ [`${base}/point`]: state }));
  const run = (...flags) => {
    const traced = ['-f', '-qq', '-e', 'trace=%file', process.execPath, cliPath];
    const { stdout, stderr } = spawnSync(
      'strace',
      [...traced, 'apply', `${base}/states.json`, '--json', ...flags],
      { encoding: 'utf8' },
    );
    return [JSON.parse(stdout).results[0].error.code, stderr.includes('modules_disabled')];
  };
  expect(run()).toEqual(['ERR_CANNOT_MOUNT', true]);
  expect(run('--no-preflight')).toEqual(['ENODEV', false]);
});
