// What follows from where the paths of a list really lead.
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import {
  absent,
  defineState,
  directory,
  field,
  file,
  inspectEntry,
  keep,
  mounted,
  readContents,
  symlink,
  unmounted,
  validate,
  writeContents,
} from 'hoststate';
import { loadStates } from 'hoststate/sls';
import { describe, expect, onTestFinished, test } from 'vitest';
import { soon } from '../beds/agent.js';
import { sh } from '../beds/kernel.js';
import { site } from '../beds/mounts.js';

const read = (path) => readFileSync(path, 'utf8');
const statuses = ({ results }) => results.map(({ status }) => status);
const tmpfs = (target, fields) => mounted({ target, source: 'tmpfs', fstype: 'tmpfs', ...fields });
const failing = (target) => tmpfs(target, { options: 'size=nonsense' });
const ORDERS = [
  ['in order', (states) => states],
  ['in reverse', (states) => states.toReversed()],
];
/** What lies on the scratch filesystem itself, whatever is mounted over it. */
function underneath(root, name) {
  const script =
    'mkdir -p "$1/raw"; mount --bind "$1" "$1/raw"; ls -A "$1/raw/$2"; umount "$1/raw"';
  return sh(script, root, name).split('\n').filter(Boolean);
}

async function keeping({ root, fstab }, states, options) {
  const timersOff = { probeIntervalMs: Infinity, fullPassMs: Infinity };
  const keeper = await keep(states, { fstab, runDir: `${root}/run`, ...timersOff, ...options });
  onTestFinished(() => keeper.close());
  return keeper;
}

