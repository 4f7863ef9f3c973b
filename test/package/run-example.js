// Runs an example of the manual in the sandbox, where it has no disk, server or systemd, and says
// how it ended.
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { build } from 'rolldown';
import { projectRoot } from '../beds/kernel.js';
import { write } from './support.js';

const ARGUMENTS = {
  'release.mjs': ['/srv/data'],
  'inbox.mjs': ['/srv/inbox', '/var/lib/app'],
  'volume.mjs': ['down', '/srv/volume.img'],
};

// Process 1 is the example itself, so `openHost({ pid: 1 })` stays inside.
const SANDBOX = [
  ...['unshare', '--user', '--map-root-user', '--pid', '--fork', '--mount-proc', '--kill-child'],
  join(projectRoot, 'bin/hoststate-sandbox.bin'),
];

const SET_UP = `
mkdir -p /mnt/example/node_modules/hoststate /mnt/example/src
mount -n --rbind "$1" /mnt/example/node_modules/hoststate
cp "$2"/example.* "$2/observer.cjs" /mnt/example
cd /mnt/example
for path in /srv /media /var/lib /var/log; do [ ! -d $path ] || mount -n -t tmpfs none $path; done
mkdir -p /srv/app /srv/data /srv/inbox /srv/site /srv/salt/nfs /var/lib/app "/srv/$(printf 'caf\\351')"
mount -n -t tmpfs data /srv/data
echo '/srv/share: file.directory' >/srv/salt/nfs/client.sls
rm -rf /etc/nsswitch.conf /etc/nginx /etc/nologin
printf '%s: files\\n' hosts passwd group >/etc/nsswitch.conf
shift 2
exec "$@"`;

const OBSERVER = `
const states = new Map();
let end;
require('node:diagnostics_channel').subscribe('hoststate:state', ({ what, outcome }) => {
  const name = what.replace(/test-\\w{6}/, 'test');
  // Only its first change or failure counts: the cause depends on the machine, and the rest on timing.
  if (outcome && (states.get(name) ?? 'unchanged') === 'unchanged') states.set(name, outcome.split(' ')[0]);
});
process.on('uncaughtExceptionMonitor', (error) => { end = 'throws ' + (error.code ?? error.name); });
setTimeout(() => { end = 'goes on'; states.clear(); process.exit(); }, +process.env.PATIENCE_MS).unref();
process.on('exit', (status) => {
  const outcome = [end ?? 'exits ' + status, ...[...states].map((pair) => pair.join(': ')).sort()];
  require('node:fs').writeFileSync(process.env.OUTCOME_FILE, JSON.stringify(outcome));
});`;

/**
 * Gives how it ended, and then the outcome of each of its states. One that still runs after
 * `patienceMs` "goes on". `packageRoot` is a checkout that has been built.
 */
export async function runExample({ language, text }, folder, packageRoot, patienceMs) {
  const isCommonJs = language === 'cjs';
  const name = isCommonJs ? 'example.cjs' : 'example.mjs';
  await build({
    input: write(join(folder, isCommonJs ? 'source.cjs' : 'source.mts'), text),
    platform: 'node',
    external: /^hoststate/,
    treeshake: false,
    transform: { target: 'node20.19' },
    output: { file: join(folder, name), format: isCommonJs ? 'cjs' : 'esm' },
  });
  write(join(folder, 'observer.cjs'), OBSERVER);
  const args = ARGUMENTS[/^\/\/ (\S+)\n/.exec(text)?.[1]] ?? [];
  const node = [process.execPath, '--require', './observer.cjs', name, ...args];
  const [program, ...rest] = [...SANDBOX, 'sh', '-euc', SET_UP, 'sh', packageRoot, folder, ...node];
  const OUTCOME_FILE = write(join(folder, 'outcome'), '');
  const env = { PATH: process.env.PATH, PATIENCE_MS: patienceMs, OUTCOME_FILE };
  const { stderr } = await promisify(execFile)(program, rest, { env, cwd: folder }).catch((e) => e);
  const outcome = readFileSync(OUTCOME_FILE, 'utf8');
  if (!outcome) throw new Error(`the example did not start, or crashed: ${stderr}`);
  return { outcome: JSON.parse(outcome), stderr };
}
