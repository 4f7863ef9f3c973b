// Follows the README, the tutorial and testing.md as a reader would: without root, in a project where
// the tarball is installed. A block that starts with a comment such as `# states.sls` is saved as that
// file. Each `$ ` line of a `console` block is typed into one shell, and must print the lines below it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { needsPrograms, projectRoot } from '../beds/kernel.js';
import { installedProject, needsNamespace } from './consumer.js';
import { blocksOf } from './examples.js';
import { emptyFolder, write } from './support.js';

const PAGES = ['README.md', 'docs/tutorial.md', 'docs/testing.md'];
const FILE_NAME = /^(?:#|\/\/) ([\w.-]+\.\w+)\n/;
const NOBODY = ['setpriv', '--reuid=65534', '--regid=65534', '--clear-groups'];

// Follows each command: prints its exit status between two NULs, and leaves `$?` as it was.
const REPORT_STATUS = `status=$?; printf '\\0%s\\0' $status; (exit $status)`;
const STATUS = /\0(\d+)\0/;

const mask = (text) =>
  text
    .replace(/\b(pid|agent) \d+/g, '$1 PID')
    .replace(/\d{4}-\d\d-\d\dT[\d:]{8}Z/g, 'TIME')
    .replace(/(states? in) [\d.]+ m?s:/g, '$1 DURATION:');

const read = (page) => readFileSync(join(projectRoot, page), 'utf8');

/** The commands of a page, each as `{ place, command, shown }`. */
function stepsOf(blocks) {
  const steps = [];
  for (const { page, line, text } of blocks.filter(({ language }) => language === 'console')) {
    for (const [index, row] of text.split('\n').slice(0, -1).entries()) {
      const place = `${page}:${line + 1 + index}`;
      if (row.startsWith('$ ')) steps.push({ place, command: row.slice(2), shown: '' });
      else steps.at(-1).shown += `${row}\n`;
    }
  }
  return steps;
}

/** A bash that reads a pipe, with stdout and stderr as one stream, as on a terminal. */
class Shell {
  #child;
  #closed;
  #printed = '';
  #hasEnded = false;
  #wake = () => {};

  constructor(cwd) {
    const [program, ...args] = [
      ...(process.getuid() === 0 ? NOBODY : []),
      ...['sh', '-c', 'exec bash 2>&1'],
    ];
    const env = {
      PATH: `${dirname(process.execPath)}:/usr/bin:/bin`,
      HOME: cwd,
      LC_ALL: 'C',
      npm_config_offline: 'true',
      npm_config_update_notifier: 'false',
    };
    // In a process group of its own, so that a failure can end its background jobs too.
    this.#child = spawn(program, args, { cwd, env, detached: true });
    for (const stream of [this.#child.stdout, this.#child.stderr]) {
      stream.setEncoding('utf8').on('data', (text) => {
        this.#printed += text;
        this.#wake();
      });
    }
    this.#closed = once(this.#child, 'close').then(() => {
      this.#hasEnded = true;
      this.#wake();
    });
  }

  /** Resolves when `isDone()`, when the shell has ended, or after `patienceMs`. */
  #until(isDone, patienceMs) {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, patienceMs);
      this.#wake = () => {
        if (!this.#hasEnded && !isDone()) return;
        clearTimeout(timer);
        resolve();
      };
      this.#wake();
    });
  }

  /**
   * Gives `{ status, output }`. A background job prints after the command has returned, so this also
   * waits for `lines` lines. Any that come later count as the next command's, and fail that one.
   */
  async type(command, lines, patienceMs) {
    const output = () => this.#printed.replace(STATUS, '');
    this.#child.stdin.write(`${command}\n${REPORT_STATUS}\n`);
    await this.#until(() => STATUS.test(this.#printed), 300_000);
    await this.#until(() => output().split('\n').length > lines, patienceMs);
    const result = { status: STATUS.exec(this.#printed)?.[1], output: output() };
    this.#printed = '';
    return result;
  }

  /** Gives what was printed after the last command. */
  async end() {
    this.#child.stdin.end();
    await this.#until(() => false, 60_000);
    return this.#hasEnded ? this.#printed : `${this.#printed}(a process is still running)`;
  }

  async kill() {
    if (!this.#hasEnded) process.kill(-this.#child.pid, 'SIGKILL');
    await this.#closed;
  }
}

const project = installedProject(afterAll);

/** Gives the number of commands, or throws at the first that does not do what the page shows. */
async function follow(page, markdown, patienceMs = 60_000) {
  const folder = emptyFolder(onTestFinished, project);
  chmodSync(folder, 0o777);
  const blocks = blocksOf(page, markdown);
  for (const { text } of blocks) {
    const name = FILE_NAME.exec(text)?.[1];
    if (name) chmodSync(write(join(folder, name), text), 0o644);
  }

  const shell = new Shell(folder);
  onTestFinished(() => shell.kill());
  const steps = stepsOf(blocks);
  for (const [index, { place, command, shown }] of steps.entries()) {
    const { status, output } = await shell.type(command, shown.split('\n').length - 1, patienceMs);
    expect(mask(output), `${place}: the output of ${command}`).toBe(mask(shown));
    // A command that fails has to be followed by `echo $?`, so that the page shows it.
    if (steps[index + 1]?.command !== 'echo $?') expect(status, `${place}: the status`).toBe('0');
  }
  expect(await shell.end(), `${page}: after the last command`).toBe('');
  return steps.length;
}

beforeEach((context) => {
  needsPrograms(context, 'setpriv', 'findmnt');
  needsNamespace(context);
});

test.for(PAGES)('%s does what it shows', async (page) => {
  expect(await follow(page, read(page))).toBeGreaterThan(0);
});

test.for(PAGES)('%s has no command of ours in a block that is not run', (page) => {
  const others = blocksOf(page, read(page)).filter(
    ({ language, text }) => language !== 'console' && /^(\$ )?(\w+ )?hoststate[ -]/m.test(text),
  );
  expect(others).toEqual([]);
});

describe('a page fails', () => {
  const transcript = (text) => `\`\`\`console\n${text}\n\`\`\`\n`;

  test.for([
    ['wrong output', 'run 2: unchanged mounted', 'run 2: changed mounted', /output of .*first.mjs/],
    ['a file that gives other output', '- mode: 750', '- mode: 755', /output of .*states.sls/],
    ['a wrong number beside a masked one', '1 state in', '3 state in', /output of .*states.sls/],
  ])('for %s', async ([, right, wrong, message]) => {
    const page = read('README.md').replace(right, wrong);
    await expect(follow('README.md', page)).rejects.toThrow(message);
  });

  test.for([
    ['a line that it leaves out', '$ echo a; echo b\na', /page:2: the output/],
    ['a line that never comes', '$ echo a\na\nb', /page:2: the output/],
    ['a warning on stderr', '$ echo a >&2', /page:2: the output/],
    ['a silent failure', '$ true\n$ false', /page:3: the status/],
    ['output after its end', "$ trap 'echo late' EXIT", /after the last command/],
  ])('for %s', async ([, text, message]) => {
    await expect(follow('page', transcript(text), 10)).rejects.toThrow(message);
  });
});

test('the reader is not root', async () => {
  const page = '```console\n$ test "$(id -u)" != 0\n```\n';
  expect(await follow('page', page)).toBe(1);
});
