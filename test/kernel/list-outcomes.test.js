// Lists in which one state changes what another finds: one run is enough, in either order.
import { existsSync, lstatSync, readlinkSync, statSync, writeFileSync } from 'node:fs';
import {
  absent,
  defineState,
  directory,
  field,
  file,
  keep,
  mounted,
  symlink,
  unmounted,
  validate,
} from 'hoststate';
import { loadStates } from 'hoststate/sls';
import { describe, expect, onTestFinished, test } from 'vitest';
import { needsRealRoot, sh } from '../beds/kernel.js';
import { bind, DRY, ORDERS, read, statusesById, tmpfs } from '../beds/lists.js';
import { mountsAt, site } from '../beds/mounts.js';

describe.for(ORDERS)('%s', ([, ordered]) => {
  test('nothing is mounted through a link that the run has failed to remove', async () => {
    const { root, run } = site();
    sh('cd "$1"; mkdir -p a b/d; ln -s ../b a/l', root);
    const report = await run(
      ordered([
        absent({ id: 'removal', path: `${root}/a` }),
        mounted({ id: 'mount', target: `${root}/a/l`, fstype: 'tmpfs', createTarget: true }),
        file({ id: 'file', path: `${root}/b/d/f`, contents: 'x' }),
      ]),
    );
    expect(statusesById(report)).toMatchObject({ mount: 'ERR_INVALID_STATE', file: 'changed' });
    expect(read(`${root}/b/d/f`)).toBe('x');
  });

  test.for(['a', 'link'])('removeTarget takes a point that the run empties: %s', async (name) => {
    const { root, run } = site();
    sh('cd "$1"; mkdir -p a/d; touch a/d/f; ln -s a link', root);
    const states = ordered([
      absent({ id: 'inside', path: `${root}/a/d`, recursive: true }),
      unmounted({ id: 'point', target: `${root}/${name}`, removeTarget: true }),
    ]);
    const foreseen = { inside: 'would-change', point: 'would-change' };
    expect(statusesById(await run(states, DRY))).toEqual(foreseen);
    const report = await run(states);
    expect(statusesById(report)).toEqual({ inside: 'changed', point: 'changed' });
    expect(report.results.flatMap(({ warnings }) => warnings)).toEqual([]);
    expect(existsSync(`${root}/a`)).toBe(false);
  });

  test.for([
    [{}, 'ERR_MOUNT_CONFLICT', 'old\n'],
    [{ replace: true }, 'changed', 'new\n'],
  ])('a bind sees that the same run has replaced its file: %j', async ([fields, status, shown]) => {
    const { root, run } = site();
    sh('cd "$1"; echo old > f; touch g; mount --bind f g', root);
    const states = ordered([
      file({ id: 'file', path: `${root}/f`, contents: 'new\n' }),
      bind(`${root}/f`, `${root}/g`, { id: 'bind', ...fields }),
    ]);
    expect(statusesById(await run(states))).toEqual({ file: 'changed', bind: status });
    expect(read(`${root}/g`)).toBe(shown);
  });

  test.for([
    ['shared', false],
    ['private', true],
  ])('a mount and an unmount on two names of a %s directory', async ([propagation, ok]) => {
    const { root, run } = site();
    sh(`cd "$1"; mount --make-${propagation} .; mkdir -p a/d b; mount --bind a b`, root);
    const states = ordered([tmpfs(`${root}/a/d`), unmounted({ target: `${root}/b/d` })]);
    expect([(await run(states)).ok, (await run(states)).ok]).toEqual([ok, ok]);
  });

  test("a file that is to be mounted on waits for its parent's creator", async () => {
    const { root, run } = site();
    const path = `${root}/a/f`;
    const creator = symlink({ path: `${root}/a/l`, target: 'f', parents: true });
    const states = ordered([bind(path, path), file({ path, contents: 'x' }), creator]);
    expect((await run(states)).ok).toBe(true);
  });

  test('a copy is not made in the directory that a link has failed to replace', async () => {
    const { root, run } = site();
    sh('cd "$1"; mkdir a b; touch b/f', root);
    const states = ordered([
      symlink({ id: 'link', path: `${root}/b`, target: 'a' }),
      file({ id: 'copy', path: `${root}/b/new`, source: `${root}/b/f` }),
    ]);
    expect(statusesById(await run(states)).link).toBe('EEXIST');
    expect(existsSync(`${root}/b/new`)).toBe(false);
  });

  test('a copy of itself does not keep first contents out of a file', async () => {
    const { root, run } = site();
    const path = `${root}/f`;
    await run(
      ordered([
        file({ id: 'copy', path, source: path }),
        file({ id: 'there', path }),
        file({ id: 'first', path, contents: 'x', replace: false, parents: true }),
      ]),
    );
    expect(read(path)).toBe('x');
  });

  const link = (path, target) => symlink({ path, target, replace: true });
  test.for([
    ['a bind', '', (root) => bind(`${root}/a`, `${root}/b/d`, { createTarget: true })],
    ['a link', '', (root) => symlink({ path: `${root}/b/d`, target: '../a' })],
    ['a bind behind a link', 'mkdir c; ln -s ../c b/d', (root) => bind(`${root}/a`, `${root}/c`)],
    [
      'an unmount',
      'ln -s ../a b/d; mount -t tmpfs old b',
      (root) => unmounted({ target: `${root}/b` }),
    ],
    [
      'a link in place of its target',
      'mkdir b/d; echo only > b/d/f',
      (root) => link(`${root}/b/d/f`, '../../a/f'),
    ],
  ])('a file is not traded for a link that %s leads back to it', async ([, script, other]) => {
    const { root, run } = site();
    sh(`cd "$1"; mkdir a b; echo only > a/f; ${script}`, root);
    const { results } = await run(ordered([link(`${root}/a/f`, `${root}/b/d/f`), other(root)]));
    expect(read(`${root}/a/f`)).toBe('only\n');
    expect(results.map(({ status }) => status).sort()).toEqual(['changed', 'failed']);
    expect(results.find(({ error }) => error).comment).toMatch(/leads through .* itself/);
  });

  test('what is made below two removals comes after both', async () => {
    const { root, run } = site();
    sh('cd "$1"; mkdir -p a/d; touch a/d/old', root);
    const states = ordered([
      absent({ id: 'outer', path: `${root}/a`, recursive: true }),
      absent({ id: 'inner', path: `${root}/a/d`, recursive: true }),
      file({ id: 'file', path: `${root}/a/d/f`, contents: 'x', parents: true }),
    ]);
    const events = [];
    const onStart = ({ id }) => events.push(`start ${id}`);
    await run(states, { onStart, onResult: ({ id }) => events.push(`end ${id}`) });
    expect(events.indexOf('start file')).toBeGreaterThan(events.indexOf('end outer'));
    expect(read(`${root}/a/d/f`)).toBe('x');
  });

  test('a dry run foresees that a directory is emptied before its removal', async () => {
    const { root, run } = site();
    sh('cd "$1"; mkdir a; touch a/f', root);
    const states = ordered(['a', 'a/f'].map((name) => absent({ path: `${root}/${name}` })));
    expect([(await run(states, DRY)).ok, (await run(states)).ok]).toEqual([true, true]);
  });

  test('recurse spares the owner of a file on a mount that has propagated to it', async (context) => {
    needsRealRoot(context);
    const { root, run } = site();
    sh('cd "$1"; mount --make-shared .; mkdir a b; mount --bind a b', root);
    const states = ordered([
      file({ path: `${root}/a/f`, contents: 'x', user: 0 }),
      tmpfs(`${root}/a`),
      directory({ path: `${root}/b`, user: 2, recurse: { user: true } }),
    ]);
    expect((await run(states)).ok).toBe(true);
    expect(['b', 'b/f'].map((name) => statSync(`${root}/${name}`).uid)).toEqual([2, 0]);
  });

  test("a bind's source is not made underneath a failed mount that is above the bind too", async () => {
    const { root, run, dir } = site();
    const states = [
      tmpfs(`${root}/a/d/n`, { createTarget: true }),
      bind(`${root}/a/d/n/d`, `${root}/a/d`),
      tmpfs(dir('a'), { options: 'size=nonsense' }),
    ];
    await run(ordered(states));
    expect(existsSync(`${root}/a/d`)).toBe(false);
  });

  test('a removal through a link that goes too is ordered by where that leads', async () => {
    const { root, run } = site();
    sh('cd "$1"; mkdir a; printf only >a/f; ln -s a l', root);
    const states = [
      absent({ path: `${root}/l` }),
      absent({ path: `${root}/l/f` }),
      file({ path: `${root}/missing/copy`, source: `${root}/a/f` }),
    ];
    await run(ordered(states), { concurrency: 1 });
    expect(read(`${root}/a/f`)).toBe('only');
  });

  test('a file is not written through the old target of a link that has `..` in it', async () => {
    const { root, run } = site();
    sh('cd "$1"; mkdir -p a/new old; printf x >a/f; printf kept >old/f', root);
    sh('cd "$1"; ln -s ../old a/l; ln -s . via', root);
    const states = [
      unmounted({ target: `${root}/a` }),
      symlink({ path: `${root}/via/a/l`, target: 'new' }),
      file({ path: `${root}/a/l/f`, source: `${root}/a/f` }),
    ];
    await run(ordered(states));
    expect([read(`${root}/old/f`), existsSync(`${root}/a/new/f`)]).toEqual(['kept', true]);
  });

  test('a link that a copy reads through is made after the unmount above it', async () => {
    const { root, run } = site();
    sh('cd "$1"; mkdir a m; printf x >a/f; mount -t tmpfs old m', root);
    const states = [
      unmounted({ target: `${root}/m` }),
      symlink({ path: `${root}/m/l`, target: `${root}/a` }),
      file({ path: `${root}/copy`, source: `${root}/m/l/f` }),
    ];
    const started = [];
    await run(ordered(states), { onStart: ({ kind }) => started.push(kind) });
    expect([started[0], read(`${root}/copy`)]).toEqual(['unmounted', 'x']);
  });

  test('a file is written before it is bound, while a bind of its directory goes', async () => {
    const { root, run } = site();
    sh('cd "$1"; mkdir a b; printf old >a/f; mount --bind a b', root);
    const states = [
      file({ path: `${root}/a/f`, contents: 'new' }),
      unmounted({ target: `${root}/b`, removeTarget: true }),
      bind(`${root}/a/f`, `${root}/shown`, { createTarget: true }),
    ];
    await run(ordered(states));
    expect(read(`${root}/shown`)).toBe('new');
  });

  test('two links contradict each other through a bind', async () => {
    const { root, run } = site();
    sh('cd "$1"; mkdir a b; mount --bind a b', root);
    const states = ['a', 'b'].map((name) => symlink({ path: `${root}/${name}/l`, target: name }));
    await expect(run(ordered(states))).rejects.toThrow(/contradict each other/);
  });

  test('a file is created by the state that gives its contents', async () => {
    const { root, run } = site();
    sh('cd "$1"; printf secret >key; chmod 600 key', root);
    const path = `${root}/f`;
    const first = file({ id: 'first', path, contents: 'default', replace: false });
    await run(ordered([first, file({ path, source: `${root}/key` })]));
    expect([read(path), statSync(path).mode & 0o777]).toEqual(['secret', 0o600]);
  });

  test('a state that gives only a mode does not keep the first contents out', async () => {
    const { root, run } = site();
    const path = `${root}/f`;
    const first = file({ id: 'first', path, contents: 'default', replace: false });
    await run(ordered([first, file({ path, mode: 0o640 })]));
    expect([read(path), statSync(path).mode & 0o777]).toEqual(['default', 0o640]);
  });

  test('a mode is in force before another state writes the contents', async () => {
    const { root, run } = site();
    const [path, started] = [`${root}/f`, []];
    const states = [file({ id: 'text', path, contents: 'x' }), file({ path, mode: 0o600 })];
    await run(ordered(states), { onStart: ({ id }) => started.push(id) });
    expect(started.at(0)).not.toBe('text');
  });

  test.for([
    ['is there', 'mkdir -p from/sub', []],
    ['the run creates', 'mkdir from', ['from/sub']],
  ])("a dry run refuses to remove a new bind's source that %s", async ([, script, created]) => {
    const { root, run } = site();
    sh(`cd "$1"; mkdir to; ${script}`, root);
    const states = ordered([
      ...created.map((name) => directory({ path: `${root}/${name}` })),
      bind(`${root}/from/sub`, `${root}/to`),
      absent({ id: 'removal', path: `${root}/from`, recursive: true }),
    ]);
    const [dry, real] = [await run(states, DRY), await run(states)].map(statusesById);
    expect([dry.removal, real.removal]).toEqual(['ERR_MOUNT_CONFLICT', 'ERR_MOUNT_CONFLICT']);
  });

  test('a directory gets its mode once a file in it has made its parents', async () => {
    const { root, run } = site();
    const states = ordered([
      directory({ path: `${root}/a/d`, mode: 0o750 }),
      file({ path: `${root}/a/d/f`, contents: 'x', parents: true }),
    ]);
    expect([(await run(states, DRY)).ok, (await run(states)).ok]).toEqual([true, true]);
    expect(statSync(`${root}/a/d`).mode & 0o777).toBe(0o750);
  });

  test('a bind onto itself makes no directory in place of a file that failed', async () => {
    const { root, run } = site();
    const path = `${root}/f`;
    const states = ordered([
      bind(path, path, { id: 'bind', createTarget: true }),
      file({ id: 'file', path, source: `${root}/missing` }),
    ]);
    expect(statusesById(await run(states))).toEqual({
      file: 'ENOENT',
      bind: 'ERR_REQUISITE_FAILED',
    });
    expect(existsSync(path)).toBe(false);
  });

  test('a dry run sees an unmount below the source of a bind that would be hidden', async () => {
    const { root, run } = site();
    sh('cd "$1"; mkdir -p a/d b/e; mount --bind b a/d; mount -t tmpfs old b/e', root);
    const states = [
      tmpfs(`${root}/a`, { id: 'over' }),
      ...ordered([
        file({ path: `${root}/a/d/f`, contents: 'x', parents: true }),
        unmounted({ id: 'unmount', target: `${root}/b/e`, requires: ['over'] }),
      ]),
    ];
    expect(statusesById(await run(states, DRY)).unmount).toBe('would-change');
  });

  test('a mount follows a link that is turned through a new bind', async () => {
    const { root, run } = site();
    sh('cd "$1"; mkdir -p a b old/m new/m; ln -s ../old a/l', root);
    const states = ordered([
      tmpfs(`${root}/a/l/m`),
      bind(`${root}/a`, `${root}/b`),
      symlink({ path: `${root}/b/l`, target: '../new' }),
    ]);
    expect((await run(states)).ok).toBe(true);
    const isMounted = async (name) => (await mountsAt(`${root}/${name}/m`)).length > 0;
    expect([await isMounted('old'), await isMounted('new')]).toEqual([false, true]);
  });

  test('a dry run lets the link go that a new bind is made through', async () => {
    const { root, run } = site();
    sh('cd "$1"; mkdir from to; ln -s from link', root);
    const states = ordered([bind(`${root}/link`, `${root}/to`), absent({ path: `${root}/link` })]);
    expect([(await run(states, DRY)).ok, (await run(states)).ok]).toEqual([true, true]);
  });
});