describe.for(ORDERS)('%s', ([, ordered]) => {
  test('a file waits for every unmount above it, also of a mount that another hides', async () => {
    const { root, run } = site();
    sh('cd "$1"; mkdir -p a/d; mount -t tmpfs inner a/d; mount -t tmpfs outer a', root);
    const unmounts = ['a', 'a/d'].map((name) => unmounted({ target: `${root}/${name}` }));
    await run(ordered([...unmounts, file({ path: `${root}/a/d/f`, contents: 'kept' })]));
    expect([sh('findmnt "$1" || :', `${root}/a/d`), read(`${root}/a/d/f`)]).toEqual(['', 'kept']);
  });

  test('nothing is copied within a mount that goes with its mount point', async () => {
    const { root, run } = site();
    sh('cd "$1"; mkdir m; mount -t tmpfs old m; touch m/f; mkdir peek; mount --bind m peek', root);
    const gone = unmounted({ target: `${root}/m`, removeTarget: true });
    await run(ordered([gone, file({ path: `${root}/m/copy`, source: `${root}/m/f` })]));
    expect(readdirSync(`${root}/peek`)).toEqual(['f']);
  });

  test('a state waits for a mount that propagates to above its path', async () => {
    const { root, run } = site();
    sh('cd "$1"; mount --make-shared .; mkdir a b; mount --bind a b', root);
    await run(ordered([tmpfs(`${root}/a`), file({ path: `${root}/b/f`, contents: 'x' })]));
    sh('umount "$1"', `${root}/a`);
    expect(readdirSync(`${root}/a`)).toEqual([]);
  });

  test('a bind is made after the mounts below its source', async () => {
    const { root, run } = site();
    sh('cd "$1"; mkdir -p from/sub to', root);
    const bind = mounted({ source: `${root}/from`, target: `${root}/to`, options: 'rbind' });
    await run(ordered([bind, tmpfs(`${root}/from/sub`)]));
    expect(sh('findmnt -no FSTYPE "$1"', `${root}/to/sub`)).toBe('tmpfs\n');
  });

  test.for(['srv/data/tmp', 'other/../srv/data/tmp', 'tmp-link/../tmp'])(
    'absent of %s waits for the mount that it really lies on',
    async (spelling) => {
      const { root, run } = site();
      sh(
        'cd "$1"; mkdir -p var/srv/data/{tmp,x} other; touch var/srv/data/tmp/f; ln -s var/srv srv',
        root,
      );
      sh('cd "$1"; ln -s srv/data/x tmp-link; mkdir -p disk/{tmp,x}', root);
      const report = await run(
        ordered([
          mounted({ source: `${root}/disk`, target: `${root}/var/srv/data`, options: 'bind' }),
          absent({ path: `${root}/${spelling}`, recursive: true }),
        ]),
      );
      expect(statuses(report)).toEqual(['changed', 'changed']);
      expect(underneath(root, 'var/srv/data/tmp')).toEqual(['f']);
      expect(readdirSync(`${root}/disk`)).toEqual(['x']);
    },
  );

  test('a file that a declared link leads below a failed mount is skipped', async () => {
    const { root, run, dir } = site();
    const conf = file({ path: `${root}/cur/conf`, contents: 'x' });
    const report = await run(
      ordered([failing(dir('m')), symlink({ path: `${root}/cur`, target: 'm' }), conf]),
    );
    expect(report.results.find(({ id }) => id === conf.id).status).toBe('skipped');
    expect(readdirSync(`${root}/m`)).toEqual([]);
  });

  test('a link that only a mount reveals is followed too', async () => {
    const { root, run, dir } = site();
    symlinkSync(dir('n'), `${dir('disk')}/link`);
    const bind = mounted({ source: `${root}/disk`, target: dir('m'), options: 'bind' });
    await run(
      ordered([bind, failing(`${root}/n`), file({ path: `${root}/m/link/f`, contents: 'x' })]),
    );
    expect(readdirSync(`${root}/n`)).toEqual([]);
  });

  test.for([
    ['itself', 'stage/key'],
    ['a link', 'link/key'],
    ['a bind', 'view/key'],
    ['a link on a mount to come', 'm/link/key'],
  ])('a source that is named by %s is copied before it is removed', async ([, source]) => {
    const { root, run } = site();
    sh(
      'cd "$1"; mkdir stage view disk m; echo k >stage/key; ln -s stage link; ln -s "$1/stage" disk/link',
      root,
    );
    sh('mount --bind "$1/stage" "$1/view"', root);
    const states = ordered([
      mounted({ source: `${root}/disk`, target: `${root}/m`, options: 'bind' }),
      file({ path: `${root}/key`, source: `${root}/${source}` }),
      absent({ path: `${root}/stage/key` }),
    ]);
    expect(statuses(await run(states))).toEqual(['changed', 'changed', 'changed']);
    expect([read(`${root}/key`), readdirSync(`${root}/stage`)]).toEqual(['k\n', []]);
  });

  test('a removal or an unmount is skipped if a reader fails', async () => {
    const { root, run } = site();
    sh('cd "$1"; mkdir stage usb; mount -t tmpfs x usb; echo k | tee stage/key usb/key', root);
    const copy = (from) => file({ path: `${root}/nowhere/${from}`, source: `${root}/${from}/key` });
    const removals = [
      absent({ path: `${root}/stage`, recursive: true }),
      unmounted({ target: `${root}/usb` }),
    ];
    const report = await run(ordered([copy('stage'), copy('usb'), ...removals]));
    expect(ordered(statuses(report))).toEqual(['failed', 'failed', 'skipped', 'skipped']);
    expect([read(`${root}/stage/key`), read(`${root}/usb/key`)]).toEqual(['k\n', 'k\n']);
  });

  test('a file is copied before a link replaces it', async () => {
    const { root, run } = site();
    writeFileSync(`${root}/a`, 'only');
    const link = symlink({ path: `${root}/a`, target: 'b', replace: true });
    const states = ordered([link, file({ path: `${root}/b`, source: `${root}/a` })]);
    expect(statuses(await run(states))).toEqual(['changed', 'changed']);
    expect([read(`${root}/a`), (await run(states)).changed]).toEqual(['only', false]);
  });

  test.for(['ln -s old new', 'mkdir new; mount --bind old new'])(
    'a copy onto itself does not free its source for removal: %s',
    async (script) => {
      const { root, run } = site();
      sh(`cd "$1"; mkdir old; echo k >old/f; ${script}`, root);
      const copy = file({ path: `${root}/new/f`, source: `${root}/old/f` });
      const states = ordered([copy, absent({ path: `${root}/old`, recursive: true })]);
      await expect(run(states)).rejects.toThrow(/are one file/);
      expect(read(`${root}/old/f`)).toBe('k\n');
    },
  );

  test('two names of one file contradict each other through a bind', async () => {
    const { root, run } = site();
    sh('cd "$1"; mkdir a b; mount --bind a b', root);
    const states = ['a', 'b'].map((name) => file({ path: `${root}/${name}/f`, contents: name }));
    await expect(run(ordered(states))).rejects.toThrow(/contradict/);
    expect((await run(ordered([...states, unmounted({ target: `${root}/b` })]))).ok).toBe(true);
  });

  test('a bind is unmounted before its source is removed', async () => {
    const { root, run } = site();
    sh('cd "$1"; mkdir src view; mount --bind src view', root);
    const states = [absent({ path: `${root}/src` }), unmounted({ target: `${root}/view` })];
    expect(statuses(await run(ordered(states), { concurrency: 1 }))).toEqual([
      'changed',
      'changed',
    ]);
  });

  test.for(['a', 'a/sub'])(
    'recurse leaves a mode that is declared through a bind of %s',
    async (source) => {
      const { root, run } = site();
      sh('cd "$1"; mkdir -p a/sub view; touch a/sub/f; mount --bind $2 view', root, source);
      const states = ordered([
        directory({ path: `${root}/a`, recurse: { fileMode: 0o640 } }),
        file({ path: `${root}/view/${source === 'a' ? 'sub/' : ''}f`, mode: 0o600 }),
      ]);
      await run(states);
      expect([statSync(`${root}/a/sub/f`).mode & 0o777, (await run(states)).changed]).toEqual([
        0o600,
        false,
      ]);
    },
  );

  test('a copy within an unmounted path is made underneath', async () => {
    const { root, run } = site();
    sh('cd "$1"; mkdir m; echo under >m/key; mount -t tmpfs x m; echo over >m/key', root);
    const copy = file({ path: `${root}/m/copy`, source: `${root}/m/key` });
    const { results } = await run(ordered([unmounted({ target: `${root}/m` }), copy]));
    expect(results.map(({ status }) => status)).toEqual(['changed', 'changed']);
    expect(read(`${root}/m/copy`)).toBe('under\n');
  });

  test('a dry run does not judge by where a link leads now', async () => {
    const { root, run } = site();
    sh(
      'cd "$1"; mkdir v1 v2; ln -s v1 cur; printf new >v1/conf; printf old >v2/conf; touch v2/cache',
      root,
    );
    const states = ordered([
      symlink({ path: `${root}/cur`, target: 'v2' }),
      absent({ path: `${root}/cur/cache` }),
      file({ path: `${root}/cur/conf`, contents: 'new' }),
    ]);
    expect(statuses(await run(states, { dryRun: true }))).toEqual(Array(3).fill('would-change'));
    expect(statuses(await run(states))).toEqual(Array(3).fill('changed'));
    expect(statuses(await run(states, { dryRun: true }))).toEqual(Array(3).fill('unchanged'));
  });

  test('a dry run foresees the root of a new mount', async () => {
    const { run, dir } = site();
    const states = ordered([directory({ path: dir('m'), mode: 0o755 }), tmpfs(dir('m'))]);
    expect(statuses(await run(states, { dryRun: true }))).toEqual(['would-change', 'would-change']);
    expect(statuses(await run(states))).toEqual(['changed', 'changed']);
  });

  test('two spellings of one file contradict each other', async () => {
    const { root, run, dir } = site();
    symlinkSync(dir('real'), `${root}/link`);
    const states = ['real', 'link'].map((name) =>
      file({ path: `${root}/${name}/f`, contents: name }),
    );
    await expect(run(ordered(states))).rejects.toMatchObject({ code: 'ERR_INVALID_STATE' });
    expect(readdirSync(`${root}/real`)).toEqual([]);
  });

  test('who creates a parent goes first', async () => {
    const { root, run } = site();
    const report = await run(
      ordered([
        file({ path: `${root}/n/a`, contents: '' }),
        directory({ path: `${root}/n/x/y`, parents: true }),
      ]),
    );
    expect(statuses(report)).toEqual(['changed', 'changed']);
  });

  test('a state that only sets a mode sets it on a file that the same run creates', async () => {
    const { root, run } = site();
    const path = `${root}/f`;
    const states = ordered([
      file({ id: 'mode', path, mode: 0o600, create: false }),
      file({ path, contents: 'k' }),
    ]);
    expect(statuses(await run(states, { dryRun: true }))).toEqual(['would-change', 'would-change']);
    await run(states);
    expect(statSync(path).mode & 0o777).toBe(0o600);
  });

  test('what lies below goes before the removal of a directory', async () => {
    const { root, run } = site();
    sh('cd "$1"; mkdir -p a/m; touch a/f; mount -t tmpfs x a/m', root);
    const states = [absent({ path: `${root}/a` }), absent({ path: `${root}/a/f` })];
    const report = await run(
      ordered([...states, unmounted({ target: `${root}/a/m`, removeTarget: true })]),
    );
    expect([report.ok, existsSync(`${root}/a`)]).toEqual([true, false]);
  });

  test('recurse takes in a file that the same run creates', async () => {
    const { root, run, dir } = site();
    const states = ordered([
      directory({ path: dir('app'), recurse: { mode: true, fileMode: 0o600 } }),
      file({ path: `${root}/app/key`, contents: 'k' }),
    ]);
    expect(statuses(await run(states, { dryRun: true }))).toEqual(['would-change', 'would-change']);
    await run(states);
    expect(statSync(`${root}/app/key`).mode & 0o777).toBe(0o600);
    expect((await run(states)).changed).toBe(false);
  });
});

