// A user's project, in an empty folder outside the checkout.
import { chmodSync, copyFileSync, cpSync, existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { needs, projectRoot } from '../beds/kernel.js';
import { blocksOf } from './examples.js';
import { attempt, emptyFolder, run, userEnv, write } from './support.js';

export const fixture = (name) => join(projectRoot, 'test/package/fixtures', name);
export const namespace = join(projectRoot, 'test/beds/namespace');

export function needsNamespace(context) {
  needs(context, attempt([namespace, 'true']).status === 0, 'a private mount namespace');
}

/** The folder of one of the Nodes and C libraries that .ci/install fetches. */
export function needsPlatform(context, name) {
  const folder = join(process.env.HOSTSTATE_TOOLS ?? '/var/cache/hoststate-ci', name);
  needs(context, existsSync(join(folder, 'installed')), `${folder}, which .ci/install makes`);
  return folder;
}

/** Packs the checkout, and gives `{ tarball, files }`. */
export function pack(folder, ...flags) {
  run(['npm', 'pack', '--pack-destination', folder, ...flags], { cwd: projectRoot });
  const tarball = join(folder, run(['ls', folder]).trim());
  const files = run(['tar', '-tzf', tarball])
    .trim()
    .replace(/^package\//gm, '')
    .split('\n');
  return { tarball, files };
}

export const PREBUILT = `prebuilds/linux-${process.arch}/hoststate.glibc.node`;

/** The tarball without cross-compiling: its one binary is the checkout's build, or it has none. */
export function quickTarball(whenDone, { hasBinary = true } = {}) {
  const cwd = emptyFolder(whenDone);
  const { tarball } = pack(cwd, '--ignore-scripts');
  run(['tar', '-xzf', tarball], { cwd });
  rmSync(join(cwd, 'package/prebuilds'), { recursive: true, force: true });
  const built = join(projectRoot, 'build/Release/hoststate.node');
  if (hasBinary) cpSync(built, join(cwd, 'package', PREBUILT), { dereference: true });
  run(['tar', '-czf', tarball, 'package'], { cwd });
  return tarball;
}

export function emptyProject(whenDone) {
  const folder = emptyFolder(whenDone);
  write(join(folder, 'package.json'), '{ "private": true }\n');
  return folder;
}

/** A PATH that starts with the newest Node, and the package managers, bundlers and runtimes. */
export function toolsPath(context) {
  const packagers = join(needsPlatform(context, 'packagers'), 'node_modules');
  return [
    join(packagers, '.bin'),
    join(packagers, '@oven/bun-linux-x64-baseline/bin'),
    ...['newest', 'deno'].map((name) => join(needsPlatform(context, name), 'bin')),
    userEnv.PATH,
  ].join(':');
}

/** The commands under a heading of the manual. Their tools are on PATH, and so need no npx. */
export function recipe(heading) {
  const page = ['docs/installing.md', 'docs/testing.md']
    .map((name) => readFileSync(join(projectRoot, name), 'utf8'))
    .join('');
  const [block] = blocksOf('', page.slice(page.indexOf(`# ${heading}\n`)));
  return block.text.replace(/npx (?!hoststate)/g, '');
}

export const NPM_INSTALL = ['npm', 'install', '--prefer-offline', '--no-audit', '--no-fund'];

/** A project that every user can read, with the tarball installed. */
export function installedProject(whenDone) {
  const cwd = emptyProject(whenDone);
  chmodSync(cwd, 0o755);
  run([...NPM_INSTALL, quickTarball(whenDone)], { cwd });
  return cwd;
}

/** Runs fixtures/main-job.mjs in a project, and gives `{ addon, node, arch, glibc }`. */
export function runMainJob(cwd, node = [process.execPath]) {
  copyFileSync(fixture('main-job.mjs'), join(cwd, 'main-job.mjs'));
  return JSON.parse(run([namespace, ...node, 'main-job.mjs'], { cwd }));
}

/** The installed command converges a Salt file, and then finds nothing to do. */
export function expectCommandConverges(cwd, PATH) {
  const states =
    '/mnt/a:\n  mount.mounted:\n    - device: tmpfs\n    - fstype: tmpfs\n    - mkmnt: True\n';
  write(join(cwd, 'states.sls'), states);
  const twice = 'for run in 1 2; do node_modules/.bin/hoststate apply states.sls --json; done';
  const printed = run([namespace, 'env', `PATH=${PATH}`, '/bin/sh', '-ec', twice], { cwd });
  const reports = printed.trim().split('\n').map(JSON.parse);
  expect(reports).toMatchObject([
    { ok: true, changed: true },
    { ok: true, changed: false },
  ]);
}
