// A real NFS server on the guest's loopback, and the ways in which one fails.
// mount(8) and mountinfo are the witnesses: it is never hoststate that confirms itself.
import assert from 'node:assert/strict';
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { closeSync, mkdirSync, mkdtempSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { apply } from 'hoststate';

if (process.env.HOSTSTATE_BED !== 'guest') {
  throw new Error('These tests hang mounts on purpose. Run them with `test/beds/guest run`.');
}

export const projectRoot = fileURLToPath(new URL('../..', import.meta.url));
export const cliPath = `${projectRoot}lib/cli.js`;
/** Under emulation, on a busy host, nothing is quick. */
export const patient = { timeoutMs: 90_000 };

/** Runs a shell script with `args` as $1, $2 and so on, and returns what it printed. */
export function sh(script, ...args) {
  return execFileSync('sh', ['-euc', script, 'sh', ...args], { encoding: 'utf8', stdio: 'pipe' });
}

export async function until(holds, what) {
  const end = Date.now() + patient.timeoutMs;
  while (!(await holds())) {
    assert.ok(Date.now() < end, `gave up waiting for ${what}`);
    await sleep(100);
  }
}

/** Starts nfsd, mountd and statd, unless they run. They stay for the files that follow. */
export function startServer() {
  mkdirSync('/etc/nfs.conf.d', { recursive: true });
  writeFileSync('/etc/nfs.conf.d/quick.conf', '[nfsd]\ngrace-time=10\nlease-time=10\n');
  // These rules start a program for each mount, which takes longer than the test under emulation.
  sh('mkdir -p /run/udev/rules.d; for n in 60 99; do : >/run/udev/rules.d/$n-nfs.rules; done');
  sh('systemctl start nfs-server rpc-statd');
}

let shares = 0;

/**
 * Exports a new, empty share to `clients`, until the test `t` ends. `source` is what to mount, and
 * `path` is where the server keeps it. After `makeStale()` the same name stands for another
 * filesystem, so every handle that a client holds is dead.
 */
export function exportShare(t, name = `s${process.pid}-${++shares}`, clients = ['127.0.0.1']) {
  const path = `/srv/exports/${name}`;
  const targets = clients.map((client) => `${client}:${path}`);
  const add = () =>
    sh(
      'p=$1 id=$2; shift 2; mount -n --mkdir -t tmpfs -o mode=755 share "$p"; ' +
        'exportfs -o "rw,no_root_squash,insecure,no_subtree_check,fsid=$id" "$@"',
      path,
      randomUUID(),
      ...targets,
    );
  const remove = () =>
    sh('p=$1; shift; exportfs -u "$@"; exportfs -f; umount -nl "$p"', path, ...targets);
  add();
  t.after(remove);
  const makeStale = () => {
    remove();
    add();
  };
  return { path, source: `127.0.0.1:${path}`, makeStale };
}

/** Drops every packet for the server's `ports`, until the returned function is called or `t` ends. */
export function silenceServer(t, ports = [2049]) {
  const table = `inet silent${ports.join('_')}`;
  execFileSync('nft', [
    `add table ${table}; add chain ${table} in { type filter hook input priority 0; }; ` +
      `add rule ${table} in tcp dport { ${ports.join(', ')} } drop`,
  ]);
  const comeBack = () => void spawnSync('nft', [`delete table ${table}`]);
  t.after(comeBack);
  return comeBack;
}

/** The line of mountinfo for the top mount at `target`, in parts; undefined if there is none. */
export function shownAt(target) {
  const fields = readFileSync('/proc/self/mountinfo', 'utf8')
    .split('\n')
    .map((line) => line.split(' '))
    .findLast((one) => one[4] === target);
  if (!fields) return undefined;
  const [fstype, source, superOptions] = fields.slice(-3);
  return { id: fields[0], root: fields[3], options: fields[5], fstype, source, superOptions };
}

/** Removes whatever is mounted at `target`, without looking at it. */
export function detach(target) {
  while (shownAt(target)) execFileSync('umount', ['-ncil', target]);
}

/** An empty directory. What is mounted on it goes when `t` ends. */
export function mountPoint(t) {
  const target = mkdtempSync('/mnt/p');
  t.after(() => detach(target));
  return target;
}

/** Mounts with mount(8), and so with the type's own helper. */
export function mountByHand(source, target, options = 'defaults', fstype = 'nfs') {
  execFileSync('mount', ['-n', '-t', fstype, '-o', options, source, target], { stdio: 'pipe' });
}

/** Starts a process that keeps `path` open until `release()` is called or `t` ends. */
export function holdOpen(t, path) {
  const fd = openSync(path, 'r');
  const child = spawn('sleep', ['infinity'], { stdio: [fd, 'ignore', 'ignore'] });
  closeSync(fd);
  const ended = once(child, 'exit');
  const release = async () => {
    child.kill('SIGKILL');
    await ended;
  };
  t.after(release);
  return { pid: child.pid, release };
}

/** Applies one state and gives its result. */
export async function converge(state, options = {}) {
  return (await apply([state], { ...patient, ...options })).results[0];
}

/** Checks a result's status, and shows all of the result if that is another. */
export function assertStatus(result, status) {
  assert.equal(result.status, status, JSON.stringify(result));
  return result;
}

/** Checks that a result failed with this code and message, and gives its error. */
export function assertFailed(result, code, message = /./) {
  assert.equal(assertStatus(result, 'failed').error.code, code, result.error.message);
  assert.match(result.error.message, message);
  return result.error;
}

/** Runs the built command line with `--json`, under `wrapper` if given. Gives its status and document. */
export function hoststate(args, wrapper = []) {
  const [command, ...rest] = [...wrapper, process.execPath, cliPath, ...args, '--json'];
  const { status, stdout, stderr } = spawnSync(command, rest, { encoding: 'utf8' });
  assert.ok(stdout, stderr);
  return { status, json: JSON.parse(stdout) };
}
