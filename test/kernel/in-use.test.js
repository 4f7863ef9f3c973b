// Nothing is destroyed while something at or below it is in use.
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import * as fs from 'node:fs';
import * as h from 'hoststate';
import { describe, expect, onTestFinished, test } from 'vitest';
import { soon } from '../beds/agent.js';
import { needsPrograms, needsRealRoot, sh } from '../beds/kernel.js';
import { background, holdOpen, loopDevice, runScript, site } from '../beds/mounts.js';

const read = (path) => fs.readFileSync(path, 'utf8');
const namesIn = (path) => sh('find "$1" -mindepth 1 -printf "%P\\n" | sort | xargs', path).trim();
const tree = (path, more) => h.absent({ path, recursive: true, ...more });

function siteWith(script) {
  const place = site();
  const top = place.dir('top');
  sh(`cd "$1"; ${script}`, top);
  /** How a dry run and then a real one end. */
  async function ends(...states) {
    const dry = await place.run(states, { dryRun: true });
    const real = await place.run(states);
    return [dry, real].map(({ results }) => results.at(-1).error?.code ?? results.at(-1).status);
  }
  /** A process that has run `command` in a mount namespace of its own. */
  const neighbour = (command = ':') =>
    background('unshare', ['-m', 'bash', '-ec', `${command}; cd /; echo ready; read`], {
      cwd: top,
    });
  return { ...place, top, ends, neighbour };
}

/** A list that gains each call of the addon once it has ended. */
function traceCalls() {
  const calls = [];
  const note = (call) => call.outcome && calls.push(call);
  subscribe('hoststate:syscall', note);
  onTestFinished(() => unsubscribe('hoststate:syscall', note));
  return calls;
}

const REMOVED = ['would-change', 'changed'];
const BUSY = ['EBUSY', 'EBUSY'];
// For a state that is to give up on a writer. Its search of /proc comes out of this too.
const GIVE_UP_MS = 3000;
const APP = 'mkdir -p app/{a,vol,z} other; touch app/{a/f,z/f,conf} other/f';

