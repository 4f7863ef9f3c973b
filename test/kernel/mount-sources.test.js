// Sources that are out of the ordinary, and the words for those that can't be mounted.
import { readdirSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { release } from 'node:os';
import { mounted, unmounted } from 'hoststate';
import { mount } from 'hoststate/mount';
import { describe, expect, test } from 'vitest';
import { needsRealRoot, sh } from '../beds/kernel.js';
import { background, mountsAt, site } from '../beds/mounts.js';

const outcome = ({ status, error }) => error?.message ?? status;

describe('a bind of a namespace', () => {
  const another = async () =>
    `/proc/${(await background('unshare', ['-n', 'sh', '-c', 'echo; read _'])).pid}/ns/net`;

  test.for(['bind', 'bind,ro'])('with %s pins it, as mount(8) does', async (options) => {
    const { root, one } = site();
    const [source, ours, theirs] = [await another(), `${root}/ours`, `${root}/theirs`];
    sh(': >"$2"; mount -n -o "$3" "$1" "$2"', source, theirs, options);
    const state = (target) => mounted({ source, target, options, createTarget: true });
    const runs = [
      await one(state(ours), { dryRun: true }),
      await one(state(ours)),
      await one(state(ours)),
      await one(state(theirs)),
    ];
    expect(runs.map(outcome)).toEqual(['would-change', 'changed', 'unchanged', 'unchanged']);
    const shown = (target) => sh('findmnt -no SOURCE,OPTIONS "$1"', target);
    expect([shown(ours), statSync(ours).ino]).toEqual([shown(theirs), statSync(source).ino]);
    expect(outcome(await one(unmounted({ target: ours })))).toBe('changed');
  });

  test('is told from that of another, also through a link and beside a declared /proc', async () => {
    const { root, run, one } = site();
    const target = `${root}/pin`;
    symlinkSync(await another(), `${root}/link`);
    const state = (source, more) => mounted({ source, target, options: 'bind', ...more });
    const proc = mounted({ target: '/proc', fstype: 'proc' });
    const { results } = await run([proc, state('/proc/self/ns/net', { createTarget: true })]);
    expect(results.map(outcome)).toEqual(['unchanged', 'changed']);
    expect((await one(state(`${root}/link`))).error.code).toBe('ERR_MOUNT_CONFLICT');
    expect(outcome(await one(state(`${root}/link`, { replace: true })))).toBe('changed');
    expect(statSync(target).ino).toBe(statSync(`${root}/link`).ino);
  });
});

test('an overlay has more layers than fit in a page', async (context) => {
  const [major, minor] = release().split('.').map(Number);
  if (major * 100 + minor < 608) context.skip('lowerdir+ came with Linux 6.8');
  const { dir, one, readFstab } = site();
  const target = dir('t');
  const layers = Array.from({ length: 60 }, (_, index) => {
    writeFileSync(`${dir(`${index}`.padStart(64, '0'))}/${index}`, '');
    return `lowerdir+=${dir(`${index}`.padStart(64, '0'))}`;
  });
  const upper = [`upperdir=${dir('u')}`, `workdir=${dir('w')}`];
  const overlay = (words, more) =>
    mounted({ target, fstype: 'overlay', options: [...words, ...upper], ...more });
  const flags = ['nosuid', 'noatime'];
  const state = overlay([...layers, ...flags]);
  const runs = [await one(state, { dryRun: true }), await one(state), await one(state)];
  expect(runs.map(outcome)).toEqual(['would-change', 'changed', 'unchanged']);
  expect([readdirSync(target).length, (await mountsAt(target))[0].options]).toEqual([
    60,
    ['rw', ...flags],
  ]);
  expect(outcome(await one(overlay([...layers, 'ro'])))).toBe('changed');
  expect(outcome(await one(overlay(layers.slice(1), { replace: true })))).toBe('changed');
  expect(readdirSync(target)).toHaveLength(59);

  const long = `lowerdir+=${dir(`${'a'.repeat(200)}/${'b'.repeat(200)}`)}`;
  expect(outcome(await one(overlay([...layers, long], { replace: true })))).toMatch(/255 bytes/);
  expect(readdirSync(target)).toHaveLength(59);

  if (/util-linux 2\.(\d+)/.exec(sh('mount --version'))[1] >= 39) return;
  const persisted = await one(overlay(layers.slice(1), { persist: true }));
  expect([outcome(persisted), readFstab()]).toEqual([expect.stringContaining('2.39'), '']);
});

describe('the error names', () => {
  async function errors(fields, ways = [{ dryRun: true }, {}]) {
    const { dir, one } = site();
    const request = { target: dir('t'), ...fields };
    const found = [await mount(request).catch(({ message }) => message)];
    for (const way of ways) found.push(outcome(await one(mounted(request), way)));
    return found;
  }
  const all = (found, pattern) =>
    expect(found).toEqual(found.map(() => expect.stringMatching(pattern)));

  test('the spelling of a type', async (context) => {
    const source = site().image(context, 'ext4');
    all(await errors({ source, fstype: 'EXT4' }), /lower case, as ext4/);
  });

  test.for([undefined, 'ext4', 'crypto_LUKS'])(
    'LUKS, with the type %s',
    async (fstype, context) => {
      needsRealRoot(context);
      const source = `${site().root}/locked`;
      writeFileSync(source, Buffer.concat([Buffer.from('LUKS\xba\xbe\0\x01', 'latin1')], 2 ** 22));
      all(await errors({ source, fstype }), /crypto_LUKS.*unlock it first/);
    },
  );

  test('a subvolume that is not there', async (context) => {
    const source = site().image(context, 'btrfs');
    all(await errors({ source, options: 'subvol=@gone' }, [{}]), /has no subvolume @gone/);
  });
});
