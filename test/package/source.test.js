// The ways to the addon that need a compiler.
import { cpSync, existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import sources from '../../scripts/sources.cjs';
import { needs, needsPrograms, projectRoot } from '../beds/kernel.js';
import {
  emptyProject,
  expectCommandConverges,
  NPM_INSTALL,
  needsNamespace,
  pack,
  runMainJob,
} from './consumer.js';
import { attempt, emptyFolder, run, tool, userEnv } from './support.js';

const BUILT = 'node_modules/hoststate/build/Release/hoststate.node';
// With the flags of the checkout's own build, a compiler cache has the objects already.
const env = { GYP_DEFINES: 'werror=1' };

beforeEach(needsNamespace);

/** The tarball as a machine sees it for which there is no binary. */
function tarballWithoutBinaries() {
  const cwd = emptyFolder(onTestFinished);
  const { tarball } = pack(cwd, '--ignore-scripts');
  run(['tar', '-xzf', tarball], { cwd });
  rmSync(join(cwd, `package/prebuilds/linux-${process.arch}`), { recursive: true, force: true });
  run(['tar', '-czf', tarball, 'package'], { cwd });
  return tarball;
}

test('a git URL builds from source', (context) => {
  needsPrograms(context, 'git');
  needs(context, existsSync(join(projectRoot, '.git')), 'a git checkout');
  // A repository of the work tree, so that what is not yet committed is tested too.
  const repository = emptyFolder(onTestFinished);
  const listed = run(['git', 'ls-files', '-zco', '--exclude-standard'], { cwd: projectRoot });
  for (const file of listed
    .split('\0')
    .filter((name) => name && existsSync(join(projectRoot, name)))) {
    cpSync(join(projectRoot, file), join(repository, file));
  }
  const git = ['git', '-C', repository, '-c', 'user.name=test', '-c', 'user.email=test@localhost'];
  run([...git, 'init']);
  run([...git, 'add', '.']);
  run([...git, 'commit', '--no-gpg-sign', '--message=test']);

  const cwd = emptyProject(onTestFinished);
  run([...NPM_INSTALL, `git+file://${repository}`], { cwd, env });
  expect(runMainJob(cwd).addon).toBe(join(cwd, BUILT));
  expectCommandConverges(cwd, userEnv.PATH);
});

test('with no matching binary, the install builds from source', () => {
  const cwd = emptyProject(onTestFinished);
  run([...NPM_INSTALL, tarballWithoutBinaries()], { cwd, env });
  expect(runMainJob(cwd).addon).toBe(join(cwd, BUILT));
});

test('with no matching binary and no install script, the error names a cure that works', () => {
  const cwd = emptyProject(onTestFinished);
  run([...NPM_INSTALL, '--ignore-scripts', tarballWithoutBinaries()], { cwd });
  const { status, stderr } = attempt(['node_modules/.bin/hoststate', 'holders', cwd], { cwd });
  expect(status).toBe(1);
  expect(stderr).toContain('no binary for this machine');
  run(/`(npm rebuild.*?)`/.exec(stderr)[1].split(' '), { cwd, env });
  expect(runMainJob(cwd).addon).toBe(join(cwd, BUILT));
});

test('with no matching binary and no compiler, the install fails and says what it needs', () => {
  const cwd = emptyProject(onTestFinished);
  const { status, stderr } = attempt([...NPM_INSTALL, tarballWithoutBinaries()], {
    cwd,
    env: { CXX: 'no-such-compiler' },
  });
  expect(status).not.toBe(0);
  expect(stderr).toContain('It needs a C++17 compiler');
});

// scripts/sanitize.js goes on to build and run what CMake configures.
test('cmake-js configures the same sources, and writes compile_commands.json', (context) => {
  needsPrograms(context, 'cmake');
  const out = emptyFolder(onTestFinished);
  run([tool('cmake-js'), 'configure', '--out', out], { cwd: projectRoot });
  const commands = JSON.parse(readFileSync(join(out, 'compile_commands.json'), 'utf8'));
  expect(commands.map(({ file }) => file).sort()).toEqual(
    sources.map((file) => join(projectRoot, file)),
  );
});
