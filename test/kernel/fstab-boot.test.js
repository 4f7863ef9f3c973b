// What we persist boots. The judges are findmnt --verify, mount -a, and systemd's fstab generator.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdtempSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { mounted, unmounted } from 'hoststate';
import { parseFstab } from 'hoststate/mount';
import { loadStates } from 'hoststate/sls';
import { describe, expect, test } from 'vitest';
import { soon } from '../beds/agent.js';
import { needs, needsPrograms, sh } from '../beds/kernel.js';
import { loopDevice, loopsOf, site } from '../beds/mounts.js';
import { randomFrom, runs, seed } from '../beds/seeds.js';

const GENERATOR = '/lib/systemd/system-generators/systemd-fstab-generator';

/** A site, with Salt states. In their text, `@` is the site's root. */
function bench(context) {
  needs(context, existsSync(GENERATOR), "systemd's fstab generator");
  needsPrograms(context, 'findmnt', 'unshare');
  const place = site();
  const { root, fstab } = place;
  const states = (text) => {
    writeFileSync(`${root}/a.sls`, text.replaceAll('@/', `${root}/`));
    return loadStates(`${root}/a.sls`);
  };
  return {
    ...place,
    states,
    sls: async (text, options) => (await place.run(await states(text), options)).results,
    write: (text) => writeFileSync(fstab, text.replaceAll('@/', `${root}/`)),
    read: () => place.readFstab().replaceAll(`${root}/`, '@/'),
  };
}

function errorsOfVerify(fstab) {
  const { stdout, stderr } = spawnSync('findmnt', ['--verify', '--tab-file', fstab], {
    encoding: 'utf8',
  });
  return `${stdout}${stderr}`.match(/\[E\].*|.*parse error at.*/g) ?? [];
}

/** By mount point, the settings of each unit, and the target that pulls it in. */
function unitsOf({ root, fstab }) {
  const out = mkdtempSync(`${root}/units`);
  const env = {
    SYSTEMD_FSTAB: fstab,
    SYSTEMD_IN_INITRD: '0',
    SYSTEMD_PROC_CMDLINE: '',
    SYSTEMD_LOG_TARGET: 'console',
  };
  expect(spawnSync(GENERATOR, [out, out, out], { env }).status).toBe(0);
  const names = readdirSync(out);
  const units = names
    .filter((name) => name.endsWith('.mount'))
    .map((name) => {
      const lines = readFileSync(`${out}/${name}`, 'utf8').matchAll(/^(\w+)=(.*)$/gm);
      const unit = Object.fromEntries(
        [...lines].map(([, key, value]) => [key, value.replaceAll('%%', '%')]),
      );
      const pulledBy = names.find((one) => existsSync(`${out}/${one}/${name}`))?.split('.')[0];
      return [unit.Where, { ...unit, pulledBy }];
    });
  return Object.fromEntries(units);
}

const LIST = 'findmnt --raw --noheadings --output TARGET,FSTYPE,FSROOT,VFS-OPTIONS,FS-OPTIONS,UUID';
const below = (root, text) =>
  text
    .split('\n')
    .filter((line) => line.startsWith(`${root}/`))
    .sort();

/** Takes down what is mounted below the root, has mount(8) go through fstab, and expects the same again. */
function expectBoots(place) {
  const { root, fstab } = place;
  expect(errorsOfVerify(fstab), place.readFstab()).toEqual([]);
  const live = below(root, sh(LIST));
  const targets = JSON.parse(sh('findmnt --json --list --output TARGET'))
    .filesystems.map(({ target }) => target)
    .filter((target) => target.startsWith(`${root}/`));
  for (const target of targets.sort().reverse()) sh('umount -n "$1"', target);
  // In a namespace of its own, which takes the mounts with it.
  const booted = sh(
    'unshare --mount sh -ec "mount -n --all --fstab \\"\\$0\\"; $2" "$1"',
    fstab,
    LIST,
  );
  expect(below(root, booted), place.readFstab()).toEqual(live);
}

const lineOnly = (fields, name = 't') =>
  `@/${name}:\n  mount.mounted: [mount: False, mkmnt: True, ${fields}]\n`;
const persisted = (target, fields) =>
  mounted({ target, persist: true, createTarget: true, ...fields });
