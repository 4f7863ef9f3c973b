// What `npm start` runs, inside namespaces where /mnt and /etc/fstab are throwaway.
import { spawnSync } from 'node:child_process';
import { chmodSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { keep } from 'hoststate';
import { remount, unmount } from 'hoststate/mount';
import { loadStates } from 'hoststate/sls';

if (process.env.HOSTSTATE_BED !== 'namespace') {
  console.error('This tour mounts things and edits /etc/fstab. Run it with `npm start`.');
  process.exit(2);
}

const file = fileURLToPath(new URL('states.sls', import.meta.url));
const cli = fileURLToPath(new URL('../lib/cli.js', import.meta.url));
const say = (text) => console.log(`\n# ${text}\n`);

function apply(expectedStatus, ...flags) {
  console.log(`$ ${['hoststate apply examples/states.sls', ...flags].join(' ')}`);
  const { status } = spawnSync(process.execPath, [cli, 'apply', file, ...flags], {
    stdio: 'inherit',
  });
  if (status !== expectedStatus) process.exit(1);
}

say('The first run converges.');
apply(0);

say('The second changes nothing.');
apply(0);

say('Now someone makes the view writable and opens up a directory. A dry run finds it.');
await remount('/mnt/view', 'bind,rw');
chmodSync('/mnt/app/cache/uploads', 0o777);
apply(3, '--dry-run');

say('A real run repairs it.');
apply(0);

say('keep() does not wait for a next run. The cache is unmounted behind its back:');
const keeper = await keep(await loadStates(file));
const repaired = new Promise((resolve) => {
  keeper.on('result', ({ status, kind, name }) => {
    console.log(`${status.padEnd(12)} ${kind} ${name}`);
    if (kind === 'directory') resolve();
  });
});
await unmount('/mnt/app/cache', { lazy: true });
await repaired;
const { converged, states } = keeper.status();
console.log(
  `\nmounted again in ${states.find(({ id }) => id === 'cache').lastRepairMs.toFixed(1)} ms`,
);
await keeper.close();
process.exitCode = converged ? 0 : 1;