describe('another namespace', () => {
  test.for([
    ['in place of its copy', 'umount -n m; mount -n -t tmpfs theirs m', 'EBUSY', '1'],
    ['that only hides the path', 'umount -n m; mount -n -t tmpfs -o ro theirs m', 'changed', '0'],
    ['on top of its copy', 'mount -n -t tmpfs theirs m', 'changed', '1'],
  ])('with a tmpfs %s, where an unmount propagates', async ([, command, outcome, left]) => {
    const { top, one } = siteWith('mount --make-shared ..; mkdir m; mount -t tmpfs ours m');
    const script = `${command}; cd /; echo ready; read`;
    const args = ['-m', '--propagation', 'slave', 'bash', '-ec', script];
    const { pid } = await background('unshare', args, { cwd: top });
    const { status, error } = await one(h.unmounted({ target: `${top}/m` }));
    expect(error?.code ?? status).toBe(outcome);
    expect(sh('grep -c "tmpfs theirs" "/proc/$1/mountinfo" || :', String(pid)).trim()).toBe(left);
  });

  test.for([
    ['a tmpfs deep inside', 'mount -n -t tmpfs t app/vol'],
    ['a bind on a file inside', 'mount -n --bind other/f app/conf'],
    ['a tmpfs under another name', 'mount -n --bind app other; mount -n -t tmpfs t other/vol'],
    ['a tmpfs on a bind onto itself', 'mount -n --bind app app; mount -n -t tmpfs t app'],
    ['a bind of a directory inside', 'mount -n --bind app/z other'],
    ['a bind of a file inside', 'mount -n --bind app/conf other/f'],
  ])('with %s keeps the whole tree', async ([, command]) => {
    const { top, ends, neighbour, one } = siteWith(APP);
    const before = namesIn(top);
    const other = await neighbour(command);
    expect([await ends(tree(`${top}/app`)), namesIn(top)]).toEqual([BUSY, before]);
    expect((await one(tree(`${top}/app`))).error.holders[0].pid).toBe(other.pid);
    await other.stop();
    expect(await ends(tree(`${top}/app`))).toEqual(REMOVED);
  });

  test.for([
    ['a bind of the path onto itself', 'mount -n --bind app app'],
    [
      'read-only binds onto themselves',
      'for p in app/z app/conf; do mount -n -o bind,ro $p $p; done',
    ],
    ['a bind of what is above', 'mount -n --bind . other'],
    ['a bind of what is removed already', 'mount -n --bind app/vol other; rmdir app/vol'],
    ['a mount on a like name', 'mkdir app2; mount -n -t tmpfs t app2'],
  ])('with %s blocks nothing', async ([, command]) => {
    const { top, ends, neighbour } = siteWith(APP);
    await neighbour(command);
    expect([await ends(tree(`${top}/app`)), fs.existsSync(`${top}/app`)]).toEqual([REMOVED, false]);
  });

  test.for([
    ['mount -n -t tmpfs t app/vol', 'app/vol'],
    ['mount -n --bind app/z other', 'other'],
  ])('with a copy of our own `%s` blocks nothing', async ([command, point]) => {
    const { top, ends, neighbour } = siteWith(`${APP}; ${command}`);
    await neighbour();
    const unmount = h.unmounted({ target: `${top}/${point}`, removeTarget: true });
    expect(await ends(unmount, tree(`${top}/app`, { requires: [unmount] }))).toEqual(REMOVED);
  });

  test('keeps its tmpfs on top of a stack that is unmounted', async () => {
    const { top, one } = siteWith(
      'mount --make-shared ..; mkdir m; mount --bind m m; mount -t tmpfs ours m',
    );
    const script = 'mount -n -t tmpfs theirs m; echo theirs >m/f; cd /; echo ready; read';
    const args = ['-m', '--propagation', 'slave', 'bash', '-ec', script];
    const { pid } = await background('unshare', args, { cwd: top });
    expect((await one(h.unmounted({ target: `${top}/m` }))).error?.code).toBe('EBUSY');
    expect(read(`/proc/${pid}/root${top}/m/f`)).toBe('theirs\n');
  });

  test('keeps its tmpfs where an unmount of the same run has taken the copy below it', async () => {
    const { top, run } = siteWith('mount --make-shared ..; mkdir -p a/m; mount -t tmpfs ours a/m');
    const script = 'mount -n -t tmpfs theirs a/m; echo theirs >a/m/f; cd /; echo ready; read';
    const args = ['-m', '--propagation', 'slave', 'bash', '-ec', script];
    const { pid } = await background('unshare', args, { cwd: top });
    const { results } = await run([h.unmounted({ target: `${top}/a/m` }), tree(`${top}/a`)]);
    expect(results.map(({ status, error }) => error?.code ?? status)).toEqual(['changed', 'EBUSY']);
    expect(read(`/proc/${pid}/root${top}/a/m/f`)).toBe('theirs\n');
  });

  test.for(['app/vol', 'app/vol/in'])('keeps its tmpfs at %s, on a copy of our own', async (at) => {
    const { top, ends, neighbour } = siteWith(
      `${APP}; mount -n -t tmpfs t app/vol; mkdir app/vol/in`,
    );
    const { pid } = await neighbour(`mount -n -t tmpfs theirs ${at}; echo theirs >${at}/f`);
    const unmount = h.unmounted({ target: `${top}/app/vol`, removeTarget: true });
    expect((await ends(unmount)).at(-1)).toBe('EBUSY');
    expect(read(`/proc/${pid}/root${top}/${at}/f`)).toBe('theirs\n');
  });

  test('keeps what it has mounted on a file that would be replaced', async () => {
    const { top, ends, neighbour } = siteWith(`${APP}; echo theirs >other/f`);
    const path = `${top}/app/conf`;
    const { pid } = await neighbour('mount -n --bind other/f app/conf');
    expect(await ends(h.file({ path, contents: 'new' }))).toEqual(BUSY);
    expect(await ends(h.symlink({ path, target: 'a', replace: true }))).toEqual(BUSY);
    expect(await ends(h.file({ path, contents: 'new', inPlace: true }))).toEqual(REMOVED);
    expect(read(`/proc/${pid}/root${path}`)).toBe('theirs\n');
  });

  test('with a bind of a file lets that be replaced', async () => {
    const { top, ends, neighbour } = siteWith(APP);
    await neighbour('mount -n --bind app/conf other/f');
    expect(await ends(h.file({ path: `${top}/app/conf`, contents: 'new' }))).toEqual(REMOVED);
  });

  test('is seen although it has mounted since an earlier state of the run', async () => {
    const { top, run, neighbour } = siteWith(APP);
    const first = h.absent({ path: `${top}/app/conf` });
    let started;
    const container = h.defineState({
      kind: 'container',
      observe: () => (started ??= neighbour('sleep 0.02; mount -n -t tmpfs t app/vol')),
      plan: () => [],
      act() {},
    })({ requires: [first] });
    const { results } = await run([
      first,
      container,
      tree(`${top}/app`, { requires: [container] }),
    ]);
    expect(results[2].error.code).toBe('EBUSY');
  });

  test('is read once for a batch of removals', async () => {
    const { top, run, neighbour } = siteWith('seq 1000 | xargs touch');
    await Promise.all(Array.from({ length: 40 }, () => neighbour()));
    const calls = traceCalls();
    await run(fs.readdirSync(top).map((name) => h.absent({ path: `${top}/${name}` })));
    expect(namesIn(top)).toBe('');
    // A reading is three calls.
    const readings = calls.filter(({ name }) => name === 'findForeignMounts').length / 3;
    expect(readings).toBeGreaterThan(0);
    expect(readings).toBeLessThan(100);
  });
});

