import { spawnSync } from 'node:child_process';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('..', import.meta.url));

/** Runs a command in the project's root with its tools on PATH, and returns the exit status. */
export function attempt(command, args, env = {}) {
  const PATH = `${join(root, 'node_modules/.bin')}${delimiter}${process.env.PATH}`;
  const { status, error } = spawnSync(command, args, {
    cwd: root,
    stdio: 'inherit',
    env: { ...process.env, PATH, ...env },
  });
  if (error) console.error(`can't run ${command}: ${error.message}`);
  return status ?? 1;
}

/** Like `attempt`, but a failure ends this process. */
export function run(command, args, env) {
  const status = attempt(command, args, env);
  if (status !== 0) process.exit(status);
}

/** Whether a program is on PATH. */
export function isInstalled(program) {
  return spawnSync('sh', ['-c', 'command -v "$1"', 'sh', program]).status === 0;
}
