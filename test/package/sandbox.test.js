// hoststate-sandbox, judged from outside: by findmnt, /proc and the host's own files.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  chmodSync,
  chownSync,
  copyFileSync,
  existsSync,
  mkdirSync,
  readFileSync,
  readlinkSync,
  symlinkSync,
} from 'node:fs';
import { basename, join } from 'node:path';
import { afterAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { cliPath, isRealRoot, needsPrograms, needsRealRoot, projectRoot } from '../beds/kernel.js';
import { namespace, needsNamespace } from './consumer.js';
import { attempt, emptyFolder, run, userEnv, write } from './support.js';

// Laid out as a package manager does it, where any user can read it.
const folder = emptyFolder(afterAll);
chmodSync(folder, 0o755);
const program = join(folder, 'node_modules/hoststate/bin/hoststate-sandbox.bin');
const sandbox = join(folder, 'node_modules/.bin/hoststate-sandbox');
for (const path of [program, sandbox]) mkdirSync(join(path, '..'), { recursive: true });
copyFileSync(join(projectRoot, 'bin/hoststate-sandbox.bin'), program);
symlinkSync('../hoststate/bin/hoststate-sandbox.bin', sandbox);

const NOBODY = ['setpriv', '--reuid=65534', '--regid=65534', '--clear-groups'];
const withoutRoot = isRealRoot && process.getuid() === 0 ? NOBODY : [];
const inFolder = { cwd: folder };
const shell = (script, ...args) => ['sh', '-ec', script, 'sh', ...args];
const unique = basename(folder);

function needsRoot(context) {
  needsRealRoot(context);
  if (process.getuid() !== 0) context.skip('needs root');
}

/** Resolves once the script has printed something. */
async function start(command) {
  const child = spawn(command[0], command.slice(1), { ...inFolder, env: userEnv });
  onTestFinished(() => child.kill('SIGKILL'));
  const exited = once(child, 'exit');
  let errors = '';
  child.stderr.on('data', (data) => {
    errors += data;
  });
  await Promise.race([
    once(child.stdout, 'data'),
    exited.then(([status]) => Promise.reject(new Error(`it exited with ${status}\n${errors}`))),
  ]);
  return { child, exited };
}

function expectRefusal(result, message) {
  expect(result).toMatchObject({ status: 125, stdout: '', stderr: expect.stringMatching(message) });
}

beforeEach((context) => {
  needsPrograms(context, 'setpriv', 'findmnt', 'ip');
  needsNamespace(context);
});

describe.for([
  { who: 'a user', command: [...withoutRoot, sandbox] },
  { who: 'root', command: [sandbox], isRoot: true },
  { who: 'root with --real-root', command: [sandbox, '--real-root'], isRoot: true },
])('for $who', ({ command, isRoot }) => {
  beforeEach((context) => {
    if (isRoot) needsRoot(context);
  });

  test('mounts, /etc, /run, /mnt and the network are private', async () => {
    const hostFiles = () =>
      ['/etc/fstab', '/etc/passwd'].map((path) => attempt(['cat', path]).stdout);
    const before = hostFiles();
    const made = ['/etc', '/run', '/mnt'].map((top) => `${top}/${unique}`);
    // It changes nothing unless each of the three is another filesystem than the host's.
    const hostDevices = run(['stat', '-Lc', '%d', '/etc', '/run', '/mnt']).trim().split('\n');
    const script = `
      for top in /etc /run /mnt; do test "$(stat -Lc %d $top)" != "$1"; shift; done
      test ! -s /etc/fstab
      test -z "$(ls -A /mnt)"
      mkdir ${made.join(' ')}
      mount -t tmpfs ${unique} /mnt/${unique}
      echo '# ${unique}' >>/etc/fstab
      echo '${unique}:x:4321:4321::/:/bin/false' >>/etc/passwd
      echo ready
      read -r line`;
    const { child } = await start([...command, ...shell(script, ...hostDevices)]);

    const sources = (pid) => run(['findmnt', '--task', String(pid), '-no', 'SOURCE']).split('\n');
    expect(sources(child.pid)).toContain(unique);
    expect(readFileSync(`/proc/${child.pid}/root/etc/fstab`, 'utf8')).toBe(`# ${unique}\n`);
    expect(sources(process.pid)).not.toContain(unique);
    expect(made.filter(existsSync)).toEqual([]);
    expect(hostFiles()).toEqual(before);
    expect(readlinkSync(`/proc/${child.pid}/ns/net`)).not.toBe(readlinkSync('/proc/self/ns/net'));
  });

  test('the loopback interface is up', () => {
    expect(run([...command, 'ip', '-o', 'link', 'show', 'up'], inFolder)).toMatch(/^1: lo: .*\n$/);
  });

  test('a working directory in /etc is in the private one', () => {
    const [here, inside] = run([...command, 'stat', '-c', '%d', '.', '/etc'], {
      cwd: '/etc',
    }).split('\n');
    expect(here).toBe(inside);
    expect(here).not.toBe(run(['stat', '-c', '%d', '/etc']).trim());
  });

  test("no variable leads to the host's systemd or bus, and the others are kept", () => {
    const gone = {
      NOTIFY_SOCKET: `${folder}/notify`,
      WATCHDOG_USEC: '1000000',
      XDG_RUNTIME_DIR: folder,
      DBUS_SESSION_BUS_ADDRESS: `unix:path=${folder}/bus`,
      DBUS_SYSTEM_BUS_ADDRESS: `unix:path=${folder}/bus`,
      DBUS_STARTER_ADDRESS: `unix:path=${folder}/bus`,
    };
    const kept = { mode: 'a', path: 'b', scratch: 'c', ODD: "* DBUS_a-b=1\n'" };
    const printed = run([...command, 'env', '-0'], { ...inFolder, env: { ...gone, ...kept } });
    const env = Object.fromEntries(printed.split('\0').map((pair) => pair.split(/=(.*)/s)));
    expect(Object.keys(gone).filter((name) => name in env)).toEqual([]);
    expect(env).toMatchObject({ ...kept, HOSTSTATE_SANDBOX: '1' });
  });
});

describe("what root's uid could reach", () => {
  beforeEach(needsRoot);

  // These only ask, so that a sandbox that fails them has changed nothing.
  const reach = (...flags) => {
    const script = `
      for path in /proc/sys/vm/swappiness /proc/sys/net/ipv4/ip_forward /sys/kernel /dev/null; do
        if env test -w $path; then echo $path; fi
      done
      if [ -n "$(find /dev -type b -o -name loop-control)" ]; then echo disks; fi
      awk '$3 > 1 { print "every uid" }' /proc/self/uid_map`;
    return run([sandbox, ...flags, ...shell(script)], inFolder)
      .trim()
      .split('\n');
  };

  test("is out of reach by default, but for the private network's sysctls", () => {
    expect(reach()).toEqual(['/proc/sys/net/ipv4/ip_forward', '/dev/null']);
  });

  test('is within reach with --real-root', () => {
    expect(reach('--real-root')).toEqual([
      '/proc/sys/vm/swappiness',
      '/proc/sys/net/ipv4/ip_forward',
      '/sys/kernel',
      '/dev/null',
      'disks',
      'every uid',
    ]);
  });
});

describe('the command', () => {
  const command = [...withoutRoot, sandbox];

  test('gets its arguments, input, umask and working directory', () => {
    const script = 'printf "[%s]" "$@"; cat; umask; pwd';
    const inner = [...command, '--', ...shell(script, '', 'a b', '*', '--help')];
    expect(run(shell('umask 077; exec "$@"', ...inner), { ...inFolder, input: 'input\n' })).toBe(
      `[][a b][*][--help]input\n0077\n${folder}\n`,
    );
  });

  test('shares other files with the host', () => {
    const shared = emptyFolder(onTestFinished);
    chmodSync(shared, 0o777);
    run([...command, 'touch', 'made'], { cwd: shared });
    expect(existsSync(join(shared, 'made'))).toBe(true);
  });

  test.for([
    [shell('exit 42'), 42],
    [['./no-such-program'], 127],
    [['/etc/passwd'], 126],
  ])('%j gives the exit status %i', ([words, status]) => {
    expect(attempt([...command, ...words], inFolder).status).toBe(status);
  });

  test.for(['SIGTERM', 'SIGINT', 'SIGHUP'])('gets %s', async (signal) => {
    const script = `trap 'exit 7' ${signal.slice(3)}; echo ready; while sleep 0.05; do :; done`;
    const { child, exited } = await start([...command, ...shell(script)]);
    child.kill(signal);
    expect(await exited).toEqual([7, null]);
  });

  test('is seen to die of a signal', () => {
    expect(attempt([...command, ...shell('kill -USR2 $$')], inFolder).signal).toBe('SIGUSR2');
  });

  test('is the shell if there is none', () => {
    const options = { ...inFolder, input: 'echo "$0"; id -u', env: { SHELL: '/bin/sh' } };
    expect(run(command, options)).toBe('/bin/sh\n0\n');
  });

  test('keeps its terminal, and can open new ones', (context) => {
    needsPrograms(context, 'script');
    // The outer script passes on the end of its input, which the inner one would echo at any moment.
    const line = `${sandbox} sh -c 'tty && script --echo never -qec tty /dev/null'`;
    const options = { ...inFolder, env: { SHELL: '/bin/sh' } };
    expect(run([...withoutRoot, 'script', '-qec', line, '/dev/null'], options)).toMatch(
      /\/dev\/console\s+\/dev\/pts\/0\s+$/,
    );
  });

  test('is found through a symlink in /run on PATH', () => {
    chmodSync(write(join(folder, 'tools/greet'), '#!/bin/sh\necho hello\n'), 0o755);
    const script = 'ln -s "$PWD/tools" /run/tools; PATH=/run/tools:/run/none:$PATH "$1" greet';
    expect(run([namespace, ...shell(script, sandbox)], inFolder)).toBe('hello\n');
  });
});

describe('it says', () => {
  test('how it is used', () => {
    expect(run([sandbox, '--help'])).toMatch(/^Usage: hoststate-sandbox .*--real-root/);
    expectRefusal(attempt([sandbox, '--frob', 'true']), /unknown option --frob/);
  });

  test('that --real-root needs root', () => {
    const result = attempt([...withoutRoot, sandbox, '--real-root', 'true'], inFolder);
    expectRefusal(result, /--real-root needs root/);
  });

  test.for(['/mnt', '/mnt/project', '/run', '/dev'])('that %s would be hidden', (path) => {
    const script = 'mkdir /mnt/project; cd "$1"; "$2" true';
    const result = attempt([namespace, ...shell(script, path, sandbox)], inFolder);
    expectRefusal(result, `the working directory ${path} would be hidden`);
  });

  test('that unshare is missing', () => {
    const result = attempt([sandbox, 'true'], { ...inFolder, env: { PATH: folder } });
    expectRefusal(result, /unshare is not installed/);
  });

  test("that root can't read it in another user's directory", (context) => {
    needsRoot(context);
    const home = emptyFolder(onTestFinished);
    copyFileSync(program, join(home, 'sandbox'));
    chownSync(home, 65534, 65534);
    expectRefusal(attempt([join(home, 'sandbox'), 'true'], inFolder), /user who owns/);
  });

  // The settings are plain files over /proc/sys in a bed, and unshare is a stand-in that refuses.
  test.for([
    ['user/max_user_namespaces', '0', /sysctl user.max_user_namespaces=/],
    ['kernel/unprivileged_userns_clone', '0', /sysctl kernel.unprivileged_userns_clone=1/],
    ['kernel/apparmor_restrict_unprivileged_userns', '1', /AppArmor forbids it.*\n.*userns=0/],
    ['kernel/apparmor_restrict_unprivileged_userns', '0', /container's default seccomp/],
  ])('why there is no user namespace where %s is %s', ([setting, value, advice], context) => {
    needsRoot(context);
    const refusal = '#!/bin/sh\necho "unshare: Operation not permitted" >&2\nexit 1\n';
    chmodSync(write(join(folder, 'refusing/unshare'), refusal), 0o755);
    const script = `
      mount -n -t tmpfs settings /proc/sys
      mkdir /proc/sys/user /proc/sys/kernel
      echo ${value} >/proc/sys/${setting}
      PATH=$PWD/refusing:$PATH "$@"`;
    const result = attempt([namespace, ...shell(script, ...NOBODY, sandbox, 'true')], inFolder);
    expectRefusal(result, advice);
    expect(result.stderr).toContain('(unshare: Operation not permitted)');
  });
});

test('an owner that the sandbox does not have is named as the cause', (context) => {
  needsNamespace(context);
  const states = write(join(folder, 'owner.sls'), '/mnt/a:\n  file.directory: [user: 33]\n');
  const { status, stdout } = attempt(
    [sandbox, process.execPath, cliPath, 'apply', states],
    inFolder,
  );
  expect(status).toBe(1);
  expect(stdout).toContain('the user 33 has no id in this user namespace');
});
