// An agent's socket. Only its owner can reach it, and no client is ever waited for.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import { createServer, type Socket } from 'node:net';
import { HostStateError, messageOf } from '../../base/errors.js';
import type { Answer, Request } from './protocol.js';

const MOST_CLIENTS = 64;
const LONGEST_REQUEST = 2 ** 16;
const IDLE_MS = 10_000;

export type Handler = (request: Request) => Promise<unknown>;

async function answer(line: string, handle: Handler): Promise<Answer<unknown>> {
  try {
    return { value: (await handle(JSON.parse(line) as Request)) ?? null };
  } catch (error) {
    const code = error instanceof HostStateError ? error.code : 'ERR_USAGE';
    return { error: { code, message: messageOf(error) } };
  }
}

function serve(client: Socket, handle: Handler): void {
  let text = '';
  client.setEncoding('utf8').setTimeout(IDLE_MS, () => client.destroy());
  client.on('error', () => {});
  client.on('data', async (more: string) => {
    text += more;
    if (text.length > LONGEST_REQUEST) client.destroy();
    if (client.destroyed || !more.includes('\n')) return;
    client.removeAllListeners('data').setTimeout(0);
    const reply = await answer(text.slice(0, text.indexOf('\n')), handle);
    client.setTimeout(IDLE_MS).end(`${JSON.stringify(reply)}\n`);
  });
}

function openPrivate(folder: string): number {
  fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
  const fd = fs.openSync(folder, fs.constants.O_DIRECTORY | fs.constants.O_NOFOLLOW);
  const { uid, mode } = fs.fstatSync(fd);
  if (uid === process.geteuid?.() && (mode & 0o077) === 0) return fd;
  fs.closeSync(fd);
  throw new Error(`${folder} must belong to this user, and have the mode 0700`);
}

export interface Control {
  name: string;
  /** False once someone has removed the socket, or its folder. */
  isReachable(): boolean;
  close(): void;
}

export async function listen(folder: string, handle: Handler): Promise<Control> {
  const fd = openPrivate(folder);
  // Agents in different containers may have one pid.
  const name = `${process.pid}-${randomBytes(4).toString('hex')}.sock`;
  // A socket's path may have only 107 bytes, and that of the folder may be longer.
  const path = `/proc/self/fd/${fd}/${name}`;
  const clients = new Set<Socket>();
  const server = createServer({ allowHalfOpen: true }, (client) => {
    const [oldest] = clients.add(client.on('close', () => clients.delete(client)));
    if (oldest && clients.size > MOST_CLIENTS) clients.delete(oldest.destroy());
    serve(client, handle);
  });
  const close = (): void => {
    for (const client of clients) client.destroy();
    server.close();
    try {
      fs.unlinkSync(path);
    } catch {
      // It has gone already.
    }
    fs.closeSync(fd);
  };
  try {
    // It gets its name once it listens, so one of such a name that refuses is a dead agent's.
    await once(server.listen(`${path}.new`), 'listening');
    fs.chmodSync(`${path}.new`, 0o600);
    fs.renameSync(`${path}.new`, path);
  } catch (error) {
    close();
    throw error;
  }
  // As when no fd is free for a client.
  server.on('error', () => {});
  return { name, isReachable: () => fs.existsSync(`${folder}/${name}`), close };
}