describe.for([
  ['a bind that is there', true],
  ['a bind of the same run', false],
])('through %s', ([, isThere]) => {
  /** `to` shows `from`. */
  function bound() {
    const place = site();
    const [from, to] = ['from', 'to'].map(place.dir);
    sh('cd "$1"; mount --make-shared .; printf old >from/f; mkdir from/e', place.root);
    if (isThere) sh('mount --bind "$1" "$2"', from, to);
    // One at a time, so that no order comes about by luck.
    const run = (states, more) =>
      place.run([...states, ...(isThere ? [] : [bind(from, to)])], { concurrency: 1, ...more });
    return { root: place.root, from, to, run };
  }

  test('a file is copied before it is removed', async () => {
    const { root, from, to, run } = bound();
    await run([absent({ path: `${from}/f` }), file({ path: `${root}/copy`, source: `${to}/f` })]);
    expect([read(`${root}/copy`), existsSync(`${from}/f`)]).toEqual(['old', false]);
  });

  test('a file is copied after it is written', async () => {
    const { root, from, to, run } = bound();
    const copy = file({ path: `${root}/copy`, source: `${from}/f` });
    await run([copy, file({ path: `${to}/f`, contents: 'new' })]);
    expect(read(`${root}/copy`)).toBe('new');
  });

  test('a copy follows the link that replaces its source', async () => {
    const { root, from, to, run } = bound();
    sh('printf other >"$1"/other', root);
    const link = symlink({ path: `${from}/f`, target: `${root}/other`, replace: true });
    await run([link, file({ path: `${root}/copy`, source: `${to}/f` })]);
    expect(read(`${root}/copy`)).toBe('other');
  });

  test('recurse, and a state that only sets a mode, take in a new file', async () => {
    const { from, to, run } = bound();
    const states = [
      directory({ path: `${from}/e`, recurse: { mode: true, fileMode: 0o640 } }),
      file({ path: `${from}/g`, mode: 0o600, create: false }),
      ...['e/f', 'g'].map((name) => file({ path: `${to}/${name}`, contents: 'x' })),
    ];
    expect(Object.values(statusesById(await run(states, DRY)))).not.toContain('unchanged');
    await run(states);
    const modes = ['e/f', 'g'].map((name) => statSync(`${from}/${name}`).mode & 0o777);
    expect(modes).toEqual([0o640, 0o600]);
  });

  test.for([
    ['directory', (path) => directory({ path })],
    ['parent', (path) => directory({ path: `${path}/sub`, parents: true })],
    ['link', (path) => symlink({ path, target: 'e' })],
  ])('a file waits for the %s on its way', async ([, make]) => {
    const { from, to, run } = bound();
    const report = await run([file({ path: `${from}/n/f`, contents: 'x' }), make(`${to}/n`)]);
    expect([report.ok, read(`${to}/n/f`)]).toEqual([true, 'x']);
  });

  test('nothing lands underneath a mount that propagates to the source', async () => {
    const { from, to, run } = bound();
    await run([file({ path: `${from}/e/f`, contents: 'x' }), tmpfs(`${to}/e`)]);
    expect(read(`${from}/e/f`)).toBe('x');
    sh('umount "$1"', `${to}/e`);
    expect(existsSync(`${from}/e/f`)).toBe(false);
  });
});

