// The hoststate processes under test: programs that use the API, and the command.
import { execFileSync, spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { attempt, cat } from './files.js';

/** The build under test. */
export const packageDirectory =
  process.env.HOSTSTATE_PACKAGE ?? fileURLToPath(new URL('../..', import.meta.url));

/** Builds a C file unless that text has been built, and gives the program's path. */
export function compile(source, flags = []) {
  const directory = fileURLToPath(new URL('../../.cache/programs', import.meta.url));
  const program = `${directory}/${createHash('sha256').update(readFileSync(source)).digest('hex')}`;
  if (existsSync(program)) return program;
  mkdirSync(directory, { recursive: true });
  execFileSync('cc', ['-O1', ...flags, '-o', `${program}.${process.pid}`, fileURLToPath(source)]);
  renameSync(`${program}.${process.pid}`, program);
  return program;
}

/** Gives a function that sends a line to the child, and resolves to the line that it answers. */
export function converse(child) {
  const answers = createInterface(child.stdout)[Symbol.asyncIterator]();
  return async (line) => {
    child.stdin.write(`${line}\n`);
    const { value, done } = await answers.next();
    if (done) throw new Error(`${child.spawnfile} ended at: ${line}`);
    return value;
  };
}

/** A process of subject.js, or of another `script`. It serves round after round, until it is killed. */
export class Subject {
  isKeeping = false;
  #child;
  #waiting = new Map();
  #nextId = 0;

  /** Calls `onCrash` with what it printed, if it ends by itself. `wrapper` must exec its arguments. */
  constructor(onCrash, { script = new URL('subject.js', import.meta.url), wrapper = [] } = {}) {
    this.onCrash = onCrash;
    this.command = [...wrapper, process.execPath, fileURLToPath(script), packageDirectory];
  }

  get pid() {
    return this.#child?.pid;
  }

  #start() {
    const [program, ...args] = this.command;
    const child = spawn(program, args, { stdio: ['pipe', 'pipe', 'pipe', 'ipc'] });
    this.askWrapper = converse(child);
    child.on('message', ({ id, answer }) => {
      this.#waiting.get(id)?.(answer);
      this.#waiting.delete(id);
    });
    text(child.stderr).then((printed) => {
      if (this.#child !== child) return;
      this.onCrash(printed);
      this.#forget();
    });
    return child;
  }

  #forget() {
    this.#child = undefined;
    this.isKeeping = false;
    for (const resolve of this.#waiting.values()) resolve();
    this.#waiting.clear();
  }

  /** Resolves to the answer, or to nothing if the process ends first. */
  ask(call, request) {
    this.#child ??= this.#start();
    if (call === 'keep' || call === 'close') this.isKeeping = call === 'keep';
    const id = this.#nextId++;
    this.#child.send({ id, call, request }, () => {});
    return new Promise((resolve) => this.#waiting.set(id, resolve));
  }

  async kill() {
    const child = this.#child;
    this.#forget();
    if (child?.kill('SIGKILL')) await once(child, 'exit');
  }
}

/** Starts the command. `started` resolves at its first output, and `ended` to how it ended. */
export function startCommand(args) {
  const child = spawn(process.execPath, [`${packageDirectory}/lib/cli.js`, ...args], {
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  // An agent would outlive a run that ends with an error.
  const kill = () => child.kill('SIGKILL');
  process.on('exit', kill);
  child.on('exit', () => process.off('exit', kill));
  const ended = Promise.all([once(child, 'exit'), text(child.stderr)]).then(
    ([[status, signal], stderr]) => ({ status, signal, stderr }),
  );
  return { child, ended, started: Promise.race([once(child.stdout.resume(), 'data'), ended]) };
}

/** Whether a thread of the process, of those with this `name`, is running or waits for a core or a lock. */
export function isWorking(pid, name = '') {
  const threads = attempt(() => readdirSync(`/proc/${pid}/task`)) ?? [];
  const working = new RegExp(`${name}\\) [RD] `);
  return threads.some((thread) => working.test(cat(`/proc/${pid}/task/${thread}/stat`)));
}
