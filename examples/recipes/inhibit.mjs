// Holds off a shutdown while a backup runs. logind hands out an fd, and blocks a shutdown for as
// long as that is open. Root can override the block.
import { execFileSync } from 'node:child_process';
import { closeSync } from 'node:fs';
import { connectBus } from 'hoststate/systemd';

const bus = await connectBus();
const [fd] = await bus.call({
  destination: 'org.freedesktop.login1',
  path: '/org/freedesktop/login1',
  interface: 'org.freedesktop.login1.Manager',
  member: 'Inhibit',
  signature: 'ssss',
  args: ['shutdown', 'backup', 'A backup is running', 'block'],
});
await bus.close();
try {
  execFileSync(process.execPath, ['/srv/app/backup.js'], { stdio: 'inherit' });
} finally {
  closeSync(Number(fd));
}