describe("keep's first pass", () => {
  async function firstPass({ root, fstab }, states) {
    const keeper = await keep(states, { fstab, runDir: `${root}/run`, retryMs: 60_000 });
    onTestFinished(() => keeper.close());
    return keeper.report;
  }

  test('ends only once a copy has followed the link that replaces its source', async () => {
    const place = site();
    const { root } = place;
    sh('cd "$1"; printf old >f; printf new >other', root);
    await firstPass(place, [
      symlink({ path: `${root}/f`, target: 'other', replace: true }),
      file({ path: `${root}/copy`, source: `${root}/f` }),
    ]);
    expect(read(`${root}/copy`)).toBe('new');
  });

  test('tries a failed state again at once when a mount has brought its path', async () => {
    const place = site();
    const path = `${place.root}/a/m`;
    const states = [directory({ path, mode: 0o700 }), tmpfs(path, { createTarget: true })];
    const { ok } = await firstPass(place, states);
    expect([ok, statSync(path).mode & 0o777]).toEqual([true, 0o700]);
  });
});

test('two passwords for one line of fstab contradict each other, and neither is shown', () => {
  const share = { source: '//127.0.0.1/share', target: '/mnt/share', fstype: 'cifs' };
  const states = ['hunter1', 'hunter2'].map((password, at) =>
    mounted({ ...share, id: `s${at}`, options: `user=ann,password=${password}`, persist: true }),
  );
  expect(() => validate(states)).toThrow(/^(?!.*hunter).*contradict each other.*the password of/);
});

