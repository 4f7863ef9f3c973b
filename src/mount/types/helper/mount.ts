// The one place where hoststate starts a program: the helper of a filesystem that needs one.
import { execFile } from 'node:child_process';
import { HostStateError, racedError } from '../../../base/errors.js';
import { invalidField } from '../../../base/fields.js';
import { abortError, type Deadline, onLimit, timeoutError } from '../../../base/limits.js';
import { realPath } from '../../../host/at-path.js';
import { idlePointOver } from '../../../host/automounts.js';
import { mountsOf } from '../../../host/host.js';
import { wordsOfFlags } from '../../flags.js';
import { kernelData } from '../../kernel-data.js';
import { cannotMountError, noHelperThere, wouldTrigger } from '../../missing.js';
import { isSecret, redactSecrets } from '../../secrets.js';
import type { MountRequest } from '../filesystem.js';
import { isFuse } from '../fuse/rules.js';
import { cannotMount } from '../network-errors.js';
import { findHelper, HELPER_PATH } from './programs.js';
import { volumeFor, withSource } from './source.js';

// The daemon may inherit the helper's pipes, so their end can't be waited for.
const LAST_WORDS_MS = 200;
const QUOTED_CHARACTERS = 1000;
const FOR_HELPERS = /^(_netdev|nofail)$/;

async function prepare(
  request: MountRequest,
  limits: Deadline,
): Promise<{ path: string; isGeneric: boolean }> {
  const { source, target, fstype, options } = request;
  if (!/^[\w.+-]+$/.test(fstype)) throw invalidField('fstype', 'must be one type, without a slash');
  if (source.startsWith('-')) {
    throw invalidField('source', "can't start with -, which a helper would take for an option");
  }
  if (/\p{Cs}/u.test([source, target, ...options.words].join())) {
    throw invalidField('source', 'and target and options must be UTF-8 to be handed to a helper');
  }
  if (limits.host) throw cannotMountError(target, [noHelperThere(fstype)]);
  const { helper, missing } = await findHelper(fstype, source, limits);
  if (!helper || missing.length > 0) throw cannotMountError(target, missing);
  if (request.helpers) return helper;
  const cause = `only ${helper.path} can mount ${fstype}; set helpers: true to let it run`;
  throw new HostStateError('ERR_CANNOT_MOUNT', `${cannotMount(request)}: ${cause}`, {
    path: target,
    missing: [],
  });
}

export async function check(request: MountRequest, limits: Deadline): Promise<void> {
  await prepare(request, limits);
  await volumeFor(request, limits);
}

interface Ending {
  /** As in "exited with status 1". Undefined if it succeeded. */
  failure: string | undefined;
  output: string;
}

// Node's own error is left out of every outcome, since it quotes the arguments.
function run(path: string, args: string[], what: string, limits: Deadline): Promise<Ending> {
  if (limits.signal?.aborted) throw abortError(what, limits.signal);
  const env = { ...process.env, PATH: HELPER_PATH };
  const child = execFile(path, args, { cwd: '/', env });
  const pipes = [child.stdout, child.stderr] as import('node:net').Socket[];
  let output = '';
  child.stdin?.end();
  for (const pipe of pipes) pipe?.on('data', (text: string) => (output += text));

  return new Promise((resolve, reject) => {
    let lastWords: NodeJS.Timeout | undefined;
    const letGo = (): void => {
      disarm();
      clearTimeout(lastWords);
      child.unref();
      // They stay open: a daemon that wrote to a closed one would die.
      for (const pipe of pipes) pipe?.removeAllListeners('data').resume().unref();
    };
    const end = (failure: string | undefined): void => {
      letGo();
      resolve({ failure, output });
    };
    const disarm = onLimit(limits, (reason) => {
      child.kill('SIGKILL');
      letGo();
      reject(reason === 'abort' ? abortError(what, limits.signal) : timeoutError(what, limits));
    });
    child.on('error', ({ code }: NodeJS.ErrnoException) => end(`could not be started (${code})`));
    child.on('exit', (status, signal) => {
      const how = signal ? `was killed by ${signal}` : `exited with status ${status}`;
      const finish = (): void => end(status === 0 ? undefined : how);
      child.on('close', finish);
      lastWords = setTimeout(finish, LAST_WORDS_MS);
    });
  });
}

export async function mount(request: MountRequest, limits: Deadline): Promise<string> {
  const { fstype, options } = request;
  const helper = await prepare(request, limits);
  if (request.isTrial) return request.target;
  // The helper follows any symlink, so it is given a path without.
  const target = await realPath(request.target, limits);
  const words = [...wordsOfFlags(options.flags), ...(await kernelData(options.data, limits))];
  // A FUSE daemon may refuse these, and has no use for them.
  if (!isFuse(fstype)) words.push(...options.userspace.filter((word) => FOR_HELPERS.test(word)));
  if (idlePointOver(target, await mountsOf(limits).all())) throw wouldTrigger(target);
  if (words.some(isSecret)) {
    request.warn(`the password is an argument of ${helper.path}, which every user can see`);
  }
  const mountThere = async (): Promise<number | undefined> =>
    (await mountsOf(limits).all()).containing(target)?.key;
  const before = await mountThere();
  if (request.mountId !== undefined && before !== request.mountId) {
    throw racedError(`${cannotMount(request)}: the mounts there changed meanwhile`, {
      path: target,
    });
  }

  const rest = [target, '-o', words.join(',')];
  if (helper.isGeneric && fstype.includes('.')) rest.push('-t', fstype);
  const what = `mounting ${target} with ${helper.path}`;
  const running = (source: string): Promise<Ending> =>
    run(helper.path, [source, ...rest], what, limits);
  const { failure, output } = await withSource(request, running, limits);
  // Some helpers report success whatever happened.
  if (!failure && (await mountThere()) !== before) return target;
  const said = redactSecrets(output, words).trim().slice(-QUOTED_CHARACTERS);
  const cause = `${helper.path} ${failure ?? 'reported success, but mounted nothing'}${said && `: ${said}`}`;
  throw new HostStateError('ERR_HELPER_FAILED', `${cannotMount(request)}: ${cause}`, {
    retryable: true,
    path: target,
  });
}
