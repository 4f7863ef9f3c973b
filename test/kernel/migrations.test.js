// Lists that move data, or switch a link or a bind to a new place and remove the old.
import { existsSync, lstatSync } from 'node:fs';
import { absent, directory, file, mounted, symlink, unmounted } from 'hoststate';
import { describe, expect, test } from 'vitest';
import { soon } from '../beds/agent.js';
import { bind, DRY, modeOf, ORDERS, read, siteWith, statusesById, tmpfs } from '../beds/lists.js';

describe.for(ORDERS)('%s', ([, ordered]) => {
  const SWITCHES = {
    bind: (source, target, fields) => bind(source, target, { replace: true, ...fields }),
    link: (target, path, fields) => symlink({ path, target, replace: true, ...fields }),
  };

  const LIVE = [
    ['bind', 'mkdir data; mount --bind v1 data'],
    ['link', 'ln -s v1 data'],
  ];

  test.for(['bind', 'link'])('a file that was moved stays once a %s leads there', async (kind) => {
    const { root, run } = siteWith('mkdir data volume; echo only >data/db');
    const states = ordered([
      file({ id: 'copy', path: `${root}/volume/db`, source: `${root}/data/db` }),
      absent({ id: 'old', path: `${root}/data/db`, requires: ['copy'] }),
      SWITCHES[kind](`${root}/volume`, `${root}/data`, { requires: ['old'] }),
    ]);
    expect([(await run(states, DRY)).ok, (await run(states)).ok]).toEqual([true, true]);
    expect(await run(states)).toMatchObject({ ok: true, changed: false });
    expect(read(`${root}/data/db`)).toBe('only\n');
  });

  test.for(LIVE)('data is copied before its %s is switched to the copy', async ([kind, script]) => {
    const { root, run } = siteWith(`mkdir v1 v2; echo only >v1/db; ${script}`);
    const statesWith = (fields) =>
      ordered([
        file({ path: `${root}/v2/db`, source: `${root}/data/db`, ...fields }),
        SWITCHES[kind](`${root}/v2`, `${root}/data`),
        absent({ path: `${root}/v1`, recursive: true }),
      ]);
    expect((await run(statesWith({ user: 'no-such-user' }))).changed).toBe(false);
    expect([(await run(statesWith())).ok, (await run(statesWith())).changed]).toEqual([
      true,
      false,
    ]);
    expect([read(`${root}/data/db`), existsSync(`${root}/v1`)]).toEqual(['only\n', false]);
  });

  test.for(LIVE)('a backup through a %s comes before its switch', async ([kind, script]) => {
    const { root, run } = siteWith(`mkdir v1 v2; echo old >v1/db; echo new >v2/db; ${script}`);
    const states = ordered([
      file({ path: `${root}/backup`, source: `${root}/data/db`, replace: false }),
      SWITCHES[kind](`${root}/v2`, `${root}/data`),
      absent({ path: `${root}/v1`, recursive: true }),
    ]);
    expect((await run(states)).ok).toBe(true);
    expect([read(`${root}/backup`), existsSync(`${root}/v1`)]).toEqual(['old\n', false]);
  });

  test.for(LIVE)('a copy through a %s ends with the new contents', async ([kind, script]) => {
    const { root, run } = siteWith(
      `mkdir v1 v2; echo old >v1/f; echo new | tee v2/f >v2/g; ${script}`,
    );
    const states = ordered([
      ...['f', 'g'].map((name) =>
        file({ path: `${root}/${name}`, source: `${root}/data/${name}` }),
      ),
      SWITCHES[kind](`${root}/v2`, `${root}/data`),
      absent({ path: `${root}/v1`, recursive: true }),
    ]);
    expect([(await run(states)).ok, (await run(states)).changed]).toEqual([true, false]);
    expect([read(`${root}/f`), read(`${root}/g`)]).toEqual(['new\n', 'new\n']);
  });

  test.for(LIVE)('the old release stays while its %s is not switched', async ([kind, script]) => {
    const { root, run } = siteWith(`mkdir v1 v2; echo live >v1/app; ${script}`);
    await run(
      ordered([
        file({ id: 'new', path: `${root}/v2/app`, source: `${root}/missing` }),
        SWITCHES[kind](`${root}/v2`, `${root}/data`, { requires: ['new'] }),
        absent({ path: `${root}/v1`, recursive: true }),
      ]),
    );
    expect(read(`${root}/data/app`)).toBe('live\n');
  });

  test.for(LIVE)('a removal that clears the way spares the old %s', async ([kind, script]) => {
    const { root, run } = siteWith(`mkdir v1 v2; echo only >v1/db; ${script}`);
    const states = ordered([
      absent({ id: 'clear', path: `${root}/data/db` }),
      SWITCHES[kind](`${root}/v2`, `${root}/data`, { requires: ['clear'] }),
    ]);
    expect([(await run(states)).ok, read(`${root}/v1/db`)]).toEqual([true, 'only\n']);
  });

  test('a file is copied to a volume before that hides it, but only once', async () => {
    const { root, run, shell } = siteWith('mkdir data volume; echo old >data/db');
    const states = ordered([
      file({ path: `${root}/volume/db`, source: `${root}/data/db` }),
      bind(`${root}/volume`, `${root}/data`),
    ]);
    expect([(await run(states)).ok, read(`${root}/data/db`)]).toEqual([true, 'old\n']);
    shell('echo new >data/db; umount data');
    expect([(await run(states)).ok, read(`${root}/data/db`)]).toEqual([true, 'new\n']);
  });

  test.for(['required', 'not required'])(
    "what a move left underneath does not replace the volume's file: %s",
    async (how) => {
      const { root, run, shell } = siteWith('mkdir data volume; echo old >data/db');
      const states = ordered([
        file({ id: 'copy', path: `${root}/volume/db`, source: `${root}/data/db`, mode: 0o600 }),
        bind(`${root}/volume`, `${root}/data`, {
          id: 'mount',
          requires: how === 'required' ? ['copy'] : [],
        }),
      ]);
      await run(states);
      shell('echo new >data/db; chmod 644 data/db; umount data');
      expect(statusesById(await run(states, DRY)).copy).toBe('would-change');
      const { ok, results } = await run(states);
      expect([ok, read(`${root}/data/db`), modeOf(`${root}/data/db`)]).toEqual([
        true,
        'new\n',
        0o600,
      ]);
      expect(results.flatMap(({ warnings }) => warnings)).toEqual([
        expect.stringMatching(/both are kept/),
      ]);
    },
  );

  test('nor if the volume is mounted elsewhere for the move', async (context) => {
    const { root, run, shell, image } = siteWith('mkdir data stage; echo old >data/db');
    const source = image(context, 'ext4');
    const states = ordered([
      mounted({ source, target: `${root}/stage` }),
      file({ id: 'copy', path: `${root}/stage/db`, source: `${root}/data/db` }),
      mounted({ source, target: `${root}/data`, requires: ['copy'] }),
    ]);
    await run(states);
    shell('echo new >data/db; umount data stage');
    expect([(await run(states)).ok, read(`${root}/data/db`)]).toEqual([true, 'new\n']);
  });

  test('a file is moved to a volume and bound back', async () => {
    const { root, run, shell } = siteWith('mkdir volume; echo only >db');
    const states = ordered([
      file({ path: `${root}/volume/db`, source: `${root}/db` }),
      bind(`${root}/volume/db`, `${root}/db`),
    ]);
    expect((await run(states)).ok).toBe(true);
    shell('echo more >>db; umount db');
    expect([(await run(states)).ok, read(`${root}/db`)]).toEqual([true, 'only\nmore\n']);
  });

  test.for([
    [{}, 'changed', 'new/db'],
    [{ replace: false }, 'ERR_INVALID_STATE', 'old/db'],
  ])('a write between a copy and the removal is kept: %j', async ([fields, status, holder]) => {
    const { root, run, shell } = siteWith('mkdir old new; echo first >old/db');
    const states = ordered([
      file({ id: 'copy', path: `${root}/new/db`, source: `${root}/old/db`, ...fields }),
      absent({ id: 'old', path: `${root}/old`, recursive: true }),
    ]);
    let writes = 0;
    const onStart = ({ id }) => id === 'old' && writes++ === 0 && shell('echo last >>old/db');
    expect(statusesById(await run(states, { onStart })).old).toBe(status);
    expect(read(`${root}/${holder}`)).toBe('first\nlast\n');
  });

  test.for(['unmounted', 'replaced'])('an image is removed once it is %s', async (how, context) => {
    const { root, run, shell, image } = siteWith('mkdir data');
    const [old, source] = [image(context, 'ext4', 'old'), image(context, 'ext4', 'new')];
    shell('mount old.img data');
    const target = `${root}/data`;
    const mount =
      how === 'unmounted' ? unmounted({ target }) : mounted({ source, target, replace: true });
    const started = [];
    const onStart = ({ kind }) => started.push(kind);
    const { ok } = await run(ordered([mount, absent({ path: old })]), { onStart });
    expect([ok, started.at(-1), existsSync(old)]).toEqual([true, 'absent', false]);
  });

  test('a volume that was down is not removed while a file is to be saved from it', async () => {
    const { root, run } = siteWith('mkdir data volume; echo only >volume/db');
    await run(
      ordered([
        file({ path: `${root}/db`, source: `${root}/data/db` }),
        unmounted({ target: `${root}/data` }),
        absent({ path: `${root}/volume`, recursive: true }),
      ]),
    );
    expect(read(`${root}/volume/db`)).toBe('only\n');
  });

  test.for(LIVE)(
    'a write between a copy and the switch of its %s is kept',
    async ([kind, script]) => {
      const { root, run, shell } = siteWith(`mkdir v1 v2; echo first >v1/db; ${script}`);
      const states = ordered([
        file({ path: `${root}/v2/db`, source: `${root}/data/db` }),
        SWITCHES[kind](`${root}/v2`, `${root}/data`, { id: 'switch' }),
        absent({ path: `${root}/v1`, recursive: true }),
      ]);
      let writes = 0;
      const onStart = ({ id }) => id === 'switch' && writes++ === 0 && shell('echo last >>data/db');
      expect([(await run(states, { onStart })).ok, read(`${root}/v2/db`)]).toEqual([
        true,
        'first\nlast\n',
      ]);
    },
  );

  test('a write between a copy and the unmount of its tmpfs is kept', async () => {
    const { root, run, shell } = siteWith('mkdir t; mount -t tmpfs t t; echo first >t/db');
    const states = ordered([
      file({ path: `${root}/db`, source: `${root}/t/db` }),
      unmounted({ id: 'off', target: `${root}/t` }),
    ]);
    let writes = 0;
    const onStart = ({ id }) => id === 'off' && writes++ === 0 && shell('echo last >>t/db');
    expect([(await run(states, { onStart })).ok, read(`${root}/db`)]).toEqual([
      true,
      'first\nlast\n',
    ]);
  });

  test('a keeper copies a file that was saved in the place of its link', async () => {
    const { root, kept, shell } = siteWith('mkdir volume; echo 0 >db');
    await kept(
      ordered([
        file({ path: `${root}/volume/db`, source: `${root}/db` }),
        symlink({ path: `${root}/db`, target: 'volume/db', replace: true }),
      ]),
    );
    for (const text of ['1', '2', '3']) {
      shell(`echo ${text} >saved; mv saved db`);
      await soon(() => lstatSync(`${root}/db`).isSymbolicLink()).toBe(true);
      expect(read(`${root}/volume/db`)).toBe(`${text}\n`);
    }
  });

  test('a move that finds two versions removes neither', async () => {
    const { root, run } = siteWith('mkdir data volume; echo one >data/db; echo two >volume/db');
    const states = ordered([
      file({ id: 'copy', path: `${root}/volume/db`, source: `${root}/data/db` }),
      absent({ id: 'old', path: `${root}/data/db`, requires: ['copy'] }),
      bind(`${root}/volume`, `${root}/data`, { requires: ['old'] }),
    ]);
    for (const options of [DRY, {}])
      expect(statusesById(await run(states, options)).copy).toBe('ERR_INVALID_STATE');
    expect([read(`${root}/data/db`), read(`${root}/volume/db`)]).toEqual(['one\n', 'two\n']);
  });

  test.for(['bind', 'link'])(
    'the old place stays if its %s was down for the move',
    async (kind) => {
      const { root, run } = siteWith('mkdir v1 v2; echo only >v1/db');
      const states = ordered([
        file({ path: `${root}/v2/db`, source: `${root}/data/db` }),
        SWITCHES[kind](`${root}/v2`, `${root}/data`, kind === 'bind' && { createTarget: true }),
        absent({ path: `${root}/v1`, recursive: true }),
      ]);
      expect([(await run(states)).ok, (await run(states)).ok]).toEqual([false, false]);
      expect(read(`${root}/v1/db`)).toBe('only\n');
    },
  );

  test.for(LIVE)('a %s is not switched to a release that is incomplete', async ([kind, script]) => {
    const { root, run, shell } = siteWith(`mkdir v1 v2; echo live >v1/app; ${script}`);
    const states = ordered([
      file({ path: `${root}/v2/app`, source: `${root}/built` }),
      SWITCHES[kind](`${root}/v2`, `${root}/data`),
      absent({ path: `${root}/v1`, recursive: true }),
    ]);
    expect([(await run(states)).changed, read(`${root}/data/app`)]).toEqual([false, 'live\n']);
    shell('echo next >built');
    expect([(await run(states)).ok, read(`${root}/data/app`)]).toEqual([true, 'next\n']);
  });

  test.for([
    ['a link', 'ln -s ../stage/conf app/conf', 'app/conf'],
    ['a directory', 'echo old >app/conf', 'app'],
  ])('a copy in the place of %s stays once its source is gone', async ([, script, cleared]) => {
    const { root, run } = siteWith(`mkdir app stage; echo only >stage/conf; ${script}`);
    const copy = { path: `${root}/app/conf`, source: `${root}/stage/conf`, parents: true };
    const states = ordered([
      absent({ id: 'clear', path: `${root}/${cleared}`, recursive: true }),
      file({ ...copy, requires: ['clear'] }),
      absent({ path: `${root}/stage`, recursive: true }),
    ]);
    expect((await run(states)).ok).toBe(true);
    for (const options of [DRY, {}])
      expect(statusesById(await run(states, options)).clear).toBe('ERR_INVALID_STATE');
    expect(read(`${root}/app/conf`)).toBe('only\n');
  });

  test("a placeholder underneath a mount does not replace the volume's file", async () => {
    const { root, run, shell } = siteWith('mkdir www volume; echo real >volume/index');
    const states = ordered([
      file({ id: 'placeholder', path: `${root}/www/index`, contents: 'offline' }),
      bind(`${root}/volume`, `${root}/www`, { requires: ['placeholder'] }),
    ]);
    expect([(await run(states)).ok, (await run(states)).changed]).toEqual([true, false]);
    expect(shell('cat www/index; umount www; cat www/index').trim()).toBe('real\noffline');
  });

  test('what the mount of / requires is run', async () => {
    const { root, run, shell } = siteWith('echo old | tee f >g');
    const states = ordered([
      absent({ id: 'removal', path: `${root}/f` }),
      file({ id: 'file', path: `${root}/g`, contents: 'new' }),
      mounted({
        target: '/',
        fstype: shell('findmnt -no FSTYPE /').trim(),
        requires: ['removal', 'file'],
      }),
    ]);
    const foreseen = { removal: 'would-change', file: 'would-change' };
    expect(statusesById(await run(states, DRY))).toMatchObject(foreseen);
  });

  test('a mount point that is made anew gives its mode to the mount in one run', async () => {
    const { root, run } = siteWith('mkdir other volume; ln -s other data');
    const path = `${root}/data`;
    await run(
      ordered([
        absent({ id: 'old', path }),
        directory({ id: 'point', path, mode: 0o750, requires: ['old'] }),
        bind(`${root}/volume`, path, { requires: ['point'] }),
      ]),
    );
    expect(modeOf(`${root}/volume`)).toBe(0o750);
  });

  test('a mount point and its mount keep different modes', async () => {
    const { root, run } = siteWith(':');
    const path = `${root}/data`;
    const states = ordered([
      directory({ id: 'point', path, mode: 0o555 }),
      tmpfs(path, { id: 'mount', requires: ['point'] }),
      directory({ id: 'root', path, mode: 0o770, requires: ['mount'] }),
    ]);
    expect([(await run(states)).ok, (await run(states)).changed]).toEqual([true, false]);
    expect(modeOf(path)).toBe(0o770);
  });
});