describe('our own namespace', () => {
  test.for([
    ['a bind of a directory inside', 'mount -n --bind app/z other'],
    ['a tmpfs under another name', 'mount -n --bind . other; mount -n -t tmpfs t other/app/vol'],
  ])('with %s keeps the whole tree', async ([, command]) => {
    const { top, ends } = siteWith(`${APP}; ${command}`);
    const before = namesIn(top);
    expect(await ends(tree(`${top}/app`))).toEqual(Array(2).fill('ERR_MOUNT_CONFLICT'));
    expect(namesIn(top)).toBe(before);
  });

  test.for([
    [
      'bind',
      (top) => h.mounted({ source: `${top}/app/z`, target: `${top}/other`, options: 'bind' }),
    ],
    ['copy', (top) => h.file({ source: `${top}/app/z/f`, path: `${top}/other/f` })],
  ])('a keeper does not remove the source of a kept %s', async ([, reader]) => {
    const { top, root } = siteWith(APP);
    const keeper = await h.keep([reader(top)], { runDir: `${root}/run` });
    onTestFinished(() => keeper.close());
    const outcome = await keeper.add(tree(`${top}/app`)).catch((error) => error.message);
    expect(JSON.stringify(outcome)).toContain('is kept and needs');
    expect([namesIn(`${top}/app/z`), namesIn(`${top}/other`)]).toEqual(['f', 'f']);
  });
});

describe('a loop device', () => {
  test.for([[[]], [['--read-only']]])('made with %j keeps its image', async ([flags], context) => {
    needsRealRoot(context);
    const { top, ends, one } = siteWith(`${APP}; truncate -s 1M app/z/image`);
    const path = `${top}/app/z/image`;
    const device = loopDevice(path, ...flags);
    const before = namesIn(top);
    expect(await ends(tree(`${top}/app`))).toEqual(BUSY);
    const { error } = await one(h.file({ path, contents: 'x', inPlace: true }));
    expect(error).toMatchObject({ code: 'EBUSY', holders: [{ kind: 'loop', path, device }] });
    expect([namesIn(top), fs.statSync(path).size]).toEqual([before, 2 ** 20]);
  });

  test('blocks nothing once an earlier state has unmounted it', async (context) => {
    const { top, ends, image } = siteWith(APP);
    sh(
      'mv "$2" "$1/app/image"; mount -n -o loop "$1/app/image" "$1/other"',
      top,
      image(context, 'ext4'),
    );
    const unmount = h.unmounted({ target: `${top}/other` });
    expect(await ends(unmount, tree(`${top}/app`, { requires: [unmount] }))).toEqual(REMOVED);
  });
});