const tagOf = (device) => sh('blkid -p -o value -s UUID "$1"', device).trim();

describe('the type', () => {
  test.for([
    ['127.0.0.1:/media', 'nfs'],
    ['//127.0.0.1/media', 'cifs'],
  ])(
    'of %s is written as %s, so that systemd waits for the network',
    async ([source, type], context) => {
      const place = bench(context);
      const target = place.dir('t');
      const forecast = await place.one(persisted(target, { source, options: 'sec=none' }), {
        dryRun: true,
        preflight: false,
      });
      expect(forecast.error ?? forecast.changes.at(-1).to).toBe(
        `${source} ${target} ${type} sec=none 0 0`,
      );
      await place.sls(lineOnly(`device: '${source}', fstype: auto`));
      expect(unitsOf(place)[target]).toMatchObject({ Type: type, pulledBy: 'remote-fs' });
    },
  );

  test('of a line is never replaced by auto', async (context) => {
    const place = bench(context);
    place.write('nas:/media @/t nfs4 ro 0 0\nnas:/old @/u nfs ro 0 0\n/dev/gone @/v xfs ro 0 0\n');
    await place.sls(
      lineOnly("device: 'nas:/media', fstype: auto, opts: noatime") +
        lineOnly("device: 'nas:/new', fstype: auto", 'u') +
        lineOnly('device: /dev/gone, fstype: auto', 'v'),
    );
    expect(place.read()).toBe(
      'nas:/media @/t nfs4 noatime 0 0\nnas:/new @/u nfs defaults 0 0\n/dev/gone @/v xfs defaults 0 0\n',
    );
  });

  test('of a live mount is written where none is declared', async (context) => {
    const place = bench(context);
    sh('mount -n -t tmpfs cache "$1"', place.dir('t'));
    await place.one(persisted(place.dir('t'), { source: 'cache' }));
    expectBoots(place);
  });
});

test("a UUID in the wrong case is written in the device's own", async (context) => {
  const place = bench(context);
  const uuid = tagOf(loopDevice(place.image(context, 'ext4')));
  const state = persisted(place.dir('t'), { source: `UUID=${uuid.toUpperCase()}`, fstype: 'ext4' });
  expect((await place.one(state)).status).toBe('changed');
  expect(place.read()).toBe(`UUID=${uuid} @/t ext4 defaults 0 0\n`);
  expect((await place.one(state)).status).toBe('unchanged');
  expectBoots(place);

  // The line that earlier releases wrote is mended, and found by either spelling.
  place.write(`UUID=${uuid.toUpperCase()} @/t ext4 nofail 0 2\n`);
  await place.one(state);
  expect(place.read()).toBe(`UUID=${uuid} @/t ext4 nofail 0 2\n`);
  await place.one(
    unmounted({ target: place.dir('t'), source: `UUID=${uuid.toUpperCase()}`, persist: true }),
  );
  expect(place.read()).toBe('');
});

test('the UUID of a disk that is not attached is written as blkid spells that form', async (context) => {
  const place = bench(context);
  const results = await place.sls(
    lineOnly('device: UUID=ab12-cd34, fstype: vfat') +
      lineOnly('device: PARTUUID=AB12CD34-01, fstype: xfs, opts: nofail', 'u'),
  );
  expect(place.read()).toBe(
    'UUID=AB12-CD34 @/t vfat defaults 0 0\nPARTUUID=ab12cd34-01 @/u xfs nofail 0 0\n',
  );
  expect(results.map(({ warnings }) => warnings)).toEqual([
    [expect.stringMatching(/does not exist.*nofail/)],
    [],
  ]);
});