test('a mount and an unmount that keep undoing each other end in a failure', async () => {
  const { root, run } = site();
  sh('cd "$1"; mkdir a; ln -s ../a a/l; mount -t tmpfs old a', root);
  const report = await run([
    bind(`${root}/a/l`, `${root}/a/l`, { createTarget: true }),
    unmounted({ target: `${root}/a`, recursive: true, removeTarget: true }),
  ]);
  expect(report.ok).toBe(false);
});

test('two first contents of one file contradict each other', async () => {
  const { root, run } = site();
  const path = `${root}/f`;
  const states = ['a', 'b'].map((id) => file({ id, path, contents: id, replace: false }));
  await expect(run(states)).rejects.toThrow(/contradict each other.*first contents/);
});

test('a link that would lead through itself is refused while its parents are missing', async () => {
  const { root, one } = site();
  const path = `${root}/a/d/l`;
  const result = await one(symlink({ path, target: `${path}/key`, parents: true }));
  expect(result.comment).toMatch(/leads through .* itself/);
  expect(lstatSync(`${root}/a`, { throwIfNoEntry: false })).toBeUndefined();
});

test('a link is not turned through itself', async () => {
  const { root, one } = site();
  sh('cd "$1"; mkdir a; ln -s ../a a/l', root);
  const result = await one(symlink({ path: `${root}/a/l/l`, target: 'other' }));
  expect(result.comment).toMatch(/leads through .* itself/);
  expect(readlinkSync(`${root}/a/l`)).toBe('../a');
});

