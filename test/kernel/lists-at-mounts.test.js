// Lists whose states meet at a mount, at one of its copies, or at a link that it shows or hides.
import { existsSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { absent, directory, file, symlink, unmounted } from 'hoststate';
import { loadStates } from 'hoststate/sls';
import { describe, expect, test } from 'vitest';
import { needsRealRoot } from '../beds/kernel.js';
import { bind, DRY, modeOf, ORDERS, read, siteWith, statusesById, tmpfs } from '../beds/lists.js';
import { until } from './watch/support.js';

describe.for(ORDERS)('%s', ([, ordered]) => {
  const VOLUMES = 'mkdir alice bob pod; echo a >alice/f; echo b >bob/f; chmod -R 755 alice bob';
  const privateTree = (path) =>
    directory({ id: 'tree', path, mode: 0o700, recurse: { mode: true } });

  test.for([
    [{}, { mount: 'ERR_MOUNT_CONFLICT', tree: 'waiting' }, 0o755],
    [{ replace: true }, { mount: 'changed', tree: 'changed' }, 0o700],
    [{ replace: true, requires: ['tree'] }, { mount: 'changed', tree: 'changed' }, 0o700],
  ])('another volume on a mount point is left alone: %j', async ([fields, statuses, ofBob]) => {
    const { root, run } = siteWith(`${VOLUMES}; mount --bind alice pod`);
    const mount = bind(`${root}/bob`, `${root}/pod`, { id: 'mount', ...fields });
    const states = ordered([mount, privateTree(`${root}/pod`)]);
    const { results } = await run(states, DRY);
    expect(results.find(({ id }) => id === 'mount').changes.length).toBeLessThan(2);
    expect(statusesById(await run(states))).toEqual(statuses);
    const modes = ['alice', 'alice/f', 'bob/f'].map((name) => modeOf(`${root}/${name}`));
    expect(modes).toEqual([0o755, 0o755, ofBob]);
  });

  test.for([
    ['unmounted', (root) => unmounted({ target: `${root}/pod` })],
    ['replaced', (root) => bind(`${root}/bob`, `${root}/pod`, { replace: true })],
  ])('a tree takes in what was left to a state on a bind that is %s', async ([, change]) => {
    const { root, run } = siteWith(
      'mkdir -p -m 755 top/d bob pod; mount --bind top/d pod; mount --make-private pod',
    );
    const states = ordered([
      privateTree(`${root}/top`),
      change(root),
      directory({ path: `${root}/pod`, mode: 0o750 }),
    ]);
    await run(states);
    expect([modeOf(`${root}/top/d`), modeOf(`${root}/pod`)]).toEqual([0o700, 0o750]);
    expect(await run(states)).toMatchObject({ ok: true, changed: false });
  });

  test('the declared volume is mended in one step', async () => {
    const { root, run } = siteWith(`${VOLUMES}; mount --bind bob pod`);
    const seen = [];
    const states = ordered([bind(`${root}/bob`, `${root}/pod`), privateTree(`${root}/pod`)]);
    await run(states, { onResult: ({ status }) => seen.push(status) });
    expect([seen, modeOf(`${root}/bob/f`)]).toEqual([['changed', 'unchanged'], 0o700]);
  });

  test('what a mount will hide keeps its modes and contents', async () => {
    const { root, run, shell } = siteWith(`${VOLUMES}; echo hidden >point`);
    const states = ordered([
      tmpfs(`${root}/alice`),
      privateTree(`${root}/alice`),
      bind(`${root}/bob/f`, `${root}/point`),
      file({ path: `${root}/point`, contents: 'new', inPlace: true }),
    ]);
    expect((await run(states)).ok).toBe(true);
    expect([modeOf(`${root}/alice`), read(`${root}/bob/f`)]).toEqual([0o700, 'new']);
    shell('umount alice point');
    expect([modeOf(`${root}/alice/f`), read(`${root}/point`)]).toEqual([0o755, 'hidden\n']);
  });

  test.for([
    ['in turn', { removeTarget: true }, { requires: ['old'] }],
    ['with replace', {}, { replace: true }],
  ])('a link takes the place of a mount %s, and its target stays', async ([, ofOld, ofLink]) => {
    const { root, run, readFstab } = siteWith(
      `mkdir pool media; mount -t tmpfs pool pool; echo only >pool/f; mount --bind pool media
      echo "pool $PWD/pool tmpfs defaults 0 0" >fstab`,
    );
    const states = ordered([
      unmounted({ id: 'old', target: `${root}/media`, persist: true, ...ofOld }),
      symlink({ id: 'link', path: `${root}/media`, target: 'pool', ...ofLink }),
    ]);
    expect(statusesById(await run(states))).toEqual({ old: 'changed', link: 'changed' });
    expect(statusesById(await run(states))).toEqual({ old: 'unchanged', link: 'unchanged' });
    expect([read(`${root}/media/f`), readFstab()]).toEqual([
      'only\n',
      expect.stringMatching(/^pool /),
    ]);
  });

  const JAIL = `mount --make-shared .; mkdir -p pool/a jail; mount -t tmpfs a pool/a
    echo only >pool/a/f; mount --rbind pool jail`;

  test.for(['recursive', 'source', 'neither'])('an rbind goes piece by piece: %s', async (how) => {
    const { root, run } = siteWith(JAIL);
    const fields = { recursive: { recursive: true }, source: { source: `${root}/pool` } }[how];
    const states = [unmounted({ target: `${root}/jail/a` })];
    states.push(unmounted({ target: `${root}/jail`, ...fields }));
    expect((await run(ordered(states))).ok).toBe(true);
    expect([readdirSync(`${root}/jail`), read(`${root}/pool/a/f`)]).toEqual([[], 'only\n']);
  });

  test('an unmount does not propagate to a mount that the list declares', async () => {
    const { root, run } = siteWith(JAIL);
    const states = ordered([
      unmounted({ id: 'copy', target: `${root}/jail/a` }),
      tmpfs(`${root}/pool/a`, { id: 'own', source: 'a' }),
    ]);
    const statuses = { copy: 'ERR_MOUNT_CONFLICT', own: 'unchanged' };
    for (const options of [DRY, {}])
      expect(statusesById(await run(states, options))).toEqual(statuses);
    expect(read(`${root}/pool/a/f`)).toBe('only\n');
  });

  test.for([
    [
      'an unmount',
      'ln -s ../b a/l; mount -t tmpfs old a',
      (root) => unmounted({ target: `${root}/a` }),
    ],
    ['a bind', 'mkdir c; ln -s ../b c/l', (root) => bind(`${root}/c`, `${root}/a`)],
    [
      'a point that stays',
      'ln -s ../b a/l',
      (root) => unmounted({ target: `${root}/a`, removeTarget: true }),
    ],
  ])('nothing lands underneath a mount through the link of %s', async ([, script, first]) => {
    const { root, run, shell } = siteWith(`mkdir -p a b/d; ${script}`);
    const states = [file({ path: `${root}/b/d/f`, contents: 'x' }), tmpfs(`${root}/a/l/d`)];
    expect((await run(ordered([...states, first(root)]))).ok).toBe(true);
    expect(shell('cat b/d/f; umount b/d; ls b/d').trim()).toBe('x');
  });

  test('a copy that would create the parents of its source comes after that', async () => {
    const { root, run } = siteWith(':');
    const states = ordered([
      file({ id: 'empty', path: `${root}/d/f`, parents: true }),
      file({ path: `${root}/d/f`, contents: 'x' }),
      file({ path: `${root}/d/g`, source: `${root}/d/f`, parents: true }),
    ]);
    expect([(await run(states)).ok, read(`${root}/d/g`)]).toEqual([true, 'x']);
  });

  test('a copy through a bind that is in place follows its writer', async () => {
    const { root, run } = siteWith('mkdir a b; echo old >a/f; mount --bind a b');
    await run(
      ordered([
        bind(`${root}/a`, `${root}/b`),
        file({ path: `${root}/copy`, source: `${root}/b/f` }),
        absent({ path: `${root}/a` }),
        file({ path: `${root}/b/f`, contents: 'secret', mode: 0o600 }),
      ]),
    );
    expect([read(`${root}/copy`), modeOf(`${root}/copy`)]).toEqual(['secret', 0o600]);
  });

  test("a mount over another name of a bind's source does not go before that bind", async () => {
    const { root, run } = siteWith('mkdir -p a b/e/d; mount --bind b/e a; mount -t tmpfs old a/d');
    const states = ordered([bind(`${root}/a`, `${root}/a`), bind(`${root}/a/d`, `${root}/b`)]);
    await run(states);
    expect(await run(states)).toMatchObject({ ok: true, changed: false });
  });

  test('a new copy stays as private as the source that it ends with', async () => {
    const { root, run } = siteWith('echo public >f; echo secret >key; chmod 600 key');
    await run(
      ordered([
        symlink({ path: `${root}/f`, target: 'key', replace: true }),
        file({ path: `${root}/copy`, source: `${root}/f` }),
      ]),
    );
    expect([read(`${root}/copy`), modeOf(`${root}/copy`)]).toEqual(['secret\n', 0o600]);
  });

  test('a copy is private although another state has created the file', async () => {
    const { root, run } = siteWith('echo secret >key; chmod 600 key');
    const path = `${root}/d/copy`;
    await run(
      ordered([
        file({ id: 'default', path, contents: 'default\n', replace: false, parents: true }),
        file({ path, source: `${root}/key` }),
      ]),
    );
    expect([read(path), modeOf(path)]).toEqual(['secret\n', 0o600]);
  });

  test('many mounts that each show a link hide nothing', async () => {
    const names = Array.from({ length: 40 }, (_, at) => `n${at}`);
    const { root, run, shell } = siteWith(
      `for n in ${names.join(' ')}; do mkdir -p from/$n at/$n to/$n; ln -s ../../to/$n from/$n/l; done`,
    );
    const states = names.flatMap((name) => [
      file({ path: `${root}/to/${name}/f`, contents: 'x' }),
      tmpfs(`${root}/at/${name}/l`),
      bind(`${root}/from/${name}`, `${root}/at/${name}`),
    ]);
    expect((await run(ordered(states))).ok).toBe(true);
    expect(shell('cat to/*/f; umount to/*; find to -type f').trim()).toBe('x'.repeat(40));
  });

  test('a source behind a link that an unmount shows is copied before it is removed', async () => {
    const { root, run } = siteWith(
      'mkdir app old; echo only >old/db; ln -s ../old app/l; mount -t tmpfs old app',
    );
    await run(
      ordered([
        absent({ path: `${root}/old`, recursive: true }),
        unmounted({ id: 'app', target: `${root}/app` }),
        file({ path: `${root}/copy`, source: `${root}/app/l/db`, requires: ['app'] }),
      ]),
    );
    expect([read(`${root}/copy`), existsSync(`${root}/old`)]).toEqual(['only\n', false]);
  });

  test.for([
    [
      'a mount in a read-only bind, on a point in its source',
      '',
      (root) => [
        directory({ path: `${root}/v1/c` }),
        bind(`${root}/v1`, `${root}/app`, { options: 'bind,ro' }),
        tmpfs(`${root}/app/c`, { createTarget: true }),
      ],
    ],
    [
      'a new source, and the removal of the old',
      'mount --bind v1 app',
      (root) => [
        absent({ path: `${root}/v1` }),
        bind(`${root}/v2`, `${root}/app`, { replace: true }),
      ],
    ],
    [
      'a new source, and the unmount of what was on the old',
      'mkdir v1/c; mount --bind v1 app; mount -t tmpfs c app/c',
      (root) => [
        unmounted({ target: `${root}/app/c` }),
        bind(`${root}/v2`, `${root}/app`, { replace: true }),
      ],
    ],
  ])('one run is enough for %s', async ([, script, statesAt]) => {
    const { root, run } = siteWith(`mkdir v1 v2 app; ${script}`);
    const states = ordered(statesAt(root));
    expect([(await run(states)).ok, (await run(states)).changed]).toEqual([true, false]);
  });

  test('a file that a propagated mount covers is checked again', async () => {
    const { root, run } = siteWith('mount --make-shared .; mkdir a b; echo other >other');
    const report = await run(
      ordered([
        bind(`${root}/b`, `${root}/a`),
        file({ id: 'file', path: `${root}/b/f`, contents: 'x' }),
        bind(`${root}/other`, `${root}/a/f`, { createTarget: true, requires: ['file'] }),
      ]),
    );
    expect([report.ok, read(`${root}/other`)]).toEqual([false, 'other\n']);
  });

  test.for([{}, { parents: true }])('no empty file keeps a copy out: %j', async (fields) => {
    const { root, run, shell } = siteWith(':');
    const path = `${root}/new`;
    const states = ordered([
      file({ id: 'copy', path, source: `${root}/old`, replace: false }),
      file({ id: 'mode', path, mode: 0o600, ...fields }),
      absent({ path: `${root}/old` }),
    ]);
    expect([(await run(states)).ok, existsSync(path)]).toEqual([false, false]);
    shell('echo only >old');
    expect([(await run(states)).ok, read(path), modeOf(path)]).toEqual([true, 'only\n', 0o600]);
  });

  test('a file whose contents have failed is not copied on', async () => {
    const { root, run } = siteWith('echo good >backup');
    const path = `${root}/f`;
    await run(
      ordered([
        file({ id: 'contents', path, source: `${root}/missing` }),
        file({ id: 'mode', path, mode: 0o600 }),
        file({ path: `${root}/backup`, source: path }),
        file({ path: `${root}/once`, source: path, replace: false }),
      ]),
    );
    expect([read(`${root}/backup`), existsSync(`${root}/once`)]).toEqual(['good\n', false]);
  });

  test.for([
    [
      'a removal of the link in its place',
      'ln -s other data',
      (path) => absent({ id: 'first', path }),
    ],
    ['another mode', '', (path) => directory({ id: 'first', path, mode: 0o755 })],
  ])('a second run is idle where a mount requires %s', async ([, script, first]) => {
    const { root, run } = siteWith(`mkdir other; ${script}`);
    const fields = { options: 'mode=1777', createTarget: true, requires: ['first'] };
    const states = ordered([first(`${root}/data`), tmpfs(`${root}/data`, fields)]);
    expect((await run(states)).ok).toBe(true);
    expect(await run(states)).toMatchObject({ ok: true, changed: false });
  });

  test('a mount is made writable again before the directory that it requires', async () => {
    const { root, run } = siteWith(`${VOLUMES}; mount --bind -o ro bob pod`);
    const mount = bind(`${root}/bob`, `${root}/pod`, { options: 'bind,rw', requires: ['tree'] });
    expect((await run(ordered([mount, privateTree(`${root}/pod`)]))).ok).toBe(true);
    expect(modeOf(`${root}/bob/f`)).toBe(0o700);
  });

  test('another volume is left alone if the mount needs the state through a third', async () => {
    const { root, run } = siteWith(`${VOLUMES}; mount --bind alice pod`);
    const states = ordered([
      privateTree(`${root}/pod`),
      file({ id: 'third', path: `${root}/f`, requires: ['tree'] }),
      bind(`${root}/bob`, `${root}/pod`, { id: 'mount', requires: ['third'] }),
    ]);
    expect(statusesById(await run(states)).mount).toBe('ERR_MOUNT_CONFLICT');
    expect(modeOf(`${root}/alice/f`)).toBe(0o755);
  });

  test('contents are not written without the mode that was to protect them', async () => {
    const { root, run } = siteWith(':');
    const path = `${root}/key`;
    const mode = file({ id: 'mode', path, mode: 0o600, user: 'no-such-user' });
    await run(ordered([mode, file({ path, contents: 'secret' })]));
    expect(existsSync(path)).toBe(false);
  });

  test('a dry run foresees a recursive removal after one that fails', async () => {
    const { root, run } = siteWith('mkdir -p a/d a/e');
    const states = ordered([
      absent({ id: 'plain', path: `${root}/a` }),
      absent({ id: 'all', path: `${root}/a`, recursive: true }),
      absent({ id: 'inner', path: `${root}/a/d` }),
    ]);
    expect(statusesById(await run(states, DRY)).all).toBe('would-change');
  });
});

test('an unmount does not follow the link that its own change has had made', async () => {
  const { root, run } = siteWith(
    'mkdir pool media; mount -t tmpfs pool pool; echo only >pool/f; mount --bind pool media',
  );
  const sls = `old: {mount.unmounted: [name: ${root}/media]}
link: {file.symlink: [name: ${root}/media, target: pool, force: True, onchanges: [old]]}`;
  writeFileSync(`${root}/s.sls`, sls);
  const states = await loadStates(`${root}/s.sls`);
  expect([(await run(states)).changed, (await run(states)).changed]).toEqual([true, false]);
  expect(read(`${root}/media/f`)).toBe('only\n');
});

test('a copy with creates saves a file that a later state overwrites', async () => {
  const { root, run } = siteWith('echo original >f');
  const sls = `${root}/saved: {file.managed: [source: ${root}/f, creates: ${root}/saved]}
${root}/f: {file.managed: [contents: new]}`;
  writeFileSync(`${root}/s.sls`, sls);
  const states = await loadStates(`${root}/s.sls`);
  expect([(await run(states)).ok, (await run(states)).changed]).toEqual([true, false]);
  expect([read(`${root}/saved`), read(`${root}/f`)]).toEqual(['original\n', 'new\n']);
});

test('a file is not overwritten if the copy that was to save it has failed', async () => {
  const { root, run } = siteWith('echo original >f');
  const sls = `${root}/missing/f: {file.managed: [source: ${root}/f, replace: False]}
${root}/f: {file.managed: [contents: new]}`;
  writeFileSync(`${root}/s.sls`, sls);
  await run(await loadStates(`${root}/s.sls`));
  expect(read(`${root}/f`)).toBe('original\n');
});

test('a copy shows no diff of a source that only its directory keeps private', async () => {
  const { root, one } = siteWith('mkdir -m 700 d; echo secret >d/f');
  const result = await one(file({ path: `${root}/d/copy`, source: `${root}/d/f` }));
  expect([result.status, JSON.stringify(result).includes('secret')]).toEqual(['changed', false]);
});

test('a file in a private directory has no diff, also before that is private', async () => {
  const { root, run } = siteWith('mkdir d; echo secret >d/f');
  const state = (contents) => file({ path: `${root}/d/f`, contents });
  const shows = async (states, options) =>
    JSON.stringify(await run(states, options)).includes('secret');
  const states = [directory({ path: `${root}/d`, mode: 0o700 }), state('secret too')];
  expect(await shows([state('other')], DRY)).toBe(true);
  expect([await shows(states, DRY), await shows(states), await shows([state('other')])]).toEqual([
    false,
    false,
    false,
  ]);
});

test('a dry run knows that a bind makes the source that its mount point lies in', async () => {
  const { root, one } = siteWith(':');
  const state = bind(`${root}/a`, `${root}/a/b`, { createTarget: true });
  expect([(await one(state, DRY)).status, (await one(state)).status]).toEqual([
    'would-change',
    'changed',
  ]);
});

test('a file that makes its own private directory has no diff', async () => {
  const { root, one } = siteWith(':');
  const state = file({
    path: `${root}/d/f`,
    contents: 'secret',
    parents: true,
    parentsMode: 0o700,
  });
  expect((await one(state)).changes[1]).toEqual({ field: 'contents', from: null, to: '6 bytes' });
});

test('a dry run foresees that a bind follows the flags of its source', async () => {
  const { root, run } = siteWith('mkdir a b');
  const statesWith = (options) => [
    tmpfs(`${root}/a`, { options }),
    bind(`${root}/a`, `${root}/b`, { id: 'bind', options: 'bind,ro', persist: true }),
  ];
  await run(statesWith('size=1m'));
  const states = statesWith('size=1m,nosuid');
  const [foreseen, done] = [await run(states, DRY), await run(states)].map(statusesById);
  expect([foreseen.bind, done.bind]).toEqual(['would-change', 'changed']);
});

test.for([
  ['ro', 'rw'],
  ['noexec', 'exec'],
])('the line of a bind in a %s mount boots %s', async ([flag, lifted]) => {
  const { root, run, shell } = siteWith('mkdir -p d/inner');
  const states = [
    bind(`${root}/d`, `${root}/d`, { options: `bind,${flag}`, persist: true }),
    bind(`${root}/d/inner`, `${root}/d/inner`, { options: `bind,${lifted}`, persist: true }),
  ];
  expect((await run(states)).ok).toBe(true);
  shell('umount d/inner d; mount -a -T fstab');
  expect(await run(states)).toMatchObject({ ok: true, changed: false });
});

test("a keeper's first pass includes what has waited for a mount point", async () => {
  const { root, kept } = siteWith('mkdir alice bob pod; mount --bind alice pod');
  const keeper = await kept([
    bind(`${root}/bob`, `${root}/pod`, { replace: true }),
    directory({ id: 'point', path: `${root}/pod`, mode: 0o700 }),
    file({ id: 'after', path: `${root}/f`, requires: ['point'] }),
  ]);
  expect(statusesById(keeper.report)).toMatchObject({ point: 'changed', after: 'changed' });
});

test("a keeper leaves alone another program's mount on its mount point", async (context) => {
  needsRealRoot(context);
  const { root, shell, kept } = siteWith('mkdir alice bob pod; touch alice/f');
  const keeper = await kept([
    bind(`${root}/bob`, `${root}/pod`),
    directory({ path: `${root}/pod`, user: 2, recurse: { user: true } }),
  ]);
  shell('mount --bind alice pod');
  await until(() => keeper.status().states.map(({ status }) => status)).toEqual([
    'failed',
    'waiting',
  ]);
  expect(statSync(`${root}/alice/f`).uid).toBe(0);
  shell('umount pod');
  await until(() => keeper.status().converged).toBe(true);
});

test('a dry keeper forgets a difference that has gone, under each of its names', async () => {
  const { root, shell, kept } = siteWith(
    'mkdir v app; printf x >v/f; chmod 600 v/f; mount --bind v app',
  );
  const keeper = await kept(
    [
      bind(`${root}/v`, `${root}/app`),
      file({ path: `${root}/app/f`, contents: 'x' }),
      file({ path: `${root}/v/f`, mode: 0o600 }),
    ],
    DRY,
  );
  for (const mode of ['644', '600']) {
    shell(`chmod ${mode} v/f`);
    await until(() => keeper.status().converged).toBe(mode === '600');
  }
});

test('a dry keeper ends its first pass though a state in a tree is skipped', async () => {
  const { root, kept } = siteWith('mkdir -p b/e');
  const keeper = await kept(
    [
      directory({ path: `${root}/b`, user: process.getuid(), recurse: { user: true } }),
      file({ path: `${root}/b/f`, contents: 'x' }),
      tmpfs(`${root}/b/e`, { options: 'size=nonsense' }),
      file({ id: 'below', path: `${root}/b/e/f`, source: `${root}/b/f` }),
    ],
    DRY,
  );
  expect(statusesById(keeper.report).below).toBe('ERR_REQUISITE_FAILED');
}, 60_000);

test('a dry run ends though a tree takes in what an unmounted bind has hidden', async () => {
  const { root, run } = siteWith('mkdir -p a/d/e b; mount --bind a/d b');
  const states = [
    unmounted({ target: `${root}/b` }),
    directory({ id: 'tree', path: `${root}/a`, user: process.getuid(), recurse: { user: true } }),
    unmounted({ target: `${root}/a/d` }),
    file({ path: `${root}/b/key`, source: `${root}/a/f` }),
    symlink({ path: `${root}/b/d`, target: '../a/e', replace: true }),
  ];
  const checks = [];
  await run(states, { ...DRY, onStart: ({ id }) => checks.push(id) });
  expect(checks.length).toBeLessThan(20);
}, 60_000);
