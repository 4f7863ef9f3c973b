// One refusal at a time, as a sandbox or an old kernel gives it.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { release } from 'node:os';
import { beforeEach, expect, test } from 'vitest';
import { cliPath, needsPrograms, needsRealRoot, sh } from '../beds/kernel.js';
import { background, holdOpen, loopDevice, loopsOf, runScript, site } from '../beds/mounts.js';
import { filter, OUTWAIT_WRITER, PROFILES, standIns, unit } from './profiles.js';

beforeEach((context) => {
  needsRealRoot(context);
  needsPrograms(context, 'cc', 'setpriv', 'strace', 'systemd-analyze');
});

const SAY = 'const say = (value) => console.log(JSON.stringify(value));';
const applying = ({ root }, states) =>
  `(await h.apply([${states}], { fstab: '${root}/fstab', runDir: '${root}/run' }))
    .results.map(({ status, comment }) => (status === 'failed' ? comment : status))`;
const script = (code, wrapper) => runScript(`import fs from 'node:fs'; ${SAY} ${code}`, wrapper);

test('finding out what a filter kills leaves no child, signal or core file', () => {
  const { dir } = site();
  const [cwd, made] = [dir('cwd'), `${dir('out')}/made`];
  const code = `let signals = 0; process.on('SIGCHLD', () => signals++); process.chdir('${cwd}');
    await h.apply([h.directory({ path: '${made}' })]); await m.canMount('tmpfs');
    await new Promise((resolve) => setTimeout(resolve, 20));
    const children = fs.readdirSync('/proc').filter((pid) => {
      try { return fs.readFileSync('/proc/' + pid + '/status', 'utf8').includes('PPid:\\t' + process.pid + '\\n'); } catch { return false; }
    });
    say([signals, children]);`;
  const wrapper = ['prlimit', '--core=unlimited', ...filter('kill', ['openat2', 'mount'])];
  expect(script(code, wrapper)).toEqual([0, []]);
  expect([fs.readdirSync(cwd), fs.existsSync(made)]).toEqual([[], true]);
});

test('where no process can be started to find out, the plain ways are taken', () => {
  const place = site();
  const file = `h.file({ path: '${place.root}/f', contents: 'x' })`;
  // Threads come from clone3.
  const wrapper = [...filter(11, ['clone']), ...filter('kill', ['openat2', 'renameat2'])];
  expect(script(`say(${applying(place, file)})`, wrapper)).toEqual(['changed']);
  expect(fs.readFileSync(`${place.root}/f`, 'utf8')).toBe('x');
});