test.for([
  ["device: t, fstype: tmpfs, opts: 'noatime,size=1m 0 0'", /two numbers after the value of size/],
  ["device: t, fstype: tmpfs, opts: 'x-systemd.device-timeout=9 0 2'", /two numbers/],
  ["device: t, fstype: tmpfs, opts: 'size=1m noexec'", /white space in the value of size/],
  ["device: t, fstype: tmpfs, opts: 'size=1x'", /tmpfs refused the option "size=1x"/],
  ["device: t, fstype: tmpfs, opts: 'noatim'", /tmpfs refused the option "noatim"/],
  [String.raw`device: t, fstype: tmpfs, opts: 'x-a=b\,c'`, /would split/],
  ["device: t, fstype: 'tmpfs defaults'", /white space/],
  ['device: LABEL=t, fstype: tmpfs', /names a device by a tag/],
  ['device: t, fstype: auto', /can't tell the type of t/],
  ['device: /srv, fstype: none', /needs the option bind/],
  ['device: srv, fstype: none, opts: bind', /absolute path/],
  ['device: uuid=1, fstype: ext4', /absolute path, or a tag/],
  ['device: /dev/shm/a, fstype: none, opts: bind, pass_num: 2', /fsck/],
  ["device: o, fstype: overlay, opts: 'lowerdir=a:/b'", /relative path in lowerdir/],
])('a line with %s is refused', async ([fields, cause], context) => {
  const place = bench(context);
  const error = await place.sls(lineOnly(fields)).then(
    ([result]) => result.error,
    (thrown) => thrown,
  );
  expect(error?.message).toMatch(cause);
  expect([place.read(), existsSync(`${place.root}/t`)]).toEqual(['', false]);
});

test('a line for a disk that holds another filesystem is refused, and one with no source', async (context) => {
  const place = bench(context);
  const [{ error }] = await place.sls(
    lineOnly(`device: ${place.image(context, 'ext4')}, fstype: xfs`),
  );
  expect(error).toMatchObject({
    code: 'ERR_BAD_FSTAB',
    message: expect.stringContaining('holds ext4, not xfs'),
  });
  expect(() => persisted('/t', { fstype: 'ext4' })).toThrow('source is required');
});

describe('systemd is told what to wait for', () => {
  test.for([
    ['a bind from a share', 'device: @/nas/a, fstype: none, opts: bind', 't'],
    ['a mount below a share', 'device: t, fstype: tmpfs', 'nas/t'],
    ['an image on a share', 'device: @/nas/a.img, fstype: ext4', 't'],
    ['a daemon with a server', "device: 'remote:bucket', fstype: fuse.rclone", 't'],
  ])('%s comes after the network', async ([, fields, name], context) => {
    const place = bench(context);
    place.write('nas:/media @/nas nfs defaults 0 0\n');
    const text = lineOnly(fields.replace(/@\S+(?=,)/, "'$&'"), name);
    await place.sls(text);
    expect(unitsOf(place)[`${place.root}/${name}`].pulledBy).toBe('remote-fs');
    expect((await place.sls(text))[0]).toMatchObject({ status: 'unchanged', warnings: [] });
  });

  test('the mounts of the layers of an overlay, and of a source behind a symlink', async (context) => {
    const place = bench(context);
    const { root, dir } = place;
    await place.one(persisted(dir('base'), { fstype: 'tmpfs' }));
    sh('ln -s "$1" "$2"', dir('base/a'), `${root}/link`);
    await place.run([
      persisted(dir('t'), { fstype: 'overlay', options: `lowerdir=${dir('base/a')}:${dir('b')}` }),
      persisted(dir('u'), { source: `${root}/link`, options: 'bind' }),
    ]);
    const units = unitsOf(place);
    expect(['t', 'u'].map((name) => units[dir(name)].RequiresMountsFor)).toEqual([
      dir('base'),
      dir('base'),
    ]);
  });
});

test('lines are put in an order that mount -a can follow, and keep their bytes', async (context) => {
  const place = bench(context);
  const rest = ['c  @/t/c  tmpfs  defaults  0 0  # mine', 'x @/x tmpfs', 'p @/p tmpfs'];
  place.write(rest.join('\n'));
  await place.sls(lineOnly("device: '@/p/a', fstype: none, opts: bind"));
  expect(place.read()).toBe([rest[1], rest[2], '@/p/a @/t none bind 0 0', rest[0], ''].join('\n'));
});

test('lines as earlier releases wrote them are left alone', async (context) => {
  const place = bench(context);
  const { root, dir } = place;
  const [one, two] = ['one', 'two'].map((name) => place.image(context, 'ext4', name));
  sh('ln -s "$1" "$2"', dir('real'), `${root}/link`);
  const stored = `${one} @/a auto defaults 0 2
${two} @/b xfs,ext4 loop 0 0
tmpfs @/link tmpfs size=1m 1 2
@/a/lost+found @/c none bind,ro 0 0
overlay @/d overlay lowerdir=@/a:@/b 0 0
`;
  place.write(stored);
  const report = await place.run([
    persisted(dir('a'), { source: one, pass: 2 }),
    persisted(dir('b'), { source: two, fstype: 'xfs,ext4', options: 'loop' }),
    persisted(`${root}/link`, { fstype: 'tmpfs', options: 'size=1m', dump: 1, pass: 2 }),
    persisted(dir('c'), { source: `${root}/a/lost+found`, options: 'bind,ro' }),
    persisted(dir('d'), { fstype: 'overlay', options: `lowerdir=${root}/a:${root}/b` }),
  ]);
  expect(report.results.map(({ status }) => status)).toEqual(Array(5).fill('changed'));
  expect(place.readFstab()).toBe(stored.replaceAll('@/', `${root}/`));
  expect(report.results[4].warnings).toEqual([
    expect.stringContaining('add x-systemd.requires-mounts-for='),
  ]);
});

test('whatever is declared and mounts is mounted the same from fstab, and gives the right unit', async (context) => {
  const images = bench(context);
  const [image, labelled] = [
    images.image(context, 'ext4'),
    images.image(context, 'ext4', 'disk', '-L', `a b${process.pid}`),
  ];
  const device = loopDevice(labelled);
  const uuid = tagOf(device);
  // These outlive the boot, so that binds and layers have something to show.
  for (const path of [image, device])
    sh('mount -n "$1" "$2"; mkdir "$2/a" "$2/b"; umount -n "$2"', path, images.dir('m'));

  for (let round = 0; round < runs(12); round++) {
    // The last round's device may be read-only, and stays while another test file has it open.
    await soon(() => loopsOf(image)).toEqual([]);
    const random = randomFrom(seed + round * 7919);
    const pick = (...choices) => choices[random(choices.length)];
    const some = (...words) => words.filter(() => random(4) === 0);
    const place = bench(context);
    const { root, dir } = place;
    const flags = () =>
      some(
        pick('ro', 'rw'),
        'nosuid',
        'nodev',
        'noexec',
        pick('noatime', 'strictatime'),
        'defaults',
        'nofail',
        pick('nobootwait', 'bootwait'),
        'x-note="a,b"',
        'comment=a b',
        'x-share=100%',
      );
    const name = (n) =>
      `${pick('m', 'a b', 'tab\t', 'q"\'', 'p%n', 'b\\', '#', 'é', 'a-b', 'a,b=')}${n}`;
    const targetFor = (n) => {
      const path = dir(name(n));
      if (random(4) > 0) return path;
      sh('ln -s "$1" "$2"', path, `${root}/link${n}`);
      return `${root}/link${n}`;
    };
    const disk = dir('disk');
    const [source, volumeWords] = pick(
      [image, []],
      [image, ['loop']],
      [device, []],
      [`UUID=${uuid.toUpperCase()}`, []],
      [`UUID="${uuid}"`, []],
      [`LABEL=a b${process.pid}`, []],
    );
    const declarations = [
      {
        target: disk,
        source,
        fstype: pick(undefined, 'ext4', 'xfs,ext4'),
        options: [...volumeWords, ...flags(), ...some('commit=7')],
        pass: pick(undefined, 2),
      },
      {
        target: targetFor(1),
        ...pick(
          { fstype: 'tmpfs' },
          { source: 'tmpfs' },
          { source: name(1).replace(/^#|=/, ''), fstype: 'tmpfs' },
          { source: 'm', fstype: 'tmpfs,ramfs' },
        ),
        options: [...flags(), ...some('size=1m', 'mode=750', 'uid=root')],
        pass: pick(undefined, 2),
      },
      {
        target: targetFor(2),
        source: pick(`${disk}/a`, dir(name(5))),
        fstype: pick(undefined, 'none', 'ext4'),
        options: pick('bind', 'rbind', 'rbind,ro=recursive,noexec=recursive,nosuid,nodev'),
      },
      { target: `${disk}/b`, fstype: 'tmpfs' },
      { target: targetFor(4), fstype: 'overlay', options: [`lowerdir=${disk}/a:${dir('layer')}`] },
    ];
    // Their lines may be there already, for other sources and in any order.
    const stale = declarations
      .filter(() => random(2) === 0)
      .map(({ target }) => [random(99), target])
      .sort();
    const escaped = (path) =>
      path.replace(/[\s\\]/g, (c) => `\\${c.charCodeAt(0).toString(8).padStart(3, '0')}`);
    writeFileSync(
      place.fstab,
      stale.map(([, target]) => `old ${escaped(target)} ramfs defaults 0 0\n`).join(''),
    );

    const states = declarations.map(({ target, ...fields }) => persisted(target, fields));
    const statuses = async () =>
      (await place.run(states)).results.map(({ status, comment }) => comment || status);
    const story = `round ${round}: ${JSON.stringify(declarations)}`;
    expect(await statuses(), story).toEqual(Array(5).fill('changed'));
    expect(await statuses(), story).toEqual(Array(5).fill('unchanged'));
    const units = unitsOf(place);
    const { entries } = parseFstab(place.readFstab());
    expect(entries, story).toHaveLength(5);
    for (const { target, fstype, options } of entries) {
      expect(units[target], story).toMatchObject({ Type: fstype, pulledBy: 'local-fs' });
      expect(units[target].Options ?? 'defaults', story).toBe(options.join());
    }
    expectBoots(place);
  }
});

describe('of several who make the same edit at once, one reports it', () => {
  test.for([
    [
      'a new line and its mount point',
      '',
      lineOnly('device: t, fstype: tmpfs'),
      ['exists', 'fstab'],
    ],
    [
      'a changed line',
      'a @/t ramfs\n',
      "t: {mount.fstab_present: [fs_file: '@/t', fs_vfstype: tmpfs]}",
      ['fstab'],
    ],
    ['a removed line', 't @/t tmpfs\n', "t: {mount.fstab_absent: [fs_file: '@/t']}", ['fstab']],
  ])('%s', async ([, before, text, fields], context) => {
    const place = bench(context);
    place.write(before);
    const states = await place.states(text);
    const reports = await Promise.all([1, 2, 3, 4].map(() => place.run(states)));
    const results = reports.map(({ results: [result] }) => result);
    expect(results.flatMap(({ changes }) => changes.map(({ field }) => field)).sort()).toEqual(
      fields,
    );
    expect(
      results.filter(
        ({ changes, status }) => status !== (changes.length ? 'changed' : 'unchanged'),
      ),
    ).toEqual([]);
  });
});

test('the mount point that is made for the bind of a file is a file', async (context) => {
  const place = bench(context);
  await place.sls(lineOnly("device: '@/a.sls', fstype: none, opts: bind"));
  expect(
    sh(
      'unshare --mount sh -c \'mount -n --all --fstab "$0"; cat "$1"\' "$1" "$2/t"',
      place.fstab,
      place.root,
    ),
  ).toContain('mount.mounted');
});

describe('mount.mounted with no opts', () => {
  const TEXT = '@/t:\n  mount.mounted:\n    - device: t\n    - fstype: tmpfs\n';
  const optionsAt = (target) => sh('findmnt -no OPTIONS "$1"', target);

  test('leaves the options of the live mount alone, and those of its line', async (context) => {
    const place = bench(context);
    sh('mount -n -t tmpfs -o ro,noexec,nosuid,size=1m t "$1"', place.dir('t'));
    const live = optionsAt(place.dir('t'));
    expect((await place.sls(TEXT))[0].changes).toMatchObject([{ field: 'fstab' }]);
    expect(place.read()).toBe('t @/t tmpfs defaults 0 0\n');
    place.write('t @/t tmpfs ro,noexec,nosuid 0 0\n');
    expect((await place.sls(TEXT))[0].status).toBe('unchanged');
    expect(optionsAt(place.dir('t'))).toBe(live);
  });

  test('is remounted as it is by a watch', async (context) => {
    const place = bench(context);
    sh('mount -n -t tmpfs -o ro,noexec,noatime,size=1m t "$1"', place.dir('t'));
    const live = optionsAt(place.dir('t'));
    const results = await place.sls(
      `@/d:\n  file.directory: []\n${TEXT}    - watch: [file: '@/d']\n`,
    );
    expect(results[1].changes).toContainEqual({ field: 'remounted', from: false, to: true });
    expect(optionsAt(place.dir('t'))).toBe(live);
  });
});