test('a mount does not hide the link to its own target', async () => {
  const { root, one } = site();
  sh('cd "$1"; mkdir a; ln -s ../a a/l', root);
  const result = await one(tmpfs(`${root}/a/l`, { createTarget: true }));
  expect(result.comment).toContain(`through ${root}/a/l, which the mount would hide`);
  expect(await mountsAt(`${root}/a`)).toEqual([]);
  expect((await one(bind(`${root}/a`, `${root}/a/l`))).status).toBe('changed');
});

test('a kind with a place contradicts a file through a bind', async () => {
  const { root, run } = site();
  sh('cd "$1"; mkdir a b; mount --bind a b', root);
  const note = defineState({
    kind: 'note',
    fields: { path: field.absolutePath },
    place: ({ path }) => ({ path, role: 'entry' }),
    claims: () => ({ contents: 'note' }),
    observe: () => undefined,
    plan: () => [],
    act() {},
  });
  const states = [note({ path: `${root}/a/f` }), file({ path: `${root}/b/f`, contents: 'x' })];
  await expect(run(states)).rejects.toThrow(/contradict each other/);
});

test('a dry run refuses to remove a tree after a new mount in it', async () => {
  const { root, run, dir } = site();
  const mount = tmpfs(dir('a/m'));
  const removal = absent({ id: 'removal', path: `${root}/a`, recursive: true, requires: [mount] });
  const states = [mount, removal];
  const [dry, real] = [await run(states, DRY), await run(states)].map(statusesById);
  expect([dry.removal, real.removal]).toEqual(['ERR_MOUNT_CONFLICT', 'ERR_MOUNT_CONFLICT']);
});

