import { execFileSync, spawnSync } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { cliPath, hoststate, needsPrograms, projectRoot, sh } from '../beds/kernel.js';
import { holdOpen, site } from '../beds/mounts.js';

const WRITES =
  /^\d+ +(mount|umount2|move_mount|mount_setattr|mkdir|rmdir|unlink|rename|link|symlink|[fl]?chmod|[fl]?chown|\w*truncate|\w*setxattr|mknod)\w*\(|open.*O_(WRONLY|RDWR|CREAT)|^\d+ +p?writev?(64)?\(\d+<\/(?!dev\/null)/;

test('the first run converges; a dry run and the second run start nothing and write nothing', (context) => {
  needsPrograms(context, 'strace');
  const traces = site().root;
  const script = `
    exec 8<"$0"
    mount -t tmpfs fresh /mnt; : >/mnt/fstab
    for run in dry first second; do
      [ $run = dry ] && flag=--dry-run || flag=
      strace -f -y -o /proc/self/fd/8/$run "$@" --json --fstab /mnt/fstab --run-dir /mnt/run $flag && echo 0 || echo $?
    done; cat /mnt/fstab`;
  const command = [process.execPath, cliPath, 'apply', `${projectRoot}test/fixtures/first-run.sls`];
  const output = execFileSync('unshare', ['-m', 'bash', '-ec', script, traces, ...command], {
    encoding: 'utf8',
  });
  const [dry, dryStatus, first, firstStatus, second, secondStatus, ...fstab] = output.split('\n');
  const statuses = (report) => JSON.parse(report).results.map(({ status }) => status);
  expect([dryStatus, firstStatus, secondStatus]).toEqual(['3', '0', '0']);
  expect(statuses(dry)).toEqual([...Array(4).fill('would-change'), 'unchanged']);
  expect(statuses(first)).toEqual([...Array(4).fill('changed'), 'unchanged']);
  expect(statuses(second)).toEqual(Array(5).fill('unchanged'));
  expect(fstab).toEqual([
    'tmpfs /mnt/app/scratch\\040space tmpfs defaults,size=64m,noexec,nofail 0 0',
    '',
  ]);

  const traceOf = (run) => readFileSync(`${traces}/${run}`, 'utf8').split('\n');
  const writes = (run) => {
    const lines = traceOf(run);
    // Before that it is Node's start, and a sanitizer's, which makes the folder for its reports.
    const start = lines.findIndex((line) => /open.*lib\/cli\.js"/.test(line));
    expect(start).toBeGreaterThan(0);
    return lines.slice(start).filter((line) => WRITES.test(line));
  };
  for (const run of ['dry', 'first', 'second'])
    expect(traceOf(run).filter((line) => /execve(at)?\(/.test(line))).toHaveLength(1);
  expect(writes('first').length).toBeGreaterThan(8);
  expect([...writes('dry'), ...writes('second')]).toEqual([]);
});

function stateModule(root, states) {
  const file = `${root}/states.mjs`;
  writeFileSync(
    file,
    `import * as h from '${projectRoot}lib/index.js';\nexport default [\n${states.join(',\n')}];`,
  );
  return file;
}

test('people get each state with from and to, then a summary, and no colour in a pipe', () => {
  const { root, dir } = site();
  sh('chmod 700 "$1"', dir('a\x1b[2J'));
  const { status, stdout } = hoststate([
    'apply',
    stateModule(root, [
      `h.directory({ id: 'data', path: '${root}/a\\x1b[2J', mode: 0o750 })`,
      `h.directory({ id: 'orphan', path: '${root}/b/c', requires: ['data'] })`,
      `h.directory({ path: '${root}/d', requires: ['orphan'] })`,
    ]),
  ]);
  expect(status).toBe(1);
  expect(
    stdout
      .replaceAll(root, '')
      .replace(/in [\d.]+ m?s/, 'in T')
      .split('\n'),
  ).toEqual([
    'changed      directory /a\\x1b[2J (data)',
    '             mode: 0700 → 0750',
    'failed       directory /b/c (orphan)',
    expect.stringMatching(/^ {13}ENOENT: can't create \/b\/c: \/b does not exist/),
    'skipped      directory /d',
    expect.stringMatching(/^ {13}it needs "orphan", which failed/),
    '',
    '3 states in T: 1 changed, 1 skipped, 1 failed',
    '',
  ]);
});

test('a terminal gets colour, and a live line while a state is slow', (context) => {
  needsPrograms(context, 'script');
  const slow = `h.defineState({ kind: 'slow', observe: () => new Promise((done) => {
    const write = process.stdout.write.bind(process.stdout);
    process.stdout.write = (text) => { if (text.includes('…')) done(); return write(text); };
  }), plan: () => [], act() {} })({ id: 'snail' })`;
  const command = `${process.execPath} ${cliPath} apply ${stateModule(site().root, [slow])}`;
  const env = { ...process.env, TERM: 'xterm', NO_COLOR: '' };
  const { stdout } = spawnSync('script', ['-qec', command, '/dev/null'], { encoding: 'utf8', env });
  expect(stdout.replaceAll('\x1b', '^')).toMatch(
    /\r\^\[K\d+ s… +\d\/\d slow snail\r\^\[K\^\[2munchanged/,
  );
});

test.for([
  [['apply', 'FILE', '--dry-rnu'], 'did you mean --dry-run?'],
  [['apply', 'FILE', '--fstab', '--dry-run'], '--fstab needs FILE'],
  [['apply', 'FILE', '--timeout', 'soon'], 'a time such as'],
  [['aply', 'FILE'], 'did you mean apply?'],
  [['apply'], 'name a state file'],
  [['holders'], 'usage: hoststate holders PATH'],
])('bad usage %j exits 2 and changes nothing', ([args, message]) => {
  const { root } = site();
  const file = stateModule(root, [`h.directory({ path: '${root}/made' })`]);
  const { status, stdout, stderr } = hoststate(args.map((arg) => (arg === 'FILE' ? file : arg)));
  expect([status, stdout, stderr]).toEqual([2, '', expect.stringContaining(message)]);
  expect(readdirSync(root)).not.toContain('made');
});

test.for([
  ['- fstype: [tmpfs]', 7, /fstype/],
  ['- fstype: "tmp\\0fs"', 7, /NUL/],
  ['- fstype: tmpfs\n    - name: relative', 8, /absolute path/],
  [`- fstype: tmpfs\n    - opts: a=${'x'.repeat(5000)}`, 8, /too long/],
  ['- fstype: "tmpfs', /\d/, /quote/],
])(
  'a bad state file exits 2 with file, line and cause, and changes nothing (%#)',
  ([lines, line, cause]) => {
    const { root, fstab } = site();
    writeFileSync(
      `${root}/bad.sls`,
      `${root}/made:\n  file.directory\n\n${root}/t:\n  mount.mounted:\n    - device: tmpfs\n    ${lines}\n`,
    );
    const { status, stderr } = hoststate(['apply', `${root}/bad.sls`, '--fstab', fstab]);
    expect([status, stderr]).toEqual([2, expect.stringMatching(cause)]);
    expect(stderr).toMatch(new RegExp(`bad\\.sls:${line.source ?? line}: `));
    expect(stderr).not.toContain('    at ');
    expect(readdirSync(root).sort()).toEqual(['bad.sls', 'fstab']);
  },
);

test('mounts and holders, as text and as JSON', async () => {
  const { root } = site('size=1m');
  const { pid } = await holdOpen(`${root}/new\nline`);
  expect(JSON.parse(hoststate(['mounts', '--json']).stdout)).toContainEqual(
    expect.objectContaining({ target: root, source: 'scratch', fstype: 'tmpfs' }),
  );
  expect(hoststate(['mounts']).stdout).toMatch(
    new RegExp(`^${root} +scratch +tmpfs +rw,relatime,size=1024k`, 'm'),
  );
  expect(JSON.parse(hoststate(['holders', root, '--json']).stdout).holders).toEqual([
    { kind: 'fd', path: `${root}/new\nline`, pid, command: 'bash' },
  ]);
  expect(hoststate(['holders', root]).stdout).toMatch(
    new RegExp(`^${pid} +bash +fd +${root}/new\\\\nline$`, 'm'),
  );
  expect(hoststate(['holders', `${root}/absent`]).status).toBe(1);
});

test.for(['SIGINT', 'SIGTERM', 'SIGHUP'])(
  '%s leaves no mount half replaced, and the report is whole',
  (signal) => {
    const { root } = site();
    const COUNT = 200;
    sh('cd "$1"; for i in $(seq "$2"); do mkdir -p old/$i new/$i; done', root, `${COUNT}`);
    // The process signals itself once the first mount has been replaced.
    const module = (from) => `import { readFileSync } from 'node:fs';
      import { subscribe } from 'node:diagnostics_channel';
      import { mounted } from '${projectRoot}lib/index.js';
      let isSent = false;
      subscribe('hoststate:syscall', () => {
        if (isSent || !readFileSync('/proc/self/mountinfo', 'utf8').includes('/new/')) return;
        isSent = process.kill(process.pid, '${signal}');
      });
      export default Array.from({ length: ${COUNT} }, (_, i) => mounted({ replace: true, options: 'bind',
        target: '${root}/on/' + (i + 1), source: '${root}/${from}/' + (i + 1), createTarget: true }));`;
    const run = (from) => {
      writeFileSync(`${root}/states.mjs`, module(from));
      const args = [cliPath, 'apply', `${root}/states.mjs`, '--json', '--run-dir', `${root}/run`];
      return spawnSync(process.execPath, args, { encoding: 'utf8' });
    };
    expect(run('old').status).toBe(0);
    const ended = run('new');
    const mounts = readFileSync('/proc/self/mountinfo', 'utf8')
      .split('\n')
      .map((line) => line.split(' '))
      .filter(([, , , , target]) => target?.startsWith(`${root}/on/`));
    const replaced = mounts.filter(([, , , from]) => from.includes('/new/')).map((one) => one[4]);
    const reported = JSON.parse(ended.stdout).results.filter(({ changes }) => changes.length > 0);
    expect([ended.signal, mounts.length]).toEqual([signal, COUNT]);
    expect(replaced.length).toBeLessThan(COUNT);
    expect(reported.map(({ name }) => name).sort()).toEqual(replaced.sort());
  },
);

test('a dry run names the parent that would still be missing', () => {
  const { root } = site();
  const sls = `${root}/a: file.directory\n${root}/a/b/c/f: file.managed\n`;
  writeFileSync(`${root}/states.sls`, sls);
  for (const flags of [['--dry-run'], []]) {
    const args = [cliPath, 'apply', `${root}/states.sls`, ...flags];
    const { stdout } = spawnSync(process.execPath, args, { encoding: 'utf8' });
    expect(stdout).toContain(`: ${root}/a/b does not exist`);
  }
});
