// Under each profile a call works, or names what is missing. The judges are not confined.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { cliPath, needsPrograms, needsRealRoot, sh } from '../beds/kernel.js';
import { holdOpen, runScript, site } from '../beds/mounts.js';
import { startPod } from '../beds/pods.js';
import { OUTWAIT_WRITER, PROFILES } from './profiles.js';

const findmnt = (target, columns) =>
  sh('findmnt -rnM "$1" -o "$2" || true', target, columns).trim();

describe.for(Object.keys(PROFILES))('under %s', (name) => {
  const { lacks } = PROFILES[name];

  function confined(context) {
    needsRealRoot(context);
    needsPrograms(context, 'cc', 'setpriv', 'systemd-analyze');
    const place = site();
    const wrapper = PROFILES[name].wrapper();
    const prelude = `import fs from 'node:fs'; import * as w from '${cliPath}/../watch.js';
      const root = '${place.root}';
      const run = async (states, more) => (await h.apply(states, { fstab: root + '/fstab', runDir: root + '/run', ...more }))
        .results.map(({ status, comment }) => (status === 'failed' ? comment : status));
      const say = (value) => console.log(JSON.stringify(value));`;
    return { ...place, wrapper, script: (code) => runScript(`${prelude} ${code}`, wrapper) };
  }

  test('files converge, and one that is being written is left alone', async (context) => {
    const { root, script } = confined(context);
    sh(
      `cd "$1"; mkdir -p tree/a gone/b; echo old | tee old tree/a/f gone/b/f >log
      chown 7:7 old log; head -c 3M /dev/urandom >large; touch -d '1 minute ago' old large log gone/b/f`,
      root,
    );
    const writer = await holdOpen(`${root}/log`);
    const [dry, first, second, [busy]] = script(`const states = [
        h.directory({ path: root + '/tree', user: 5, recurse: { user: true } }),
        h.file({ path: root + '/old', contents: 'new' }),
        h.file({ path: root + '/made/copy', source: root + '/large', user: 6, mode: 0o640, parents: true }),
        h.symlink({ path: root + '/link', target: 'old' }),
        h.absent({ path: root + '/gone', recursive: true }),
      ];
      const runs = [await run(states, { dryRun: true }), await run(states), await run(states)];
      ${OUTWAIT_WRITER}
      outwaitWriter();
      say([...runs, await run([h.file({ path: root + '/log', contents: 'lost' })])]);`);
    expect([dry, first, second]).toEqual(
      ['would-change', 'changed', 'unchanged'].map((status) => Array(5).fill(status)),
    );
    expect(busy).toContain('being written');
    await writer.stop();
    expect(
      sh(
        'cd "$1"; cmp large made/copy; stat -c "%u %a" tree/a/f old made/copy; cat link log',
        root,
      ),
    ).toBe('5 644\n7 644\n6 640\nnewold\n');
    expect(fs.readdirSync(root).filter((one) => /gone|hoststate/.test(one))).toEqual([]);
  });

  test('mounts are made, mended and removed, or refused by name', (context) => {
    const { root, script, dir, image, readFstab } = confined(context);
    const [memory, bound, disk, source] = ['memory', 'bound', 'disk', 'source'].map(dir);
    const states = (size) => `[
      h.mounted({ target: '${memory}', source: 'x', fstype: 'tmpfs', options: 'nosuid,size=${size}', persist: true }),
      h.mounted({ target: '${bound}', source: '${source}', options: 'bind,ro' }),
      h.mounted({ target: '${disk}', source: '${root}/ext4.img' }),
    ]`;
    image(context, 'ext4');
    const [can, first, second, mended, listed] = script(`say([await m.canMount('tmpfs'),
      await run(${states('1m')}), await run(${states('1m')}), await run(${states('2m')}),
      (await m.listMounts()).map(({ target }) => target)]);`);
    expect(listed.sort()).toEqual(sh('findmnt -rno TARGET').trim().split('\n').sort());
    expect(can.ok).toBe(!lacks);
    if (lacks) {
      expect(first).toEqual(Array(3).fill(expect.stringContaining(lacks.mount)));
      expect([findmnt(memory, 'FSTYPE'), readFstab()]).toEqual(['', '']);
      sh('mount -n -t tmpfs x "$1"', memory);
      expect(script(`say(await run([h.unmounted({ target: '${memory}' })]))`)).toEqual([
        expect.stringContaining(lacks.mount),
      ]);
      return expect(findmnt(memory, 'FSTYPE')).toBe('tmpfs');
    }
    expect([first, second, mended]).toEqual([
      ['changed', 'changed', 'changed'],
      ['unchanged', 'unchanged', 'unchanged'],
      ['changed', 'unchanged', 'unchanged'],
    ]);
    expect(findmnt(memory, 'OPTIONS')).toMatch(/nosuid.*size=2048k/);
    expect([findmnt(bound, 'VFS-OPTIONS'), findmnt(disk, 'FSTYPE')]).toEqual([
      'ro,relatime',
      'ext4',
    ]);
    expect(readFstab()).toContain('size=2m');
    const targets = [memory, bound, disk];
    expect(
      script(`say(await run(${JSON.stringify(targets)}.map((target) => h.unmounted({ target }))))`),
    ).toEqual(['changed', 'changed', 'changed']);
    expect(targets.map((target) => findmnt(target, 'FSTYPE'))).toEqual(['', '', '']);
  });

  test('the watchers see changes, and keep repairs', (context) => {
    const { script, dir } = confined(context);
    const tree = dir('tree/below');
    expect(
      script(`const first = async (stream) => { for await (const [one] of stream) return one; };
        fs.writeFileSync(root + '/log', '');
        const all = [await w.watch(root + '/tree', { recursive: true }), await w.watchChanges(root + '/tree'),
          await w.tail(root + '/log'), await m.watchMounts(), await h.keep([h.directory({ path: root + '/kept' })])];
        fs.writeFileSync('${tree}/f', '');
        fs.appendFileSync(root + '/log', 'one\\n');
        fs.rmdirSync(root + '/kept');
        const [event, change, { line }] = await Promise.all(all.slice(0, 3).map(first));
        while (!fs.existsSync(root + '/kept')) await new Promise((resolve) => setTimeout(resolve, 5));
        for (const one of all) await one.close();
        say([event.type, event.path, change.type, change.path, line]);`),
    ).toEqual(['create', `${tree}/f`, 'added', `${tree}/f`, 'one']);
  });

  test('another host is managed, or refused by name', async (context) => {
    const { script, dir } = confined(context);
    const [top, plain] = [dir('top'), dir('plain')];
    const pod = await startPod('mount -n -t tmpfs theirs "$1"', [top]);
    const outcomes = script(`const make = (where, path) => h.openHost(where).then(
        (host) => run([h.file({ path, contents: 'there' })], { host }).finally(() => host.close()),
        ({ message, missing }) => [message, missing.length > 0]);
      say([await make({ root: '${plain}' }, '/f'), await make({ pid: ${pod.pid} }, '${top}/f')]);`);
    if (lacks) {
      return expect(outcomes).toEqual([
        [expect.stringContaining(lacks.host), true],
        [expect.stringMatching(/CAP_SYS_|SystemCallFilter=/), true],
      ]);
    }
    expect(outcomes).toEqual([['changed'], ['changed']]);
    expect(pod.sh('cat "$1/f" "$2/f"', top, plain)).toBe('therethere');
    expect(fs.readdirSync(top)).toEqual([]);
  });

  test('doctor says what works', (context) => {
    const [program, ...args] = [...confined(context).wrapper, process.execPath, cliPath];
    const { status, stdout } = spawnSync(program, [...args, 'doctor', '--json']);
    expect(status).toBe(0);
    const checks = Object.fromEntries(JSON.parse(stdout).checks.map((one) => [one.name, one]));
    const having =
      (...statuses) =>
      (check) =>
        statuses.includes(checks[check].status);
    const asked = ['owners', 'mounts', 'other-hosts', 'disk-types', 'paths', 'replacing', 'binds'];
    expect([asked.filter(having('missing')), asked.filter(having('slower'))]).toEqual(
      {
        docker: [['mounts', 'other-hosts'], ['binds']],
        'system-service': [['mounts', 'other-hosts'], ['binds']],
        'system-service-mount': [[], []],
        'no-optional-syscall': [[], ['paths', 'replacing', 'binds']],
        lxc: [[], ['binds']],
        'linux-4.18': [[], ['paths', 'binds']],
        'no-libraries': [['disk-types'], []],
      }[name],
    );
    for (const check of asked.filter(having('missing', 'slower')))
      expect(checks[check].fix).toMatch(/CAP_SYS_ADMIN|SystemCallFilter=|libblkid/);
    if (lacks) expect(checks.mounts.fix).toContain(lacks.mount);
  });
});
