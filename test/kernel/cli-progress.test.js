// What long work shows on a terminal, and what --quiet leaves out.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { cliPath, hoststate, needsPrograms, projectRoot, sh } from '../beds/kernel.js';
import { site } from '../beds/mounts.js';

test('--quiet prints only what changed or failed', () => {
  const { root, dir } = site();
  const apply = (text, ...flags) => {
    fs.writeFileSync(`${root}/a.sls`, `${dir('there')}: file.directory\n${text}`);
    return hoststate(['apply', '--quiet', `${root}/a.sls`, ...flags]);
  };
  expect(apply('')).toMatchObject({ status: 0, stdout: '', stderr: '' });
  const text = 'a: test.succeed_with_changes\nb: test.fail_without_changes\n';
  const { status, stdout } = apply(text);
  expect([status, ...stdout.match(/^\S+/gm)]).toEqual([1, 'changed', 'failed', '3']);
  expect(JSON.parse(apply(text, '--json').stdout).results.map(({ id }) => id)).toEqual(['a', 'b']);
});

test('build counts the files on a terminal, also when its output goes elsewhere', (context) => {
  needsPrograms(context, 'script');
  const { root } = site();
  // It fails once the terminal has shown the count.
  const compiler = `#!/bin/sh\nuntil grep -q 'files compiled' ${root}/shown; do sleep 0.05; done\nexit 1\n`;
  fs.writeFileSync(`${root}/cxx`, compiler, { mode: 0o755 });
  const command = `${process.execPath} ${cliPath} build --out ${root}/addon >/dev/null`;
  const env = { ...process.env, TERM: 'xterm', CXX: `${root}/cxx` };
  const options = { encoding: 'utf8', env, timeout: 120_000 };
  const { stdout } = spawnSync('script', ['-qfec', command, `${root}/shown`], options);
  expect(stdout.replaceAll('\x1b', '^')).toMatch(
    /\d s… +0\/\d+ files compiled\r\^\[Khoststate: can't build/,
  );
});

test('the cross-compiling of npm pack counts the files on a terminal', (context) => {
  needsPrograms(context, 'script');
  const { root } = site();
  sh('cd "$1"; mkdir -p native build/a; touch native/a.cc native/b.cc build/a/a.o', root);
  fs.writeFileSync(
    `${root}/a.mjs`,
    `import fs from 'node:fs';
    import { showingProgress } from '${projectRoot}scripts/progress.js';
    async function build() {
      while (!fs.readFileSync('${root}/shown').includes('compiled')) await new Promise((done) => setTimeout(done, 50));
    }
    await showingProgress('x64', '${root}', build());`,
  );
  const options = { encoding: 'utf8', env: { ...process.env, TERM: 'xterm' }, timeout: 120_000 };
  const command = `${process.execPath} ${root}/a.mjs`;
  const { stdout } = spawnSync('script', ['-qfec', command, `${root}/shown`], options);
  expect(stdout).toMatch(/\d s… +x64: 1\/2 files compiled/);
});

test('output that a full disk loses is a failure, and a reader that has gone is none', () => {
  const { root, dir } = site();
  fs.writeFileSync(`${root}/a.sls`, `${dir('there')}: file.directory\n`);
  const statusOf = (redirect, ...args) =>
    sh(
      `set +e; exec 3>&1; "$@" 2>&3 ${redirect}; echo "\${PIPESTATUS[0]}"`,
      process.execPath,
      cliPath,
      ...args,
    );
  for (const args of [['apply', `${root}/a.sls`], ['mounts', '--json'], ['--help']]) {
    expect(statusOf('>/dev/full', ...args)).toMatch(
      /^hoststate: can't write the output: ENOSPC.*\n1\n$/,
    );
    expect(statusOf('| true', ...args)).toBe('0\n');
  }
});
