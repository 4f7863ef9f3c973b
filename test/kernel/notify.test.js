// sd_notify against a socket of the test's own. Node has no Unix datagrams, so Python receives.
import { spawn, spawnSync } from 'node:child_process';
import { closeSync, openSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { listenFds, notify, notifyBarrier, watchdog } from 'hoststate/systemd';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { needsPrograms, projectRoot, scratch } from '../beds/kernel.js';

// Takes one datagram for each line on stdin, and prints it with the paths of its fds.
const RECEIVER = `
import json, os, socket, sys
s = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
s.bind(sys.argv[1].replace('@', '\\0', 1) if sys.argv[1][0] == '@' else sys.argv[1])
print('bound', flush=True)
while sys.stdin.readline():
    data, fds, _, _ = socket.recv_fds(s, 65536, 253)
    files = [os.readlink(f'/proc/self/fd/{fd}') for fd in fds]
    for fd in fds: os.close(fd)
    print(json.dumps({'text': data.decode(), 'files': files}), flush=True)
`;

afterEach(() => {
  vi.unstubAllEnvs();
  vi.useRealTimers();
});

/** Points NOTIFY_SOCKET at a new socket, and returns how to take its next message. */
async function supervisor(context, address = `${scratch()}/notify`) {
  needsPrograms(context, 'python3');
  const child = spawn('python3', ['-c', RECEIVER, address], { stdio: ['pipe', 'pipe', 'inherit'] });
  onTestFinished(() => child.kill('SIGKILL'));
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  await lines.next();
  vi.stubEnv('NOTIFY_SOCKET', address);
  return async () => {
    child.stdin.write('\n');
    return JSON.parse((await lines.next()).value);
  };
}

describe('notify', () => {
  test('is delivered to a path and to an abstract name, each at its longest', async (context) => {
    for (const address of [`${scratch()}/`.padEnd(107, 'p'), '@name', '@'.padEnd(108, 'a')]) {
      const next = await supervisor(context, address);
      expect(notify({ ready: true, status: 'größer 🙂' })).toBe('sent');
      expect(await next()).toEqual({ text: 'READY=1\nSTATUS=größer 🙂', files: [] });
    }
  });

  test('reloading carries MONOTONIC_USEC, taken at the call', async (context) => {
    const next = await supervisor(context);
    const earliest = process.hrtime.bigint() / 1000n;
    notify({ reloading: true });
    const latest = process.hrtime.bigint() / 1000n;
    const stamp = BigInt(/^RELOADING=1\nMONOTONIC_USEC=(\d+)$/.exec((await next()).text)[1]);
    expect(stamp >= earliest && stamp <= latest).toBe(true);
  });

  test('passes fds for the store, and leaves ours open', async (context) => {
    const next = await supervisor(context);
    const files = ['a', 'b', 'c'].map((name) => `${scratch()}/${name}`);
    const fds = files.map((file) => openSync(file, 'w'));
    notify({ fdStore: { fds, name: 'logs', poll: false } });
    expect(await next()).toEqual({ text: 'FDSTORE=1\nFDNAME=logs\nFDPOLL=0', files });
    for (const fd of fds) closeSync(fd);
    expect(() => notify({ fdStore: { fds: [999_999] } })).toThrow(
      expect.objectContaining({ code: 'EBADF' }),
    );
  });

  test('is unsupervised without a socket, and still refuses bad input', async () => {
    vi.stubEnv('NOTIFY_SOCKET', undefined);
    expect(notify({ ready: true })).toBe('unsupervised');
    expect(await notifyBarrier()).toBe('unsupervised');
    expect(() => notify({ redy: true })).toThrow(/did you mean ready/);
  });

  test.each([
    ['/run/nobody-listens', 'ENOENT'],
    ['@nobody-listens', 'ECONNREFUSED'],
    ['/'.padEnd(200, 'x'), 'ENAMETOOLONG'],
    ['relative', 'ERR_INVALID_ENVIRONMENT'],
  ])('throws for NOTIFY_SOCKET=%s', (address, code) => {
    vi.stubEnv('NOTIFY_SOCKET', address);
    const message = expect.stringContaining(address);
    expect(() => notify({ ready: true })).toThrow(expect.objectContaining({ code, message }));
  });

  test('gives up on a supervisor that has stopped reading, and works once it reads', async (context) => {
    const next = await supervisor(context);
    let sent = 0;
    expect(() => {
      for (; sent < 100_000; sent++) notify({ watchdog: true });
    }).toThrow(expect.objectContaining({ code: 'EAGAIN', retryable: true }));
    for (; sent > 0; sent--) await next();
    expect(notify({ ready: true })).toBe('sent');
  });
});

test('the barrier holds until the supervisor has taken it', async (context) => {
  await supervisor(context);
  await expect(notifyBarrier({ timeoutMs: 100 })).rejects.toMatchObject({ code: 'ERR_TIMEOUT' });
  // Another one, since that barrier may have timed out before it was sent.
  const next = await supervisor(context);
  const passed = notifyBarrier();
  expect(await next()).toEqual({ text: 'BARRIER=1', files: [expect.stringMatching(/^pipe:/)] });
  expect(await passed).toBe('sent');
});

describe('watchdog', () => {
  test('pings at once and then at half the limit, until it is stopped', async (context) => {
    const next = await supervisor(context);
    vi.stubEnv('WATCHDOG_USEC', '10000000');
    vi.stubEnv('WATCHDOG_PID', String(process.pid));
    vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
    const feeder = watchdog();
    expect(feeder).toMatchObject({ enabled: true, intervalMs: 5000 });
    vi.advanceTimersByTime(14_999);
    feeder.stop();
    vi.advanceTimersByTime(60_000);
    notify({ stopping: true });
    for (const text of ['WATCHDOG=1', 'WATCHDOG=1', 'WATCHDOG=1', 'STOPPING=1']) {
      expect((await next()).text).toBe(text);
    }
  });

  test('reports a ping that fails', async (context) => {
    await supervisor(context);
    vi.stubEnv('WATCHDOG_USEC', '2000');
    const error = await new Promise((onError) => {
      onTestFinished(watchdog({ onError }).stop);
      vi.stubEnv('NOTIFY_SOCKET', '/run/nobody-listens');
    });
    expect(error.code).toBe('ENOENT');
  });

  test('is off without a limit, or for another process', () => {
    vi.stubEnv('NOTIFY_SOCKET', '/run/nobody-listens');
    expect(watchdog().enabled).toBe(false);
    vi.stubEnv('WATCHDOG_USEC', '1000000');
    vi.stubEnv('WATCHDOG_PID', String(process.pid + 1));
    expect(watchdog().enabled).toBe(false);
  });
});

describe('listenFds', () => {
  test('names what is meant for this process, and nothing else', () => {
    vi.stubEnv('LISTEN_FDS', '2');
    expect(listenFds()).toEqual([]);
    vi.stubEnv('LISTEN_PID', String(process.pid));
    expect(listenFds().map(({ name }) => name)).toEqual(['unknown', 'unknown']);
    vi.stubEnv('LISTEN_FDNAMES', 'http:admin');
    expect(listenFds()).toEqual([
      { fd: 3, name: 'http' },
      { fd: 4, name: 'admin' },
    ]);
    vi.stubEnv('LISTEN_FDNAMES', 'http');
    expect(listenFds).toThrow(/as many names as LISTEN_FDS/);
  });

  test('its fds are close-on-exec, and a watchdog does not keep the process alive', async (context) => {
    await supervisor(context);
    const source = `
      import { readFileSync } from 'node:fs';
      import { listenFds, watchdog } from 'hoststate/systemd';
      const flags = ({ fd }) => /flags:\\s+(\\d+)/.exec(readFileSync('/proc/self/fdinfo/' + fd, 'utf8'))[1];
      console.log(watchdog().enabled, listenFds().filter((one) => parseInt(flags(one), 8) & 0o2000000).length);`;
    const fd = openSync(`${scratch()}/file`, 'w');
    const script = 'LISTEN_PID=$$ LISTEN_FDS=20 WATCHDOG_USEC=60000000 exec "$@"';
    const { stdout, status } = spawnSync(
      'sh',
      ['-c', script, 'sh', process.execPath, '--input-type=module', '-e', source],
      {
        cwd: projectRoot,
        encoding: 'utf8',
        timeout: 60_000,
        stdio: ['ignore', 'pipe', 'inherit', ...Array(20).fill(fd)],
      },
    );
    closeSync(fd);
    expect([status, stdout]).toEqual([0, 'true 20\n']);
  });
});