describe.for([
  ['is there', true],
  ['the list makes', false],
])('through a bind that %s', ([, isBound]) => {
  test.for([
    ['before', (states) => states],
    ['after', (states) => states.toReversed()],
  ])('a file is not removed %s it is declared', async ([, ordered]) => {
    const { root, run } = site();
    sh('cd "$1"; mkdir a b; printf data >a/f', root);
    if (isBound) sh('cd "$1"; mount --bind a b', root);
    const states = ordered([
      bind(`${root}/a`, `${root}/b`),
      absent({ path: `${root}/b/f` }),
      file({ path: `${root}/a/f`, mode: 0o600 }),
    ]);
    const { results } = await run(states);
    expect(results.find(({ kind }) => kind === 'absent').error.message).toContain('contradict');
    expect(read(`${root}/a/f`)).toBe('data');
  });
});

test('what an unmounted bind hid is removed, and its source is kept', async () => {
  const { root, run } = site();
  sh('cd "$1"; mkdir a b; printf data >a/f; touch b/f; mount --bind a b', root);
  const states = [
    unmounted({ target: `${root}/b` }),
    absent({ path: `${root}/b/f` }),
    absent({ path: `${root}/b` }),
    directory({ path: `${root}/a` }),
    file({ path: `${root}/a/f`, mode: 0o600 }),
  ];
  expect([(await run(states, DRY)).ok, (await run(states)).ok]).toEqual([true, true]);
  expect([read(`${root}/a/f`), existsSync(`${root}/b`)]).toEqual(['data', false]);
});

test('a dry run foresees a mount through a link that a Salt file removes later', async () => {
  const { root, run } = site();
  sh('cd "$1"; mkdir -p real/m; ln -s real link', root);
  const sls = `mount: {mount.mounted: [name: ${root}/link/m, device: x, fstype: tmpfs, persist: False]}
unmount: {mount.unmounted: [name: ${root}/real/m]}
remove: {file.absent: [name: ${root}/link]}`;
  writeFileSync(`${root}/s.sls`, sls);
  const states = await loadStates(`${root}/s.sls`);
  expect(statusesById(await run(states, DRY)).unmount).toBe('would-change');
});
