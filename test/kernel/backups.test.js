// Lists that save a file before something overwrites, switches, unmounts or removes it.
import { existsSync, readdirSync } from 'node:fs';
import { absent, directory, file, mounted, symlink, unmounted } from 'hoststate';
import { describe, expect, test } from 'vitest';
import { soon } from '../beds/agent.js';
import { bind, DRY, ORDERS, read, siteWith, statusesById, tmpfs } from '../beds/lists.js';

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
    ['echo edited', 'changed'],
    ['echo Edited', 'ERR_INVALID_STATE'],
    ['true', 'ERR_INVALID_STATE'],
  ])('a source goes only if the copy that is not replaced is the same: %s', async (row) => {
    const { root, run } = siteWith(`${RELEASES}; ${row[0]} >copy`);
    const states = ordered([
      file({ path: `${root}/copy`, source: `${root}/r1/conf`, replace: false, mode: 0o600 }),
      removal(`${root}/r1`),
    ]);
    expect(statusesById(await run(states)).old).toBe(row[1]);
    expect(existsSync(`${root}/r1/conf`)).toBe(row[1] !== 'changed');
  });

  test('but one that the list has written goes', async () => {
    const { root, run } = siteWith('echo edited >conf');
    const seed = file({ path: `${root}/seed`, contents: 'default' });
    const copy = file({ path: `${root}/conf`, source: `${root}/seed`, replace: false });
    const { ok } = await run(
      ordered([seed, copy, absent({ path: `${root}/seed`, requires: [seed] })]),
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
