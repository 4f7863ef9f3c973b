// Lists that save a file before something overwrites, switches, unmounts or removes it.
import { existsSync, readdirSync } from 'node:fs';
import { absent, directory, file, mounted, symlink, unmounted } from 'hoststate';
import { describe, expect, test } from 'vitest';
import { soon } from '../beds/agent.js';
import { bind, DRY, modeOf, ORDERS, read, siteWith, statusesById, tmpfs } from '../beds/lists.js';

const RELEASES = 'mkdir r1 r2; echo edited >r1/conf; echo default >r2/conf';
const removal = (path) => absent({ id: 'old', path, recursive: true });
const warningsOf = ({ results }) => results.flatMap(({ warnings }) => warnings);

describe.for(ORDERS)('%s', ([, ordered]) => {
  const CHANGES = {
    'a link': ['ln -s r1 cur', (root) => [symlink, { path: `${root}/cur`, target: 'r2' }]],
    'a link in its place': [
      'cp -r r1 cur',
      (root) => [symlink, { path: `${root}/cur/conf`, target: '../r2/conf', replace: true }],
    ],
    'a bind': [
      'mkdir cur; mount --bind r1 cur',
      (root) => [
        mounted,
        { source: `${root}/r2`, target: `${root}/cur`, options: 'bind', replace: true },
      ],
    ],
    'a file': [
      'cp -r r1 cur',
      (root) => [file, { path: `${root}/cur/conf`, contents: 'default\n' }],
    ],
  };
  const backedUp = (name) => {
    const [script, change] = CHANGES[name];
    const site = siteWith(`${RELEASES}; echo older >backup; ${script}`);
    const [kind, fields] = change(site.root);
    const copy = file({ path: `${site.root}/backup`, source: `${site.root}/cur/conf` });
    return { ...site, states: [copy, kind({ ...fields, requires: [copy] })] };
  };

  test.for(Object.keys(CHANGES))('a backup outlasts %s that requires it', async (name) => {
    const { root, run, states } = backedUp(name);
    const all = ordered([...states, removal(`${root}/r1`)]);
    expect((await run(all)).ok).toBe(true);
    expect(await run(all)).toMatchObject({ ok: true, changed: false });
    expect([read(`${root}/backup`), read(`${root}/cur/conf`)]).toEqual(['edited\n', 'default\n']);
  });

  test('a keeper saves each edit that it repairs', async () => {
    const { root, shell, kept, states } = backedUp('a file');
    await kept(ordered(states));
    shell('echo again >new; mv new cur/conf');
    const both = () => [read(`${root}/backup`), read(`${root}/cur/conf`)];
    await soon(both).toEqual(['again\n', 'default\n']);
  });

  test('a backup needs no source in the new release', async () => {
    const { root, run, shell, states } = backedUp('a link');
    shell('rm r2/conf');
    expect([(await run(ordered(states))).ok, read(`${root}/backup`)]).toEqual([true, 'edited\n']);
  });

  test('a backup waits for a change that no look could foresee', async () => {
    const { root, run } = siteWith('echo v1 >conf');
    const statesOf = (contents) => {
      const copy = file({ id: 'copy', path: `${root}/backup`, source: `${root}/conf` });
      const staged = file({ path: `${root}/staged`, contents, requires: [copy] });
      const conf = file({ path: `${root}/conf`, source: `${root}/staged`, requires: [staged] });
      return ordered([copy, staged, conf, absent({ path: `${root}/staged`, requires: [conf] })]);
    };
    for (const [contents, saved, status] of [
      ['v2', 'v1\n', 'changed'],
      ['v2', 'v1\n', 'unchanged'],
      ['v3', 'v2', 'changed'],
    ]) {
      expect(statusesById(await run(statesOf(contents), DRY)).copy).toBe('would-change');
      expect(statusesById(await run(statesOf(contents))).copy).toBe(status);
      expect([read(`${root}/conf`), read(`${root}/backup`)]).toEqual([contents, saved]);
    }
  });

  test('two generations start on a new host, and turn only with a change', async () => {
    const { root, run } = siteWith('true');
    const held = (name) => existsSync(`${root}/${name}`) && read(`${root}/${name}`);
    const seen = [];
    for (const contents of ['a', 'a', 'b', 'c', 'c', 'd']) {
      const older = file({ path: `${root}/2`, source: `${root}/1` });
      const old = file({ path: `${root}/1`, source: `${root}/0`, requires: [older] });
      const conf = file({ path: `${root}/0`, contents, requires: [old] });
      expect((await run(ordered([older, old, conf]))).ok).toBe(true);
      seen.push([0, 1, 2].map(held).filter(Boolean).join(''));
    }
    expect(seen).toEqual(['aaa', 'aaa', 'baa', 'cba', 'cba', 'dcb']);
  });

  test('a backup is as private as the version that it holds', async () => {
    const { root, run } = siteWith('echo shipped >conf');
    for (const contents of ['secret1', 'secret2']) {
      const copy = file({ path: `${root}/backup`, source: `${root}/conf` });
      await run(
        ordered([copy, file({ path: `${root}/conf`, contents, mode: 0o600, requires: [copy] })]),
      );
    }
    expect([read(`${root}/backup`), modeOf(`${root}/backup`)]).toEqual(['secret1', 0o600]);
  });

  test('a backup of fstab is renewed for each edit of a line', async () => {
    const { root, run, fstab } = siteWith('mkdir v; echo "# mine" >fstab');
    const versions = ['# mine\n'];
    for (const options of ['size=1m', 'size=1m', 'size=2m', 'size=2m']) {
      const copy = file({ path: `${root}/backup`, source: fstab });
      await run(ordered([copy, tmpfs(`${root}/v`, { options, persist: true, requires: [copy] })]));
      if (read(fstab) !== versions.at(-1)) versions.push(read(fstab));
      expect(read(`${root}/backup`)).toBe(versions.at(-2));
    }
    expect(versions).toHaveLength(3);
  });

  test('a backup that is not renewed gets its mode', async () => {
    const { root, run } = siteWith('printf new >conf; echo old >backup');
    const copy = file({ path: `${root}/backup`, source: `${root}/conf`, mode: 0o600 });
    const states = ordered([
      copy,
      file({ path: `${root}/conf`, contents: 'new', requires: [copy] }),
    ]);
    expect([(await run(states)).ok, (await run(states)).changed]).toEqual([true, false]);
    expect([read(`${root}/backup`), modeOf(`${root}/backup`)]).toEqual(['old\n', 0o600]);
  });

  test('behind a link, a backup says that it does not follow its source', async () => {
    const { run, states } = backedUp('a link');
    await run(ordered(states));
    expect(warningsOf(await run(ordered(states)))).toEqual([
      expect.stringMatching(/differs from its source/),
    ]);
  });

  test.for([
    ['missing', true],
    ['r1', false],
  ])('a source that was saved may be gone, beside a removal of %s: %s', async ([name, ok]) => {
    const { root, run } = siteWith(`${RELEASES}; mkdir cur; echo saved >backup`);
    const copy = file({ path: `${root}/backup`, source: `${root}/cur/conf` });
    const mount = bind(`${root}/r2`, `${root}/cur`, { requires: [copy] });
    const old = absent({ path: `${root}/${name}`, recursive: true, requires: [mount] });
    expect((await run(ordered([copy, mount, old]))).ok).toBe(ok);
    expect([read(`${root}/backup`), read(`${root}/r1/conf`)]).toEqual(['saved\n', 'edited\n']);
  });

  test('a backup outlasts the unmount that requires it', async () => {
    const { root, run } = siteWith(
      'mkdir v; echo under >v/db; mount -t tmpfs v v; echo live >v/db',
    );
    const copy = file({ path: `${root}/backup`, source: `${root}/v/db` });
    const states = ordered([copy, unmounted({ target: `${root}/v`, requires: [copy] })]);
    expect([(await run(states)).ok, (await run(states)).changed]).toEqual([true, false]);
    expect(read(`${root}/backup`)).toBe('live\n');
  });

  test('a copy from a volume that lacks its source fails, beside an older copy', async () => {
    const { root, run } = siteWith('mkdir v disk; echo older >copy');
    const mount = bind(`${root}/disk`, `${root}/v`);
    const copy = file({ id: 'copy', path: `${root}/copy`, source: `${root}/v/db` });
    const down = unmounted({ target: `${root}/v`, requires: [mount, copy] });
    expect(statusesById(await run(ordered([mount, copy, down]))).copy).toBe('ENOENT');
  });

  test('a file is not overwritten while the volume for its backup is missing', async () => {
    const { root, run } = siteWith('mkdir v; echo only >conf');
    const copy = file({ id: 'copy', path: `${root}/v/backup`, source: `${root}/conf` });
    const conf = file({ path: `${root}/conf`, contents: 'new', requires: [copy] });
    const report = await run(
      ordered([copy, conf, unmounted({ target: `${root}/v`, requires: [conf] })]),
    );
    expect([statusesById(report).copy, read(`${root}/conf`)]).toEqual([
      'ERR_NOT_MOUNTED',
      'only\n',
    ]);
  });

  const roundTrip = (root, change, fields) => {
    const copy = file({ path: `${root}/backup`, source: `${root}/cur/conf` });
    const turn = change({ requires: [copy] });
    const back = { path: `${root}/cur/conf`, source: `${root}/backup`, requires: [turn] };
    return ordered([copy, turn, file({ ...back, ...fields })]);
  };

  test('a file is carried from release to release, with its edits', async () => {
    const { root, run, shell } = siteWith(`${RELEASES}; mkdir r3; ln -s r1 cur`);
    const to = (target) =>
      roundTrip(root, (more) => symlink({ path: `${root}/cur`, target, ...more }));
    expect([(await run(to('r2'))).ok, read(`${root}/r2/conf`)]).toEqual([true, 'edited\n']);
    shell('echo again >cur/conf');
    expect(await run(to('r2'))).toMatchObject({ ok: true, changed: false });
    expect([(await run(to('r3'))).ok, read(`${root}/r3/conf`)]).toEqual([true, 'again\n']);
  });

  test('a restore that has failed leaves its backup whole', async () => {
    const { root, run } = siteWith(`${RELEASES}; ln -s r1 cur`);
    const link = (more) => symlink({ path: `${root}/cur`, target: 'r2', ...more });
    await run(roundTrip(root, link, { user: 'no-such-user' }));
    const report = await run(roundTrip(root, link));
    expect(warningsOf(report)).toEqual([expect.stringMatching(/both are kept/)]);
    expect(read(`${root}/backup`)).toBe('edited\n');
  });

  test.for(['apply', 'keep'])(
    'by %s, no restore replaces what a volume has gained',
    async (way) => {
      const { root, run, shell, kept } = siteWith('mkdir cur disk; echo first >cur/conf');
      const states = roundTrip(root, (more) => bind(`${root}/disk`, `${root}/cur`, more));
      expect([(await run(states)).ok, read(`${root}/disk/conf`)]).toEqual([true, 'first\n']);
      shell('echo newer >cur/conf; umount cur');
      const report = way === 'keep' ? (await kept(states)).report : await run(states);
      expect([report.ok, read(`${root}/cur/conf`)]).toEqual([true, 'newer\n']);
    },
  );

  test('a move by a link says that it has kept two versions', async () => {
    const { root, run } = siteWith(`${RELEASES}; ln -s r1 cur`);
    const report = await run(
      ordered([
        file({ path: `${root}/r2/conf`, source: `${root}/cur/conf` }),
        symlink({ path: `${root}/cur`, target: 'r2' }),
      ]),
    );
    expect(warningsOf(report)).toEqual([expect.stringMatching(/both are kept/)]);
    expect([read(`${root}/r1/conf`), read(`${root}/cur/conf`)]).toEqual(['edited\n', 'default\n']);
  });

  test('a link is not switched to a release that could not be mounted', async () => {
    const { root, run } = siteWith(`${RELEASES}; ln -s r1 cur`);
    await run(
      ordered([
        mounted({ source: `${root}/missing.img`, target: `${root}/r3`, createTarget: true }),
        symlink({ path: `${root}/cur`, target: 'r3' }),
        removal(`${root}/r1`),
      ]),
    );
    expect(read(`${root}/cur/conf`)).toBe('edited\n');
  });

  test.for([
    ['another tmpfs', (root, fields) => tmpfs(`${root}/data`, fields)],
    ['the copy', (root, fields) => bind(`${root}/new`, `${root}/data`, fields)],
  ])('a tmpfs is saved before it makes room for %s', async ([, next]) => {
    const { root, run } = siteWith(
      'mkdir data new; echo stale >new/db; mount -t tmpfs old data; echo only >data/db',
    );
    const down = unmounted({ target: `${root}/data` });
    const copy = file({ path: `${root}/new/db`, source: `${root}/data/db` });
    const { ok } = await run(ordered([copy, down, next(root, { requires: [down] })]));
    expect([ok, read(`${root}/new/db`)]).toEqual([true, 'only\n']);
  });

  test('an overlay is saved, and then mounted on a new upper layer', async () => {
    const { root, run, shell } = siteWith('mkdir low up work m; echo shipped >low/f');
    const options = `lowerdir=${root}/low,upperdir=${root}/up,workdir=${root}/work`;
    shell(`mount -t overlay overlay -o ${options} m; echo edited >m/f`);
    const down = unmounted({ target: `${root}/m` });
    const states = ordered([
      file({ path: `${root}/backup`, source: `${root}/m/f`, replace: false }),
      down,
      removal(`${root}/up`),
      directory({ path: `${root}/up`, requires: ['old'] }),
      mounted({ target: `${root}/m`, fstype: 'overlay', options, requires: [down] }),
    ]);
    expect([(await run(states, DRY)).ok, (await run(states)).ok]).toEqual([true, true]);
    expect([read(`${root}/backup`), read(`${root}/m/f`)]).toEqual(['edited\n', 'shipped\n']);
  });

  test.for([
    ['a move', 'echo edited', 'changed'],
    ['a move', 'echo Edited', 'ERR_INVALID_STATE'],
    ['a default', 'echo Edited', 'changed'],
    ['a default', 'true', 'ERR_INVALID_STATE'],
  ])('the source of %s that is not replaced, after %s: %s', async ([what, script, status]) => {
    const { root, run } = siteWith(`${RELEASES}; ${script} >r2/conf`);
    const states = ordered([
      file({ path: `${root}/r2/conf`, source: `${root}/r1/conf`, replace: false, mode: 0o600 }),
      removal(`${root}/r1`),
      ...(what === 'a move' ? [symlink({ path: `${root}/cur`, target: 'r2' })] : []),
    ]);
    expect(statusesById(await run(states)).old).toBe(status);
    expect(existsSync(`${root}/r1/conf`)).toBe(status !== 'changed');
  });

  test('but one that the list has written goes', async () => {
    const { root, run } = siteWith('echo edited >conf');
    const seed = file({ path: `${root}/seed`, contents: 'default' });
    const copy = file({ path: `${root}/conf`, source: `${root}/seed`, replace: false });
    const link = symlink({ path: `${root}/link`, target: 'conf' });
    const { ok } = await run(
      ordered([seed, copy, link, absent({ path: `${root}/seed`, requires: [seed] })]),
    );
    expect([ok, read(`${root}/conf`), existsSync(`${root}/seed`)]).toEqual([
      true,
      'edited\n',
      false,
    ]);
  });

  test('what an unmount requires is done on the volume, and never underneath', async () => {
    const { root, run } = siteWith(
      'mkdir disk v; echo hidden | tee v/cache >v/db; touch disk/cache; mount --bind disk v',
    );
    const work = [
      absent({ path: `${root}/v/cache` }),
      file({ path: `${root}/v/db`, contents: 'saved' }),
    ];
    const states = ordered([...work, unmounted({ target: `${root}/v`, requires: work })]);
    const [first, second] = [await run(states), await run(states)];
    expect([first.ok, warningsOf(first), second.changed]).toEqual([true, [], false]);
    expect(warningsOf(second)).toEqual([expect.stringMatching(/^nothing is mounted at/)]);
    expect([readdirSync(`${root}/disk`), read(`${root}/disk/db`)]).toEqual([['db'], 'saved']);
    expect([read(`${root}/v/cache`), read(`${root}/v/db`)]).toEqual(['hidden\n', 'hidden\n']);
  });

  test('a source stays if the volume for its copy is not there', async () => {
    const { root, run } = siteWith(`${RELEASES}; mkdir v`);
    const statesWith = (fields) => {
      const copy = file({
        id: 'copy',
        path: `${root}/v/conf`,
        source: `${root}/r1/conf`,
        ...fields,
      });
      const down = unmounted({ target: `${root}/v`, requires: [copy] });
      return ordered([copy, down, removal(`${root}/r1`)]);
    };
    expect(statusesById(await run(statesWith())).old).toBe('ERR_INVALID_STATE');
    const needing = statesWith({ needsMount: [`${root}/v`] });
    expect(statusesById(await run(needing)).copy).toBe('ERR_NOT_MOUNTED');
    expect([readdirSync(`${root}/v`), read(`${root}/r1/conf`)]).toEqual([[], 'edited\n']);
  });

  test('a staged move writes nothing underneath its stage after a boot', async (context) => {
    const { root, run, shell, image } = siteWith('mkdir data stage; echo old >data/db');
    const source = image(context, 'ext4');
    const stage = mounted({ source, target: `${root}/stage` });
    const copy = file({ path: `${root}/stage/db`, source: `${root}/data/db` });
    const down = unmounted({ target: `${root}/stage`, requires: [stage] });
    const up = mounted({ source, target: `${root}/data`, requires: [down] });
    const states = ordered([stage, copy, down, up]);
    expect([(await run(states)).ok, read(`${root}/data/db`)]).toEqual([true, 'old\n']);
    shell('echo new >data/db; umount data');
    expect((await run(states)).ok).toBe(true);
    expect([readdirSync(`${root}/stage`), read(`${root}/data/db`)]).toEqual([[], 'new\n']);
  });

  test('a dry run does not wait for the loop device that it would free', async (context) => {
    const { root, run, shell, image } = siteWith('mkdir v');
    const source = image(context, 'ext4');
    shell(`mount -o loop ${source} v`);
    const down = unmounted({ target: `${root}/v` });
    const copy = file({ id: 'copy', path: `${root}/copy.img`, source, requires: [down] });
    expect(statusesById(await run(ordered([down, copy]), DRY)).copy).toBe('would-change');
  });
});