test('validate knows the links that the list declares', () => {
  const files = ['/cur/f', '/v2/f'].map((path) => file({ path, contents: path }));
  expect(() => validate([...files, symlink({ path: '/cur', target: 'v2' })])).toThrow(/contradict/);
});

test('a contradiction that only a mount reveals fails, and writes nothing twice', async () => {
  const { root, run, dir } = site();
  symlinkSync(dir('real'), `${dir('disk')}/link`);
  const { results } = await run([
    mounted({ source: `${root}/disk`, target: dir('m'), options: 'bind' }),
    file({ path: `${root}/real/f`, contents: 'a' }),
    file({ path: `${root}/m/link/f`, contents: 'b' }),
  ]);
  expect([results[2].error?.code, read(`${root}/real/f`)]).toEqual(['ERR_INVALID_STATE', 'a']);
});

test('a link that is turned during the run leads nothing below a failed mount', async () => {
  const { root, run, dir } = site();
  symlinkSync(dir('v1'), `${root}/cur`);
  const first = directory({ path: `${root}/first` });
  const conf = file({ path: `${root}/cur/f`, contents: 'k', requires: [first] });
  const onResult = ({ id }) => id === first.id && sh('cd "$1"; ln -sfn m cur', root);
  const { results } = await run([first, conf, failing(dir('m'))], { onResult });
  expect([results[1].status, readdirSync(`${root}/m`)]).toEqual(['skipped', []]);
});

