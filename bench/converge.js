// Whole processes: one converge job in each tool, and what loading hoststate adds to Node's start.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { ROOT, TOOLS, VOLUMES } from './converge/job.js';
import {
  figure,
  formatMs,
  median,
  plainEnvironment,
  publish,
  requireNamespace,
  scaled,
} from './report.js';

requireNamespace();
const cwd = '/mnt/converge-bench';
const env = { ...plainEnvironment, HOME: cwd, LC_ALL: 'C.UTF-8', ANSIBLE_REMOTE_TMP: cwd };
const TURNS = scaled(5);
const ROUNDS_A_TURN = scaled(30);

mkdirSync(`${cwd}/node_modules`, { recursive: true });
symlinkSync(fileURLToPath(new URL('..', import.meta.url)), `${cwd}/node_modules/hoststate`);
for (const { file, text } of Object.values(TOOLS)) writeFileSync(`${cwd}/${file}`, text);

function timed([program, ...args]) {
  const start = performance.now();
  const output = execFileSync(program, args, { cwd, env, encoding: 'utf8' });
  return { ms: performance.now() - start, output };
}

function converge(tool, expectsChange) {
  const { ms, output } = timed(tool.command);
  assert.equal(tool.changed.test(output), expectsChange, output);
  return ms;
}

/** Checks that the job was done, and undoes it. */
function checkAndUndo() {
  const lines = VOLUMES.map((target) => `tmpfs ${target} tmpfs size=1m,noexec 0 0\n`);
  // Mounts that are made side by side get their lines in any order.
  const written = readFileSync('/etc/fstab', 'utf8').split(/(?<=\n)/);
  assert.deepEqual(written.sort(), lines.sort());
  const { output } = timed(['stat', '-c', '%m %a %U', ...VOLUMES.map((path) => `${path}/data`)]);
  assert.equal(output, VOLUMES.map((path) => `${path} 750 daemon\n`).join(''));
  execFileSync('umount', ['-n', ...VOLUMES]);
  rmSync(ROOT, { recursive: true });
  writeFileSync('/etc/fstab', '');
}

const ENTRIES = ['watch', 'mount', 'systemd'].map((name) => `hoststate/${name}`);
const starts = [undefined, ...ENTRIES, 'hoststate'].map((entry, index) => {
  writeFileSync(`${cwd}/${index}.mjs`, entry ? `import '${entry}';` : '');
  return { entry, command: [process.execPath, `${index}.mjs`], times: [] };
});
const tools = Object.values(TOOLS).map((tool) => ({ ...tool, first: [], again: [] }));

for (let turn = 0; turn < TURNS; turn++) {
  for (const tool of tools) {
    tool.first.push(converge(tool, true));
    if (tool.isSlow) tool.again.push(converge(tool, false));
    if (tool !== tools.at(-1)) checkAndUndo();
  }
  // The quick ones take turns process by process, since the machine's pace drifts.
  for (let round = 0; round < ROUNDS_A_TURN; round++) {
    for (const start of starts) start.times.push(timed(start.command).ms);
    for (const tool of tools.filter(({ isSlow }) => !isSlow))
      tool.again.push(converge(tool, false));
  }
  checkAndUndo();
}

const [module, sls, shell, ansible] = tools.map(({ again }) => median(again));
const empty = median(starts[0].times);
const version = timed(['ansible-playbook', '--version']).output.match(/core [\d.]+/)[0];
publish('converge', {
  title: 'Whole processes',
  method:
    'Twenty states: ten tmpfs mounts with their fstab lines, and on each a directory with a mode and an owner. ' +
    `Medians of ${TURNS} first runs and of ${TURNS * ROUNDS_A_TURN} later ones (${TURNS} for Ansible), taken in turns, and each result is checked. ` +
    `Ansible (${version}) runs locally with pipelining and gathers no facts. The script uses findmnt, grep and stat, and changes only what differs.`,
  tables: [
    [
      ['tool', 'first run', 'run that changes nothing', 'the latter in empty Node runs'],
      ...tools.map(({ label, first, again }) => [
        label,
        formatMs(median(first)),
        formatMs(median(again)),
        figure(median(again) / empty),
      ]),
    ],
    [
      ['Node running', 'time', 'added'],
      ...starts.map(({ entry, times }) => [
        entry ? `\`import '${entry}'\`` : 'an empty `.mjs`',
        formatMs(median(times)),
        entry ? `${Math.round((median(times) / empty - 1) * 100)}%` : '',
      ]),
    ],
  ],
  headlines: [
    { label: '20 unchanged states, in SLS', peer: 'Ansible', ours: sls, theirs: ansible },
    { label: '20 unchanged states, in JS', peer: 'a shell script', ours: module, theirs: shell },
  ],
});
