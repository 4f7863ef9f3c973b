// What tests in the private namespace share.
import { execFileSync, spawnSync } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync, readlinkSync, rmdirSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';

export const projectRoot = fileURLToPath(new URL('../..', import.meta.url));
export const cliPath = `${projectRoot}lib/cli.js`;

/** Runs a shell script with `args` as $1, $2 and so on, and returns what it printed. */
export function sh(script, ...args) {
  return execFileSync('bash', ['-euc', script, 'sh', ...args], { encoding: 'utf8', stdio: 'pipe' });
}

/** A fresh tmpfs that goes away, with all mounted below it, when the test ends. */
export function scratch(options = 'mode=755') {
  const directory = mkdtempSync('/mnt/t');
  execFileSync('mount', ['-n', '-t', 'tmpfs', '-o', options, 'scratch', directory]);
  onTestFinished(() => {
    while (spawnSync('umount', ['-n', '-l', directory]).status === 0);
    rmdirSync(directory);
  });
  return directory;
}

/** What this process has open. An fd that is closed while they are listed is left out. */
export function openPaths() {
  return readdirSync('/proc/self/fd').flatMap((fd) => {
    try {
      return readlinkSync(`/proc/self/fd/${fd}`);
    } catch {
      return [];
    }
  });
}

/** Runs the built command line; gives `{ status, stdout, stderr }`. */
export function hoststate(args, options = {}) {
  return spawnSync(process.execPath, [cliPath, ...args], { encoding: 'utf8', ...options });
}

/** Skips a test whose bed is missing and says why. In CI that is a failure. */
export function needs(context, available, what) {
  if (available) return;
  if (process.env.CI) throw new Error(`CI must provide ${what}`);
  context.skip(`needs ${what}`);
}

export const isRealRoot = /^\s*0\s+0\s+4294967295/.test(readFileSync('/proc/self/uid_map', 'utf8'));

export function needsRealRoot(context) {
  needs(context, isRealRoot, 'real root, not a user namespace');
}

export function needsPrograms(context, ...programs) {
  for (const program of programs) {
    const found = spawnSync('sh', ['-c', 'command -v "$1"', 'sh', program]).status === 0;
    needs(context, found, `the program ${program}`);
  }
}