describe('an SLS file', () => {
  const load = (root, text) => {
    writeFileSync(`${root}/s.sls`, text);
    return loadStates(`${root}/s.sls`);
  };
  const managed = (path, more = '') =>
    `${path}:\n  file.managed:\n    - contents: k\n    - makedirs: True\n${more}`;
  const mount = (path, more = '') =>
    `mount:\n  mount.mounted:\n    - name: ${path}\n    - device: tmpfs\n    - fstype: tmpfs\n    - persist: False\n${more}`;

  test('has a mount moved up before a file on it, and keeps the order of the rest', async () => {
    const { root, run, dir } = site();
    const [a, key, b, c] = ['a', 'm/db/key', 'b', 'c'].map((name) => `${root}/${name}`);
    const states = await load(
      root,
      [managed(a), managed(key), managed(b), mount(dir('m')), managed(c)].join(''),
    );
    const log = [];
    await run(states, { onStart: ({ id }) => log.push(id), onResult: ({ id }) => log.push(id) });
    expect(log).toEqual([a, 'mount', key, b, c].flatMap((id) => [id, id]));
    expect(underneath(root, 'm')).toEqual([]);
  });

  test('writes nothing underneath when the keeper finds the mount gone', async () => {
    const place = site();
    const { root, dir } = place;
    await keeping(place, await load(root, managed(`${root}/m/db/key`) + mount(dir('m'))));
    sh('umount -l "$1/m"', root);
    await soon(() => existsSync(`${root}/m/db/key`)).toBe(true);
    expect(underneath(root, 'm')).toEqual([]);
  });

  test('protects a local template as it does a source', async () => {
    const { root, run } = site();
    writeFileSync(`${root}/t`, 'SECRET {{ 1 }}', { mode: 0o600 });
    const copy = (to) =>
      `${root}/${to}:\n  file.managed:\n    - source: ${root}/t\n    - template: jinja\n`;
    const failed = await run(await load(root, `${root}/t: file.absent\n${copy('no/copy')}`));
    expect(statuses(failed)).toEqual(['skipped', 'failed']);
    const report = await run(await load(root, copy('copy')));
    expect([read(`${root}/copy`), statSync(`${root}/copy`).mode & 0o777]).toEqual([
      'SECRET 1',
      0o600,
    ]);
    expect(JSON.stringify(report)).not.toContain('SECRET');
  });

  test('has a requisite override the order of paths', async () => {
    const { root, run, dir } = site();
    const marker = `${root}/m/not-mounted`;
    await run(
      await load(
        root,
        managed(marker) + mount(dir('m'), `    - require:\n      - file: ${marker}\n`),
      ),
    );
    expect(underneath(root, 'm')).toEqual(['not-mounted']);
  });
});

