// Compiles the addon. It calls the compiler itself, so that it needs no node-gyp, Python, make or
// download, and works under any package manager and runtime.
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { dirname, join, relative, resolve } from 'node:path';
import { promisify } from 'node:util';
import { accessDenied, HostStateError, messageOf } from '../base/errors.js';
import { ownFile, packageRoot, requireFrom } from '../base/location.js';
import { OWN_BUILD } from '../binding/locate.js';
import { type Command, EXIT } from './command.js';
import { counted, print, printable, printJson } from './output.js';
import { type Progress, withProgress } from './progress.js';

/** native/flags.cjs */
type Flags = Record<'defines' | 'compile' | 'link' | 'libraries' | 'implied', string[]>;

const NEEDS =
  'It needs a C++17 compiler (Debian: apt-get install g++; Alpine: apk add g++ linux-headers), as c++ or in CXX';

async function compiler(args: string[], cwd: string): Promise<void> {
  const [program = '', ...own] = (process.env.CXX || 'c++').trim().split(/\s+/);
  try {
    await promisify(execFile)(program, [...own, ...args], { cwd, maxBuffer: 2 ** 26 });
  } catch (cause) {
    const { code, stderr } = cause as { code?: unknown; stderr?: string };
    const why = code === 'ENOENT' ? `there is no ${program}` : stderr?.trim() || messageOf(cause);
    throw accessDenied(cause) ?? failure(`${why}\n${NEEDS}`, cause);
  }
}

function failure(why: string, cause?: unknown): HostStateError {
  return new HostStateError('ERR_BUILD_FAILED', `can't build the addon: ${why}`, { cause });
}

/** Gives the objects. Paths are relative to `root`, so that a compiler cache knows them again. */
async function compile(
  root: string,
  folder: string,
  flags: Flags,
  progress: Progress,
): Promise<string[]> {
  const include = (name: string, below: string): string =>
    `-I${relative(root, join(requireFrom(ownFile()).resolve(`${name}/package.json`), '..', below))}`;
  const options = [
    ...flags.implied,
    ...flags.compile,
    ...flags.defines.map((define) => `-D${define}`),
    '-Inative',
    include('node-addon-api', ''),
    include('node-api-headers', 'include'),
  ];
  const waiting = fs
    .readdirSync(join(root, 'native'), { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith('.cc'))
    .sort();
  process.stderr.write(`compiling ${counted(waiting.length, 'file')}, which takes some minutes\n`);
  const objectOf = (name: string): string => join(folder, `${name.replaceAll('/', '-')}.o`);
  const objects = waiting.map(objectOf);
  let done = 0;
  progress.describe = () =>
    done < objects.length ? `${done}/${objects.length} files compiled` : 'linking';
  const work = async (): Promise<void> => {
    try {
      for (let name = waiting.shift(); name; name = waiting.shift()) {
        await compiler([...options, '-c', `native/${name}`, '-o', objectOf(name)], root);
        done++;
      }
    } finally {
      waiting.length = 0;
    }
  };
  // No compiler may still be writing when the folder is removed.
  const jobs = Array.from({ length: availableParallelism() }, work);
  await Promise.allSettled(jobs);
  await Promise.all(jobs);
  return objects;
}

async function build(root: string, file: string, progress: Progress): Promise<void> {
  // A process that has the old file loaded keeps it, and a failure leaves it in place.
  const draft = `${file}.${process.pid}`;
  fs.mkdirSync(dirname(file), { recursive: true });
  fs.accessSync(dirname(file), fs.constants.W_OK);
  const folder = fs.mkdtempSync(join(tmpdir(), 'hoststate-build-'));
  try {
    const flags: Flags = requireFrom(ownFile())(join(root, 'native/flags.cjs'));
    const objects = await compile(root, folder, flags, progress);
    const link = ['-shared', '-pthread', ...flags.link, ...flags.libraries];
    await compiler([...objects, ...link, '-o', draft], root);
    fs.renameSync(draft, file);
  } finally {
    for (const path of [folder, draft]) fs.rmSync(path, { recursive: true, force: true });
  }
}

export const command: Command = {
  operands: '',
  arity: [0, 0],
  flags: { out: { value: 'FILE', help: 'write the addon here, and not into the package' } },
  async run(invocation) {
    if (process.platform !== 'linux') {
      const message = `the addon makes Linux syscalls, and this is ${process.platform}`;
      throw new HostStateError('ERR_UNSUPPORTED_PLATFORM', message);
    }
    const root = packageRoot();
    if (root === undefined) throw failure('a bundle does not have its sources');
    const file = resolve(invocation.value('out') ?? join(root, OWN_BUILD));
    await withProgress(
      () => '',
      (progress) => build(root, file, progress),
    ).catch((cause: unknown) => {
      throw cause instanceof HostStateError ? cause : failure(messageOf(cause), cause);
    });
    if (invocation.json) printJson({ ok: true, file });
    else print(`built ${printable(file)}`);
    return EXIT.ok;
  },
};
