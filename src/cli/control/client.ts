// Asking the agents that run.
import fs from 'node:fs';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { HostStateError, messageOf } from '../../base/errors.js';
import { formatDuration } from '../../base/limits.js';
import { durationFlag, type Flag, type Invocation, usageError } from '../command.js';
import { agentFolderOf } from '../run-flags.js';
import type { Answer, Request } from './protocol.js';

const DEFAULT_WAIT_MS = 10_000;

export type Reply<Value> = { pid: number } & Answer<Value>;

export const controlFlags: Record<string, Flag> = {
  pid: { value: 'PID', help: 'only the agent that is this process' },
  'run-dir': { value: 'DIR', help: "the agents' run directory (/run/hoststate)" },
  user: { help: 'the agents that this user started with --user' },
  timeout: { value: 'TIME', help: 'how long to wait for an answer (10s)' },
};

/** Undefined if its agent has gone. */
async function askOne<Value>(
  path: string,
  request: Request,
  timeoutMs: number,
): Promise<Answer<Value> | undefined> {
  const signal = AbortSignal.timeout(Math.ceil(timeoutMs));
  try {
    const socket = connect({ path, signal });
    socket.write(`${JSON.stringify(request)}\n`);
    return JSON.parse(await text(socket)) as Answer<Value>;
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === 'ECONNREFUSED' || code === 'ENOENT') {
      await fs.promises.unlink(path).catch(() => {});
      return undefined;
    }
    const cause = signal.aborted
      ? `within ${formatDuration(timeoutMs)}`
      : `(${code ?? 'it hung up'})`;
    return { error: { code: 'ERR_TIMEOUT', message: `it did not answer ${cause}` } };
  }
}

/** The replies of those whose socket's name is `chosen`, in the order of their pids. */
export async function askAgents<Value>(
  folder: string,
  request: Request,
  timeoutMs: number,
  chosen: (name: string) => boolean = () => true,
): Promise<Reply<Value>[]> {
  let fd: number;
  try {
    fd = fs.openSync(folder, fs.constants.O_DIRECTORY);
  } catch (cause) {
    const { code = 'EIO' } = cause as NodeJS.ErrnoException;
    if (code === 'ENOENT') return [];
    const why = code === 'EACCES' ? 'only the user who runs them may' : messageOf(cause);
    throw new HostStateError(code, `can't ask the agents in ${folder}: ${why}`, { cause });
  }
  try {
    const here = `/proc/self/fd/${fd}`;
    const names = fs
      .readdirSync(here)
      .filter((name) => /^\d+-\w+\.sock$/.test(name) && chosen(name));
    const replies = await Promise.all(
      names.map(async (name) => {
        const answer = await askOne<Value>(`${here}/${name}`, request, timeoutMs);
        return answer ? [{ pid: Number.parseInt(name, 10), ...answer }] : [];
      }),
    );
    return replies.flat().sort((a, b) => a.pid - b.pid);
  } finally {
    fs.closeSync(fd);
  }
}

/** Asks those that `controlFlags` name, and rejects if there is none. */
export async function askNamedAgents<Value>(
  invocation: Invocation,
  request: Request,
  waitMs = DEFAULT_WAIT_MS,
): Promise<Reply<Value>[]> {
  const [folder, pid] = [agentFolderOf(invocation), invocation.value('pid')];
  if (pid !== undefined && !/^\d+$/.test(pid))
    throw usageError(`--pid takes a process id, not "${pid}"`);
  const timeoutMs = durationFlag(invocation, 'timeout') ?? waitMs;
  const isChosen = (name: string): boolean => pid === undefined || name.startsWith(`${pid}-`);
  const timed = request.command === 'status' ? { ...request, timeoutMs } : request;
  const replies = await askAgents<Value>(folder, timed, timeoutMs, isChosen);
  if (replies.length > 0) return replies;
  const which = pid === undefined ? 'no agent is running' : `process ${pid} is no agent`;
  throw new HostStateError('ERR_NO_AGENT', `${which} with a socket in ${folder}`);
}