describe('a writer', () => {
  test('deep inside keeps the whole tree, until it closes', async () => {
    const { top, one } = siteWith(APP);
    const before = namesIn(top);
    const path = `${top}/app/z/f`;
    const writer = await holdOpen(path);
    const state = tree(`${top}/app`, { timeoutMs: GIVE_UP_MS });
    for (const { error } of await Promise.all(
      [true, false].map((dryRun) => one(state, { dryRun })),
    ))
      expect(error).toMatchObject({ code: 'EBUSY', holders: [{ pid: writer.pid, path }] });
    expect(namesIn(top)).toBe(before);
    const removal = one(tree(`${top}/app`));
    await writer.stop();
    expect((await removal).status).toBe('changed');
  });

  test('that is waited for hides no mount that comes meanwhile', async () => {
    const { top, one, neighbour } = siteWith(APP);
    const writer = await holdOpen(`${top}/app/z/f`);
    const calls = traceCalls();
    const removal = one(tree(`${top}/app`));
    await soon(() => calls.some(({ outcome }) => outcome.startsWith('EBUSY'))).toBe(true);
    await neighbour('mount -n -t tmpfs t app/vol');
    await writer.stop();
    expect((await removal).error.holders).toMatchObject([{ kind: 'submount' }]);
  });

  test('is found where there are no leases', async (context) => {
    needsRealRoot(context);
    const { top } = siteWith(`${APP}; chown -R 7 app; touch -d '1 minute ago' app/z/f`);
    const code = `import fs from 'node:fs';
      fs.openSync('${top}/app/z/f', 'a');
      const state = h.absent({ path: '${top}/app', recursive: true, timeoutMs: ${GIVE_UP_MS} });
      console.log(JSON.stringify((await h.apply([state])).results[0].error));`;
    expect(runScript(code, ['setpriv', '--bounding-set=-lease,-setuid'])).toMatchObject({
      code: 'EBUSY',
      holders: [{ path: `${top}/app/z/f` }],
    });
  });
});

describe("with Docker's default capabilities", () => {
  const KEPT =
    'chown dac_override fowner fsetid kill setgid setuid setpcap net_bind_service net_raw sys_chroot mknod audit_write setfcap';
  const DOCKER = ['setpriv', `--bounding-set=-all,+${KEPT.replaceAll(' ', ',+')}`];
  const AS_USER = ['--reuid=7', '--regid=7', '--clear-groups'];
  const codesOf = (states) =>
    runScript(
      `const { results } = await h.apply([${states}]);
      console.log(JSON.stringify(results.map(({ error, status }) => error?.code ?? status)));`,
      DOCKER,
    );

  test("another user's writer is seen", async (context) => {
    needsRealRoot(context);
    const { top } = siteWith('mkdir d; touch -d yesterday a b d/c idle; chown 7 a b d/c idle');
    const script = 'exec 3>>a 4>>b 5>>d/c; echo ready; read';
    await background('setpriv', [...AS_USER, 'bash', '-c', script], { cwd: top });
    const briefly = `timeoutMs: ${GIVE_UP_MS}`;
    const codes = codesOf([
      `h.file({ path: '${top}/b', contents: 'x', ${briefly} })`,
      `h.absent({ path: '${top}/a', recursive: true, ${briefly} })`,
      `h.absent({ path: '${top}/d', recursive: true, ${briefly} })`,
      `h.absent({ path: '${top}/idle', recursive: true })`,
    ]);
    expect([codes, namesIn(top)]).toEqual([['EBUSY', 'EBUSY', 'EBUSY', 'changed'], 'a b d d/c']);
  });

  test("the namespace of another user's process is seen", async (context) => {
    needsRealRoot(context);
    const { top, neighbour } = siteWith(APP);
    await neighbour(
      `mount -n -t tmpfs t app/vol; exec setpriv ${AS_USER.join(' ')} bash -c 'echo; read'`,
    );
    const removals = ['app', 'other'].map(
      (name) => `h.absent({ path: '${top}/${name}', recursive: true })`,
    );
    expect(codesOf(removals)).toEqual(['EBUSY', 'changed']);
  });
});

