import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { onTestFinished } from 'vitest';
import { needsPrograms } from './kernel.js';

/** A dbus-daemon of the test's own, where a user with this XDG_RUNTIME_DIR has the session bus. */
export async function startBroker(context, runtimeDirectory) {
  needsPrograms(context, 'dbus-daemon');
  const address = `unix:path=${runtimeDirectory}/bus`;
  // With no directory of services, it starts nothing.
  const config = `${runtimeDirectory}/bus.conf`;
  const policy = '<allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/>';
  writeFileSync(
    config,
    `<busconfig><listen>${address}</listen><policy context="default">${policy}</policy></busconfig>`,
  );
  const daemon = spawn('dbus-daemon', [`--config-file=${config}`, '--print-address'], {
    stdio: ['ignore', 'pipe', 'ignore'],
  });
  onTestFinished(() => daemon.kill('SIGKILL'));
  await once(daemon.stdout, 'data');
  return { address, daemon };
}
