// What a command's help and the man page say after its flags. Each item is one paragraph.

const STATE_FILES = `A FILE is a Salt file, a dotted name such as nfs.client, a directory, an fstab or a JS module.
The flags --root, --pillar and --grains may be repeated.`;
const AGENTS = 'It asks every agent that uses the run directory, and exits 1 if none is running.';
const ANSWERS =
  'With --json, it prints { ok, agents }. An agent is { pid, message } or { pid, error }.';
const BATCHES = `A COMMAND runs without a shell, once for each batch. If it exits 0, the batch is committed.
Otherwise hoststate exits 1, and its next run starts with that batch. Without a COMMAND, a batch
is committed once the reader has taken it from the pipe, whether or not it has handled it.`;

export const HELP_NOTES: Record<string, string[]> = {
  apply: [
    STATE_FILES,
    `It exits 1 if a state fails, and 3 if a dry run finds drift. Skipped unsupported states do not count.
On SIGINT, SIGTERM or SIGHUP it begins no more changes, finishes replacing a mount, and prints the report.
With --quiet it prints nothing if nothing changed or failed.
With --json, it prints the report, { ok, changed, durationMs, results }.`,
  ],
  agent: [
    STATE_FILES,
    'With --beacons, FILE is optional. SIGHUP reloads the files. --json prints a line for each event.',
  ],
  status: [
    AGENTS,
    `It exits 0 only if every agent answers, has valid state files and is converged.
With an ID, a path or a unit, only those states count, and it exits 2 if there is none.
With --json, it prints { converged, agents }. An agent is { pid, error }, or
{ pid, files, converged, dryRun, paused, pausedUntil?, broken?, warnings, states }.`,
  ],
  pause: [AGENTS, 'It exits 2 if no agent has a state with that ID, path or unit.', ANSWERS],
  resume: [AGENTS, 'The states are checked at once, so this also retries a failed one.', ANSWERS],
  reload: [AGENTS, 'It waits for the reload, and exits 1 if the files are invalid.', ANSWERS],
  check: [
    STATE_FILES,
    `A JS module is executed. It exits 2 if apply would refuse the files, or if an fstab has bad lines.
With --json, it prints { ok, states, unsupported, warnings }, and problems for such lines.`,
  ],
  render: [
    `The result is not parsed. It exits 2 if the template uses something that is not supported.
With --json, it prints { text, unsupported }.`,
  ],
  grains: [
    `A KEY is like systemd:version, and it exits 1 if that is not set.
The grains that are not supported are listed on stderr.`,
  ],
  pillar: ['A KEY is like db:host. Strings and numbers are printed as (hidden) by default.'],
  import: [
    `It covers the mounts at and below each PATH, or all. It exits 1 if a PATH has none.
With --json, it prints { mounts, notes }. A note is { target, isLeftOut, message }.`,
  ],
  watch: [
    `Once the watches are set up, it says so on stderr, or with --json prints {"type":"ready"}.
A line has the type and the path, with backslashes doubled and a slash after a directory.
"from PATH", "to PATH", "synthetic" and "unsettled" may follow, each after a tab.
With --json, an event is { type, path, isDirectory, from?, to?, synthetic? },
and a change is { type, path, from?, kind, stats?, settled?, pid? }.`,
    'With --changes, the default of --poll is auto.',
    BATCHES,
    'On SIGINT or SIGTERM it lets a COMMAND end, prints what is pending and settled, and exits 0.',
  ],
  tail: [
    `Quote a glob, so that it also matches later files. Control characters are escaped on a terminal.
With --json, a line is { path, line, offset, partial? }.`,
    BATCHES,
  ],
  mounts: [
    `Passwords are redacted. If a mount shows a subdirectory, that follows the source in brackets.
With --json, it prints the list that listMounts gives.`,
  ],
  devices: [
    'With --json, it prints the list that listDevices gives, and --identify adds contents to each.',
  ],
  holders: [
    `It exits 0 whether or not it finds a holder, and 1 if the PATH does not exist.
With --json, it prints { holders, holdersComplete }.`,
  ],
  'can-mount': ['It exits 1 if anything is missing. --json prints { ok, missing }.'],
  doctor: [
    `It changes nothing, and exits 0 whatever it finds. Run it where the agent runs, as the same user.
With --json, it prints { checks }. A check is { name, status, detail?, fix? }, and its status is
ok, slower or missing.`,
  ],
  service: [
    `It exits 0 if the unit is active, 1 if it is not, and 2 if the name is malformed.
With --json, it prints what the manager's status gives.`,
  ],
  completion: [
    `Load it with source <(hoststate completion bash), which needs bash 4.3, or in zsh after compinit.
For all users, save it as /usr/share/bash-completion/completions/hoststate, or as _hoststate
in a directory of $fpath. Print it again after an upgrade. --json prints { script }.`,
  ],
};