test.for(['ENOSYS', 'EPERM', 'EACCES'])(
  'a syscall that is refused with %s is not made again',
  (code) => {
    const place = site();
    const states = `...[1, 2, 3, 4, 5].map((name) => h.file({ path: '${place.root}/' + name, contents: 'x' }))`;
    const trace = `${place.root}/trace`;
    const strace = [
      'strace',
      '-fqqo',
      trace,
      '--seccomp-bpf',
      '--trace=renameat2',
      `--inject=renameat2:error=${code}`,
    ];
    expect(script(`say(${applying(place, states)})`, strace)).toEqual(Array(5).fill('changed'));
    // The first, and the one that tells whether the file or the syscall was refused.
    expect(fs.readFileSync(trace, 'utf8').match(/renameat2\(/g)).toHaveLength(2);
  },
);

test('under a filter that allows them, the fast paths are used', () => {
  const { root } = site();
  const code = `import { watchChanges } from '${cliPath}/../watch.js';
    const changes = await watchChanges('${root}', { backend: 'fanotify' });
    fs.writeFileSync('${root}/f', '');
    for await (const [first] of changes) { say(first.pid === process.pid); break; }
    await changes.close();`;
  expect(script(code, ['env', 'INVOCATION_ID=1', ...filter('kill', ['reboot'])])).toBe(true);
});

test('a filter that kills for chown is survived, and doctor names what allows swap', () => {
  const place = site();
  const owned = `h.directory({ path: '${place.root}/d', user: 5 })`;
  expect(script(`say(${applying(place, owned)})`, filter('kill', ['fchownat']))).toEqual([
    expect.stringContaining('not permitted'),
  ]);
  const [program, ...args] = [...unit('@system-service', '@pkey'), process.execPath, cliPath];
  const { stdout } = spawnSync(program, [...args, 'doctor'], { encoding: 'utf8' });
  expect(stdout).toMatch(/^missing +swap +needs the syscall swapon.*\n +fix: .*=@swap$/m);
});

test.for([
  ['kill', /^can't read .*SystemCallFilter=fchown/],
  [1, /has no database of dpkg, apk or rpm/],
])("rpm's database is survived where the answer to fchown is %s", ([action, said], context) => {
  needsPrograms(context, 'rpm');
  const place = site();
  sh('rpm --dbpath "$1/var/lib/rpm" --initdb', place.root);
  const state = `h.packageInstalled({ name: 'a', root: '${place.root}' })`;
  expect(script(`say(${applying(place, state)})`, filter(action, ['fchown']))[0]).toMatch(said);
});

function doctor(wrapper, ...flags) {
  const [program, ...args] = [...wrapper, process.execPath, cliPath, 'doctor', '--json', ...flags];
  const { checks } = JSON.parse(spawnSync(program, args).stdout);
  return Object.fromEntries(checks.map((one) => [one.name, one]));
}

test.for(['kill', 1, 38])('doctor misses inotify where the answer to it is %s', (action) => {
  const { watching } = doctor(filter(action, ['inotify_init1']));
  expect(watching).toMatchObject({ status: 'missing', fix: expect.stringContaining('seccomp') });
});

test('doctor names the capability that a container with its own ids needs', () => {
  expect(doctor([])['id-maps'].status).toBe('ok');
  expect(doctor(['setpriv', '--bounding-set=-setuid'])['id-maps']).toMatchObject({
    status: 'missing',
    detail: 'needs CAP_SETUID',
  });
});

test('doctor does not ask for a kernel that is already running', () => {
  const checks = doctor(filter(38, ['renameat2']), '--host-root', site().root);
  expect(checks.replacing.fix).toMatch(/^allow renameat2/);
  const isOld = release().localeCompare('6.13', 'en', { numeric: true }) < 0;
  expect(/use Linux/.test(checks['mount-table'].fix)).toBe(isOld);
});

test('under LXC, a mount whose replacement fails is put back', (context) => {
  const place = site();
  const [target, image] = [place.dir('disk'), place.image(context, 'ext4')];
  sh('mount -n "$1" "$2"; echo kept >"$2/f"', loopDevice(image), target);
  // It is refused only by mount(2) itself, after the old one has gone.
  const wrapper = [...PROFILES.lxc.wrapper(), ...standIns('no-move', 'failing-source')];
  const other = `h.mounted({ target: '${target}', source: 'failing', fstype: 'tmpfs', replace: true })`;
  const [outcome] = script(`say(${applying(place, other)})`, wrapper);
  expect(outcome).toMatch(/Input\/output error/);
  expect(outcome).not.toMatch(/could not be put back/);
  expect(sh('cat "$1/f"; umount -n "$1"', target)).toBe('kept\n');
});

test('mounts that statmount may not show are read from mountinfo', () => {
  const place = site();
  const [a, b, c] = ['a', 'b', 'c'].map(place.dir);
  sh('mount -n -t ramfs first "$1"', a);
  const states = (options) => `
    h.mounted({ target: '${b}', source: 'second', fstype: 'ramfs', options: '${options}' }),
    h.mounted({ target: '${c}', source: 'third', fstype: 'tmpfs' }),
    h.file({ path: '${b}/f', contents: 'x' })`;
  const code = `say([${applying(place, states('nosuid'))}, ${applying(place, states('nosuid,noexec'))},
    (await m.findMount('${a}')).source, ${applying(place, `h.unmounted({ target: '${a}' })`)},
    (await m.listMounts()).filter(({ fstype }) => fstype === 'ramfs').map(({ source }) => source)])`;
  expect(script(code, standIns('denied-ramfs'))).toEqual([
    ['changed', 'changed', 'changed'],
    ['changed', 'unchanged', 'unchanged'],
    'first',
    ['changed'],
    ['second'],
  ]);
  expect(sh('findmnt -rno VFS-OPTIONS "$1"; cat "$1/f"', b)).toBe('rw,nosuid,noexec,relatime\nx');
});

test("with Docker's defaults, openHost names the capability", () => {
  const code = `say(await h.openHost({ root: '${site().root}' }).catch(({ missing }) => missing))`;
  expect(script(code, PROFILES.docker.wrapper())).toMatchObject([{ name: 'CAP_SYS_ADMIN' }]);
});

test('with a /dev that is a copy, a loop device is refused with what to do', (context) => {
  const place = site();
  const [target, image, copy] = [place.dir('disk'), place.image(context, 'ext4'), place.dir('dev')];
  const setUp = 'cp -a /dev/null /dev/loop-control "$0"; mount -n --bind "$0" /dev; exec "$@"';
  const code = `say(${applying(place, `h.mounted({ target: '${target}', source: '${image}' })`)})`;
  expect(script(code, ['unshare', '-m', 'sh', '-ec', setUp, copy])).toEqual([
    expect.stringContaining('-v /dev:/dev'),
  ]);
  expect(loopsOf(image)).toEqual([]);
});

test('under gVisor a fresh file is replaced, unless someone has it open for writing', async () => {
  const place = site();
  const [read, written] = [`${place.root}/read`, `${place.root}/written`];
  sh('echo old | tee "$1" >"$2"', read, written);
  await background('bash', ['-c', 'exec 3<"$1"; echo ready; read', 'reader', read]);
  await holdOpen(written);
  const replacing = (path) => applying(place, `h.file({ path: '${path}', contents: 'new' })`);
  const code = `${OUTWAIT_WRITER} const first = ${replacing(read)};
    outwaitWriter(); say([first, ${replacing(written)}].flat())`;
  expect(script(code, standIns('gvisor'))).toEqual([
    'changed',
    expect.stringContaining('being written'),
  ]);
  expect(sh('cat "$1" "$2"', read, written)).toBe('newold\n');
});

// ramfs gives no file handles.
test.for(['tmpfs', 'ramfs'])(
  'on Linux 5.4, a process that has changed its user can work on a %s',
  (fstype) => {
    const place = site();
    const home = place.dir('home');
    sh('mount -n -t "$2" -o mode=777 home "$1"', home, fstype);
    const states = (name) =>
      `h.directory({ path: '${home}/${name}', mode: 0o700, recurse: { mode: true } }),
      h.file({ path: '${home}/${name}/f', contents: 'x' })`;
    // The first run loads the package, which that user may not be able to read.
    const code = `${applying(place, states('first'))}; process.setuid(1234);
      fs.mkdirSync('${home}/d/below', { recursive: true }); say(${applying(place, states('d'))})`;
    const wrapper = [
      ...PROFILES['linux-4.18'].wrapper(),
      ...standIns('old-kernel', 'closed-fdinfo'),
    ];
    expect(script(code, wrapper)).toEqual(['changed', 'changed']);
    expect(sh('stat -c %u "$1/d/f"; stat -c %a "$1/d/below"', home)).toBe('1234\n700\n');
  },
);

test('without libblkid, a type whose driver is not loaded names the package', (context) => {
  needsPrograms(context, 'mkfs.exfat', 'mkswap');
  const place = site();
  const image = `${place.root}/image`;
  // Where exFAT's driver is loaded, it is found by trying. No driver takes swap.
  const hasDriver = /\texfat$/m.test(fs.readFileSync('/proc/filesystems', 'utf8'));
  sh('truncate -s 8M "$1"; "$2" "$1"', image, hasDriver ? 'mkswap' : 'mkfs.exfat');
  const code = `say(await m.mount({ source: '${image}', target: '${place.dir('disk')}' }).catch(({ message, missing }) => [message, missing]))`;
  expect(script(code, standIns('no-libraries'))).toMatchObject([
    expect.stringContaining('install the package libblkid'),
    [{ name: 'libblkid' }],
  ]);
});

test.for(['lxc', 'linux-4.18'])('under %s, a bind whose replacement fails is put back', (name) => {
  const place = site();
  const [source, target] = [place.dir('source'), place.dir('target')];
  sh('echo kept >"$1/f"; mount -n --bind -o ro "$1" "$2"', source, target);
  // A file can't be bound on a directory.
  const other = `h.mounted({ target: '${target}', source: '${place.fstab}', options: 'bind', replace: true })`;
  expect(script(`say(${applying(place, other)})`, PROFILES[name].wrapper())).toEqual([
    expect.stringContaining('The old mount is back in place'),
  ]);
  expect(sh('cat "$1/f"; findmnt -rno VFS-OPTIONS "$1"', target)).toBe('kept\nro,relatime\n');
});

test('a filter that refuses mount is named, and asking about it makes no such call', () => {
  const trace = `${site().root}/trace`;
  const code = "say((await m.canMount('tmpfs')).missing.map(({ name }) => name))";
  expect(script(code, filter(1, ['mount']))).toEqual(['the syscall mount']);
  expect(script(code, ['strace', '-fqqo', trace, '--seccomp-bpf', '--trace=mount'])).toEqual([]);
  expect(fs.readFileSync(trace, 'utf8')).not.toMatch(/\bmount\(/);
});