describe('keep', () => {
  const bind = (root, source) =>
    mounted({
      source: `${root}/${source}`,
      target: `${root}/view`,
      options: 'bind',
      createTarget: true,
      replace: true,
    });
  const shown = (root) => () => existsSync(`${root}/view/f`) && read(`${root}/view/f`);

  test("notices that a link in a bind's source was flipped", async () => {
    const place = site();
    const { root } = place;
    sh(
      'cd "$1"; for v in v1 v2; do mkdir -p $v/d; printf $v >$v/d/f; done; ln -s v1 current',
      root,
    );
    await keeping(place, [bind(root, 'current/d')]);
    for (const version of ['v2', 'v1']) {
      sh('cd "$1"; ln -s $2 next; mv -T next current', root, version);
      await soon(shown(root)).toBe(version);
    }
  });

  test('notices that an rbind has lost a submount', async () => {
    const { root } = site();
    sh('cd "$1"; mkdir -p from/sub to; mount -t tmpfs sub from/sub; mount --rbind from to', root);
    const bind = mounted({ source: `${root}/from`, target: `${root}/to`, options: 'rbind' });
    const keeper = await keep([bind], { runDir: `${root}/run` });
    onTestFinished(() => keeper.close());
    sh('umount -l "$1"', `${root}/to/sub`);
    await soon(() => JSON.stringify(keeper.status())).toContain('does not show what is mounted');
  });

  test("notices that the mount of a bind's source was swapped", async () => {
    const place = site();
    const { root } = place;
    sh(
      'cd "$1"; for v in v1 v2; do mkdir -p $v/d; printf $v >$v/d/f; done; mkdir disk; mount --bind v1 disk',
      root,
    );
    await keeping(place, [bind(root, 'disk/d')]);
    sh('cd "$1"; mount --bind v2 disk', root);
    await soon(shown(root)).toBe('v2');
  });

  test('watches where a path leads now, and orders by that', async () => {
    const place = site();
    const { root, dir } = place;
    symlinkSync(dir('v1'), `${root}/cur`);
    const keeper = await keeping(place, [
      file({ path: `${root}/cur/f`, contents: 'k' }),
      failing(dir('m')),
    ]);
    const flip = (to) => sh('cd "$1"; ln -s $2 next; mv -T next cur', root, to);
    flip(dir('v2'));
    await soon(() => readdirSync(`${root}/v2`)).toEqual(['f']);
    sh('rm "$1/v2/f"', root);
    await soon(() => readdirSync(`${root}/v2`)).toEqual(['f']);
    flip('m');
    await soon(() => keeper.status().states[0].status).toBe('skipped');
    expect(readdirSync(`${root}/m`)).toEqual([]);
  });

  test('does not remove what a link has just been turned to', async () => {
    const place = site();
    const { root } = place;
    sh('cd "$1"; mkdir r1 r2; echo 1 >r1/f; ln -s r1 cur', root);
    const copy = file({ path: `${root}/out`, source: `${root}/cur/f` });
    const keeper = await keeping(place, [absent({ path: `${root}/r2/f` }), copy]);
    sh('cd "$1"; ln -s r2 next; mv -T next cur; echo 2 >r2/f', root);
    await soon(() => keeper.status().states[0].result.error?.code).toBe('ERR_INVALID_STATE');
    expect(read(`${root}/r2/f`)).toBe('2\n');
  });

  test('refuses to add another spelling that contradicts', async () => {
    const place = site();
    const { root, dir } = place;
    symlinkSync(dir('real'), `${root}/link`);
    const keeper = await keeping(place, [file({ path: `${root}/real/f`, contents: 'a' })]);
    await expect(keeper.add(file({ path: `${root}/link/f`, contents: 'b' }))).rejects.toThrow(
      /contradict/,
    );
  });
});

