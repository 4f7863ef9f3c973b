// Overlays whose layers are no longer where their names lead. The files that they show are the judge.
import { existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { absent, directory, file, mounted, symlink } from 'hoststate';
import { describe, expect, onTestFinished, test } from 'vitest';
import { soon } from '../beds/agent.js';
import { bind, DRY, ORDERS, read, siteWith, statusesById, tmpfs } from '../beds/lists.js';
import { background } from '../beds/mounts.js';

const TREE = 'mkdir r1 r2 up work m; echo one >r1/f; echo two >r2/f; ln -s r1 current';
const optionsOf = (root, lower, top = '') =>
  `lowerdir=${root}/${lower},upperdir=${root}/${top}up,workdir=${root}/${top}work`;
const overlay = (root, options, fields) =>
  mounted({ id: 'overlay', target: `${root}/m`, fstype: 'overlay', options, ...fields });
const byHand = (options) => `mount -t overlay overlay -o ${options} m`;
const removal = (path) => absent({ id: 'old', path, recursive: true });

describe.for(ORDERS)('%s', ([, ordered]) => {
  test.for(['a state', 'mount(8)'])('a switched link replaces an overlay of %s', async (maker) => {
    const { root, run, shell } = siteWith(TREE);
    const options = optionsOf(root, 'current');
    if (maker === 'a state') await run([overlay(root, options)]);
    else shell(byHand(options));
    const statesWith = (fields) =>
      ordered([
        symlink({ path: `${root}/current`, target: 'r2' }),
        overlay(root, options, fields),
        removal(`${root}/r1`),
      ]);
    const refused = { overlay: 'ERR_MOUNT_CONFLICT', old: 'ERR_MOUNT_CONFLICT' };
    expect(statusesById(await run(statesWith()))).toMatchObject(refused);
    expect(read(`${root}/m/f`)).toBe('one\n');
    const states = statesWith({ replace: true });
    expect([(await run(states)).ok, (await run(states)).changed]).toEqual([true, false]);
    expect([read(`${root}/m/f`), existsSync(`${root}/r1`)]).toEqual(['two\n', false]);
  });

  test.for(['a', 'z'])('a bind at %s of what the overlay hides is its layer', async (name) => {
    const { root, run, shell } = siteWith(`${TREE}; mkdir ${name}; echo under >m/f`);
    const fields = { persist: true, replace: true };
    const states = ordered([
      bind(`${root}/m`, `${root}/${name}`, fields),
      overlay(root, optionsOf(root, name), { source: 'overlay', ...fields }),
    ]);
    expect((await run(states)).ok).toBe(true);
    expect(await run(states)).toMatchObject({ ok: true, changed: false });
    shell(`echo over >m/f; umount m ${name}; mount -a --fstab fstab`);
    expect([read(`${root}/m/f`), read(`${root}/${name}/f`)]).toEqual(['over\n', 'under\n']);
  });

  test('a bind holds while a mount that requires it hides its source', async () => {
    const { root, run } = siteWith(`${TREE}; mkdir r1/sub; echo sub >r1/sub/f`);
    const aside = bind(`${root}/r1/sub`, `${root}/m`, { replace: true });
    const states = ordered([aside, tmpfs(`${root}/r1`, { requires: [aside] })]);
    expect((await run(states)).ok).toBe(true);
    expect(await run(states)).toMatchObject({ ok: true, changed: false });
    expect([read(`${root}/m/f`), existsSync(`${root}/r1/f`)]).toEqual(['sub\n', false]);
  });

  test('an overlay of mount(8) follows the bind that is its lower layer', async () => {
    const { root, run, shell } = siteWith(`${TREE}; mkdir low; mount --bind r1 low`);
    shell(byHand(optionsOf(root, 'low')));
    const states = ordered([
      bind(`${root}/r2`, `${root}/low`, { replace: true }),
      overlay(root, optionsOf(root, 'low'), { replace: true }),
      removal(`${root}/r1`),
    ]);
    expect([(await run(states)).ok, read(`${root}/m/f`)]).toEqual([true, 'two\n']);
  });

  test.for(['r2', 'current'])('one run switches to %s and removes the old layer', async (lower) => {
    const { root, run, shell } = siteWith(TREE);
    shell(byHand(optionsOf(root, lower === 'r2' ? 'r1' : lower)));
    const states = ordered([
      symlink({ path: `${root}/current`, target: 'r2' }),
      overlay(root, optionsOf(root, lower), { replace: true }),
      removal(`${root}/r1`),
    ]);
    expect([(await run(states, DRY)).ok, (await run(states)).ok]).toEqual([true, true]);
    expect(read(`${root}/m/f`)).toBe('two\n');
  });
});

test('an overlay that was mounted before its volume is moved onto that', async () => {
  const { root, run, shell } = siteWith(`${TREE}; mkdir -p v/up v/work`);
  const options = optionsOf(root, 'r1', 'v/');
  // The times of the two upper layers must not be of one clock tick.
  shell(`touch -d yesterday v/up; ${byHand(options)}`);
  const layers = ['up', 'work'].map((name) => directory({ path: `${root}/v/${name}` }));
  const states = [tmpfs(`${root}/v`), ...layers, overlay(root, options, { replace: true })];
  expect((await run(states)).ok).toBe(true);
  shell('echo new >m/g');
  expect(read(`${root}/v/up/g`)).toBe('new\n');
});

test('an overlay that alone keeps its tmpfs alive is not replaced', async () => {
  const { root, run, shell } = siteWith(`${TREE}; mkdir v`);
  const layers = ['up', 'work'].map((name) => directory({ path: `${root}/v/${name}` }));
  const states = [
    tmpfs(`${root}/v`),
    ...layers,
    overlay(root, optionsOf(root, 'r1', 'v/'), { replace: true }),
  ];
  await run(states);
  shell('echo only >m/g; umount v');
  expect(statusesById(await run(states)).overlay).toBe('ERR_MOUNT_CONFLICT');
  expect(read(`${root}/m/g`)).toBe('only\n');
});

test('a copy that only shows through from its source is not taken as made', async () => {
  const { root, run } = siteWith(TREE);
  const states = [
    overlay(root, optionsOf(root, 'r1')),
    file({ path: `${root}/m/f`, source: `${root}/r1/f` }),
    absent({ path: `${root}/r1/f` }),
  ];
  await expect(run(states)).rejects.toThrow(/are one file/);
  await run(states.slice(0, 1));
  await expect(run(states.slice(1))).rejects.toThrow(/are one file/);
});

test('an overlay on its own lower layer holds', async () => {
  const { root, run } = siteWith(TREE);
  const states = [overlay(root, optionsOf(root, 'm'))];
  expect([(await run(states)).ok, (await run(states)).changed]).toEqual([true, false]);
});

test('a keeper follows a link that another program switches', async () => {
  const { root, kept, shell } = siteWith(TREE);
  await kept([overlay(root, optionsOf(root, 'current'), { replace: true })]);
  shell('ln -s r2 next; mv -T next current');
  await soon(() => existsSync(`${root}/m/f`) && read(`${root}/m/f`)).toBe('two\n');
});

test.for([
  ['behind a link', (root) => byHand(optionsOf(root, 'current'))],
  ['by a relative name', () => byHand('lowerdir=r1,upperdir=up,workdir=work')],
])('a layer %s is not removed', async ([, script]) => {
  const { root, run, shell } = siteWith(TREE);
  shell(script(root));
  for (const options of [DRY, {}])
    expect(statusesById(await run([removal(`${root}/r1`)], options)).old).toBe(
      'ERR_MOUNT_CONFLICT',
    );
  expect([(await run([removal(`${root}/r2`)])).ok, read(`${root}/m/f`)]).toEqual([true, 'one\n']);
});

test('lines that systemd would have wait for each other are refused', async () => {
  const { root, run } = siteWith(`${TREE}; mkdir low`);
  const aside = bind(`${root}/m`, `${root}/low`, { persist: true, fstab: '/etc/fstab' });
  const fields = { source: 'overlay', persist: true, fstab: '/etc/fstab' };
  const before = read('/etc/fstab');
  mkdirSync('/run/systemd/system', { recursive: true });
  onTestFinished(() => {
    rmSync('/run/systemd', { recursive: true });
    writeFileSync('/etc/fstab', before);
  });
  const report = await run([aside, overlay(root, optionsOf(root, 'low'), fields)]);
  expect(statusesById(report).overlay).toBe('ERR_BAD_FSTAB');
  expect(read('/etc/fstab')).not.toContain('overlay');
});

test('a layer that was renamed is not removed', async () => {
  const { root, run, shell } = siteWith(TREE);
  await run([overlay(root, optionsOf(root, 'r1'))]);
  shell('mv r1 old');
  expect(statusesById(await run([removal(`${root}/old`)])).old).toBe('ERR_MOUNT_CONFLICT');
  expect(read(`${root}/m/f`)).toBe('one\n');
});

test.for(['@/r1', '@/current', 'r1'])(
  "a layer of another namespace's overlay is not removed: %s",
  async (lower) => {
    const { root, run } = siteWith(TREE);
    const options = `lowerdir=${lower},upperdir=@/up,workdir=@/work`.replaceAll('@', root);
    const script = `${byHand(options)} && echo only >m/g && echo ready && read line`;
    const child = await background('unshare', ['-m', 'sh', '-c', script], { cwd: root });
    const [{ error }] = (await run([removal(`${root}/r1`)])).results;
    expect(error).toMatchObject({ code: 'EBUSY', holders: [{ pid: child.pid }] });
    expect([(await run([removal(`${root}/r2`)])).ok, read(`${root}/up/g`)]).toEqual([
      true,
      'only\n',
    ]);
  },
);
