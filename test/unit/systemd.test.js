import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { addressesOf } from '../../src/systemd/addresses.js';
import { composeNotification } from '../../src/systemd/notification.js';
import { objectPath, unitName } from '../../src/systemd/unit-name.js';

const seed = Number(process.env.SEED ?? 1);

describe('unit names', () => {
  test.each([
    ['nginx', 'nginx.service'],
    ['php8.2-fpm', 'php8.2-fpm.service'],
    ['-.mount', '-.mount'],
    ['getty@tty1', 'getty@tty1.service'],
    ['mail@a@b.org.service', 'mail@a@b.org.service'],
    ['srv-a\\x2db.automount', 'srv-a\\x2db.automount'],
  ])('%s is %s', (given, full) => expect(unitName(given)).toBe(full));

  test.each([
    '',
    '.service',
    '@x.service',
    'a b',
    '../a',
    'a\n',
    'a\0',
    'a*',
    'é',
    'a@',
    'x'.repeat(248),
    7,
    null,
  ])('%j is refused', (given) => {
    expect(() => unitName(given)).toThrow(
      expect.objectContaining({ code: 'ERR_INVALID_UNIT_NAME' }),
    );
  });

  test('an object path is valid, and decodes to its name', () => {
    const names = fc.stringMatching(/^[\w:.\\-]{1,20}(@[\w@.-]{1,5})?\.service$/);
    const holds = fc.property(names, (name) => {
      const label = objectPath(name).split('/').at(-1);
      expect(label).toMatch(/^[A-Za-z_]\w*$/);
      expect(decodeURIComponent(label.replaceAll('_', '%'))).toBe(name);
    });
    fc.assert(holds, { seed });
  });
});

describe('notifications', () => {
  test.each([
    [{ stopping: true, errno: -111 }, 'STOPPING=1\nERRNO=111'],
    [{ extendTimeoutMs: 1.5, mainPid: 42 }, 'EXTEND_TIMEOUT_USEC=1500\nMAINPID=42'],
    [{ watchdog: 'trigger', ready: false }, 'WATCHDOG=trigger'],
    [{ fdStoreRemove: 'db' }, 'FDSTOREREMOVE=1\nFDNAME=db'],
    [{ status: '' }, 'STATUS='],
    [{ status: 'a\nREADY=1' }, 'STATUS=a READY=1'],
  ])('%j', (given, text) => expect(composeNotification(given).text).toBe(text));

  test.each([
    [{}, /is empty/],
    ['READY=1', /must be an object/],
    [{ mainPid: '1\nREADY=1' }, /mainPid must be a whole number/],
    [{ extendTimeoutMs: Number.POSITIVE_INFINITY }, /finite/],
    [{ fdStore: { fds: [] } }, /1 to 253/],
    [{ fdStore: { fds: [3], name: 'a:b' } }, /without a colon/],
    [{ fdStoreRemove: 'a\nREADY=1' }, /printable ASCII/],
    [{ fdStore: { fds: [3] }, fdStoreRemove: 'old' }, /one after the other/],
  ])('%j is refused', (given, message) =>
    expect(() => composeNotification(given)).toThrow(message),
  );

  test('no status adds a field, or makes the message one that systemd drops', () => {
    const pieces = fc.oneof(
      fc.string({ unit: 'binary' }),
      fc.constantFrom('\n', '\r', '\0', '\ud83d', '🙂'),
    );
    const holds = fc.property(
      fc.array(pieces),
      fc.integer({ min: 1, max: 3000 }),
      (parts, times) => {
        const status = parts.join('').repeat(times);
        const { text } = composeNotification({ ready: true, reloading: true, status });
        const fields = text.split(/[\n\r\0]/).map((line) => line.split('=')[0]);
        expect(fields).toEqual(['RELOADING', 'MONOTONIC_USEC', 'READY', 'STATUS']);
        expect(Buffer.byteLength(text)).toBeLessThan(4096);
      },
    );
    fc.assert(holds, { seed });
  });
});

test('addresses are escaped, and none can start a program', (context) => {
  context.onTestFinished(() => vi.unstubAllEnvs());
  vi.stubEnv('XDG_RUNTIME_DIR', '/run/a b;c');
  vi.stubEnv('DBUS_SESSION_BUS_ADDRESS', 'unixexec:path=true;unix:abstract=x');
  expect(addressesOf('user', 'auto').map(({ address }) => address)).toEqual([
    'unix:path=/run/a%20b%3bc/systemd/private',
    'unix:abstract=x',
    'unix:path=/run/a%20b%3bc/bus',
  ]);
});
