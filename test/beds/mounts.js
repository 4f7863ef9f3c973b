// What the tests of mounts and directories share.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { apply } from 'hoststate';
import { listMounts } from 'hoststate/mount';
import { onTestFinished } from 'vitest';
import { needsPrograms, needsRealRoot, projectRoot, scratch, sh } from './kernel.js';

/** A scratch tmpfs with its own fstab and run directory. */
export function site(options) {
  const root = scratch(options);
  const fstab = `${root}/fstab`;
  writeFileSync(fstab, '');
  const run = (states, more) => apply(states, { fstab, runDir: `${root}/run`, ...more });
  return {
    root,
    fstab,
    run,
    /** The result of one state. */
    one: async (state, more) => (await run([state], more)).results[0],
    readFstab: () => readFileSync(fstab, 'utf8'),
    dir(name) {
      mkdirSync(`${root}/${name}`, { recursive: true });
      return `${root}/${name}`;
    },
    /** An image file with a fresh filesystem. */
    image(context, fstype, name = fstype, ...mkfsFlags) {
      needsRealRoot(context);
      needsPrograms(context, `mkfs.${fstype}`, 'losetup');
      const path = `${root}/${name}.img`;
      sh('truncate -s "$1" "$2"', fstype === 'ext4' ? '16M' : '320M', path);
      sh('"$@"', `mkfs.${fstype}`, '-q', ...mkfsFlags, path);
      return path;
    },
  };
}

/** Attaches a loop device for the length of the test. */
export function loopDevice(image, ...flags) {
  const device = sh('losetup --find --show "$@"', ...flags, image).trim();
  onTestFinished(() => sh('losetup -d "$1"', device));
  return device;
}

export const loopsOf = (image) => sh('losetup -j "$1"', image).split('\n').filter(Boolean);

export async function mountsAt(target) {
  return (await listMounts()).filter((entry) => entry.target === target);
}

/** Starts a process that lives until `stop()` or the end of the test, once it has printed something. */
export async function background(command, args, options) {
  const child = spawn(command, args, { stdio: ['pipe', 'pipe', 'inherit'], ...options });
  const exited = once(child, 'exit');
  child.stop = () => {
    child.kill('SIGKILL');
    return exited;
  };
  onTestFinished(child.stop);
  await Promise.race([
    once(child.stdout, 'data'),
    exited.then(([status]) => Promise.reject(new Error(`${command} exited with ${status}`))),
  ]);
  return child;
}

/** A process that has `path` open. */
export const holdOpen = (path) =>
  background('bash', ['-c', 'exec 3>>"$1"; echo ready; read', 'holder', path]);

/** Arguments for a Node process that runs `code` with the built package as `h` and `m`. */
export function scriptArgs(code) {
  const imports = `import * as h from '${projectRoot}lib/index.js'; import * as m from '${projectRoot}lib/mount.js';`;
  return ['--input-type=module', '--eval', `${imports} ${code}`];
}

/** Runs such code behind `wrapper`, and parses what it prints. */
export function runScript(code, wrapper = []) {
  const [command, ...args] = [...wrapper, process.execPath, ...scriptArgs(code)];
  const { status, stdout, stderr } = spawnSync(command, args, { encoding: 'utf8' });
  if (status !== 0) throw new Error(`the script exited with ${status}: ${stderr}`);
  return JSON.parse(stdout);
}

/** Mounts bindfs at `target` and kills its daemon. */
export async function deadFuse(context, source, target) {
  needsRealRoot(context);
  needsPrograms(context, 'bindfs');
  const script =
    'bindfs -f "$1" "$2" & until mountpoint -q "$2"; do sleep 0.01; done; kill -9 $!; wait';
  sh(script, source, target);
}