describe("a user's kind", () => {
  const shout = defineState({
    kind: 'shout',
    fields: { path: field.absolutePath, from: field.absolutePath },
    footprint: ({ path, from }) => ({ writes: [path], reads: [from] }),
    async observe({ path, from }, context) {
      const entry = await inspectEntry(path, context);
      return {
        entry,
        wanted: read(from).toUpperCase(),
        found: (await readContents(path, context)).contents,
      };
    },
    plan: (_, seen) => (`${seen.found}` === seen.wanted ? [] : [{ action: 'write', ...seen }]),
    act: (_, { entry, wanted }, context) => writeContents(entry, { contents: wanted }, context),
  });

  test('is ordered, foreseen and watched by its footprint alone', async () => {
    const place = site();
    const { root, run } = place;
    mkdirSync(`${root}/real`);
    symlinkSync('real', `${root}/link`);
    const loud = shout({ path: `${root}/out`, from: `${root}/link/in` });
    for (const contents of ['a', 'b']) {
      const states = [loud, file({ path: `${root}/real/in`, contents })];
      expect(statuses(await run(states, { dryRun: true }))).toEqual([
        'would-change',
        'would-change',
      ]);
      await run(states);
      expect(read(`${root}/out`)).toBe(contents.toUpperCase());
    }
    await keeping(place, [loud]);
    writeFileSync(`${root}/real/in`, 'c');
    await soon(() => read(`${root}/out`)).toBe('C');
  });

  test.for([
    [{ write: ['/a'] }, /has no "write"/],
    [{ writes: '/a' }, /a list as writes/],
    [{ reads: ['a'] }, /absolute paths, not a/],
  ])('is refused with the footprint %j', ([footprint, message]) => {
    const kind = defineState({
      kind: 'odd',
      footprint: () => footprint,
      observe() {},
      plan: () => [],
      act() {},
    });
    expect(() => validate([kind({})])).toThrow(message);
  });
});
