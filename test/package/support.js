// What the tests of the package share.
import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { projectRoot } from '../beds/kernel.js';

export const manifest = JSON.parse(readFileSync(join(projectRoot, 'package.json'), 'utf8'));

/** Each entry point, as `{ specifier: 'hoststate/watch', types, file }`. */
export const entryPoints = Object.entries(manifest.exports)
  .filter(([, target]) => target.types)
  .map(([subpath, target]) => ({
    specifier: `hoststate${subpath.slice(1)}`,
    types: target.types,
    file: target.default,
  }));

export const tool = (name) => join(projectRoot, 'node_modules/.bin', name);

// Without what `npm test` adds, which would make the checkout's tools and manifest an install's own.
export const userEnv = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(
      ([name]) =>
        !/^(npm_(package|lifecycle|config_local_prefix|config_loglevel)|NODE_PATH$)/.test(name),
    ),
  ),
  PATH: process.env.PATH.split(':')
    .filter((folder) => !folder.includes('node_modules'))
    .join(':'),
};

/** Runs a command; gives `{ status, stdout, stderr }`. */
export function attempt([command, ...args], { env, ...options } = {}) {
  const result = spawnSync(command, args, {
    encoding: 'utf8',
    maxBuffer: 2 ** 26,
    timeout: 3_600_000,
    env: { ...userEnv, ...env },
    ...options,
  });
  if (result.error) throw result.error;
  return result;
}

/** Runs a command that must succeed, and returns what it printed. */
export function run(command, options) {
  const { status, signal, stdout, stderr } = attempt(command, options);
  if (status === 0) return stdout;
  throw new Error(`${command.join(' ')} ended with ${signal ?? status}\n${stdout}${stderr}`);
}

/** An empty folder, by default outside the checkout, until `whenDone` (such as `afterAll`) fires. */
export function emptyFolder(whenDone, parent = tmpdir()) {
  mkdirSync(parent, { recursive: true });
  const folder = mkdtempSync(join(parent, 'hoststate-'));
  whenDone(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export function write(path, text) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
  return path;
}