test.for(['+i', '+a'])('a file with chattr %s keeps the whole tree', async (flag, context) => {
  needsPrograms(context, 'chattr');
  const { top, ends, image } = siteWith(':');
  sh(
    `mount -n -o loop "$2" "$1"; cd "$1"; mkdir d; seq -f d/%g 200 | xargs touch; chattr ${flag} d/148`,
    top,
    image(context, 'ext4'),
  );
  expect(await ends(tree(`${top}/d`))).toEqual(['EPERM', 'EPERM']);
  expect(fs.readdirSync(`${top}/d`)).toHaveLength(200);
});

test("a user's own kind has the same guard", async () => {
  const purged = h.defineState({
    kind: 'purged',
    async observe({ path }, context) {
      const entry = await h.inspectEntry(path, context, { noFollow: true });
      if (entry.type !== 'absent') await h.checkRemoval(entry, context, { recursive: true });
      return entry;
    },
    plan: (_, entry) => (entry.type === 'absent' ? [] : [{ action: 'purge', entry }]),
    act: (_, { entry }, context) => h.removeEntry(entry, context, { recursive: true }),
  });
  const { top, ends, neighbour } = siteWith(APP);
  const other = await neighbour('mount -n -t tmpfs t app/vol');
  expect(await ends(purged({ path: `${top}/app` }))).toEqual(BUSY);
  await other.stop();
  expect([await ends(purged({ path: `${top}/app` })), namesIn(top)]).toEqual([
    REMOVED,
    'other other/f',
  ]);
});

describe('a symlink that would lead through its own path', () => {
  const USR = 'mkdir -p usr/lib/empty alias; echo only >usr/lib/foo; ln -s usr/lib lib';

  test.for([
    [':', 'lib/foo', 'TOP/usr/lib/foo'],
    [':', 'usr/lib/foo', '../../lib/foo'],
    [':', 'lib/foo', '../lib/./foo/'],
    [':', 'lib/empty', 'empty/below'],
    ['ln -s lib/foo bar', 'usr/lib/foo', 'TOP/bar'],
    ['mount -n --bind usr/lib alias', 'lib/foo', 'TOP/alias/foo'],
    ['ln -s foo lib/link', 'lib/link', 'TOP/usr/lib/link'],
  ])('is refused: after `%s`, %s to %s', async ([script, path, target]) => {
    const { top, ends } = siteWith(`${USR}; ${script}`);
    const state = h.symlink({
      path: `${top}/${path}`,
      target: target.replace('TOP', top),
      replace: true,
    });
    expect(await ends(state)).toEqual(Array(2).fill('ERR_INVALID_STATE'));
    expect([read(`${top}/usr/lib/foo`), namesIn(`${top}/usr/lib/empty`)]).toEqual(['only\n', '']);
  });

  test('is not one to another hard link of the file', async () => {
    const { top, ends } = siteWith(`${USR}; ln lib/foo alias/foo`);
    const path = `${top}/lib/foo`;
    expect(await ends(h.symlink({ path, target: `${top}/alias/foo`, replace: true }))).toEqual(
      REMOVED,
    );
    expect(read(path)).toBe('only\n');
  });
});

test.for(['lower', 'upper'])('the %s layer of an overlay is not removed', async (layer) => {
  const { root, one } = site();
  const options = 'lowerdir=$1/lower,upperdir=$1/upper,workdir=$1/work';
  sh(
    `cd "$1"; mkdir lower upper work m; touch {lower,upper}/f; mount -t overlay o -o ${options} m`,
    root,
  );
  const { error } = await one(tree(`${root}/${layer}`));
  expect([error?.code, fs.existsSync(`${root}/${layer}/f`)]).toEqual(['ERR_MOUNT_CONFLICT', true]);
});
