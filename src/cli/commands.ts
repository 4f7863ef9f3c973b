// The table of commands. The help, the completion scripts and the man page are made from it.
import { nearestWord } from '../base/fields.js';
import { type CommandEntry, type CommandTable, usageError } from './command.js';

export const COMMANDS: CommandTable = {
  apply: ['bring the host into the declared states, once', () => import('./apply.js')],
  agent: ['keep the host in the declared states', () => import('./agent.js')],
  status: ['show how the running agents are doing', () => import('./control/status.js')],
  pause: ['have the agents leave a state alone, or all', () => import('./control/pause.js')],
  resume: ['end a pause', () => import('./control/resume.js')],
  reload: ['have the agents load their files again', () => import('./control/reload.js')],
  check: ['render and validate state files', () => import('./check.js')],
  render: ['print what a template makes of a state file', () => import('./salt/render.js')],
  grains: ['print the grains that templates see', () => import('./salt/grains.js')],
  pillar: ['print the pillar that templates see', () => import('./salt/pillar.js')],
  import: ['print states for what is mounted', () => import('./import.js')],
  watch: ['print file events', () => import('./watch.js')],
  tail: ['print the lines that are added to logs', () => import('./tail.js')],
  mounts: ['list the mounts', () => import('./mounts.js')],
  devices: ['list the block devices', () => import('./devices.js')],
  holders: ['show what keeps a mount or a device busy', () => import('./holders.js')],
  'can-mount': ['say whether this host can mount a filesystem', () => import('./can-mount.js')],
  doctor: ['say what works here, and how to mend the rest', () => import('./doctor/index.js')],
  service: ['show the status of a systemd unit', () => import('./service.js')],
  build: ['compile the addon for this machine', () => import('./build.js')],
  completion: [
    'print a completion script for a shell',
    // It is handed the table: importing it would put the table in a file that every command loads.
    async () => ({ command: (await import('./completion/index.js')).completionOf(COMMANDS) }),
  ],
};

export function findCommand(name: string): CommandEntry {
  const entry = Object.hasOwn(COMMANDS, name) ? COMMANDS[name] : undefined;
  if (entry) return entry;
  if (name.startsWith('-'))
    throw usageError(`the command comes first, and then flags such as ${name}`);
  const nearest = nearestWord(name, Object.keys(COMMANDS));
  const help = nearest ? `did you mean ${nearest}?` : 'see `hoststate --help`';
  throw usageError(`unknown command "${name}"; ${help}`);
}

export function overview(): string {
  const lines = Object.entries(COMMANDS).map(([name, [what]]) => `  ${name.padEnd(11)}${what}`);
  const more = 'Run `hoststate help COMMAND` for its flags.';
  return ['Usage: hoststate COMMAND [ARGUMENT…]', '', ...lines, '', more].join('\n');
}
