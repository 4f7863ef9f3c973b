// Makes lib/hoststate.1 from the table of commands.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { importSource } from './import-source.js';
import { root } from './run.js';

const DESCRIPTION = [
  `hoststate brings the mounts, fstab lines, files, directories and systemd services of a Linux host
into a declared state, once or continuously. A state file is a Salt SLS file, an fstab, or a
JavaScript module whose default export is a list of states.`,
  `Flags follow the command. A TIME is 500ms, 30s, 2m or 1h, and a bare number is seconds. A value in
parentheses at the end of a flag's description is its default. Results go to standard output, and
errors to standard error.`,
];

const EXIT_MEANINGS = {
  ok: 'Success, whether or not something was changed.',
  failed: 'A state or the command failed, or the answer is no.',
  badInput: 'Bad usage or input. Nothing was changed.',
  drift: 'apply --dry-run found drift, and no state failed.',
};

const ENVIRONMENT = {
  NO_COLOR: 'Turns colour off, as TERM=dumb does. Colour is used only on a terminal.',
  XDG_RUNTIME_DIR:
    'With --user and without root, the default run directory is $XDG_RUNTIME_DIR/hoststate.',
};

const EXAMPLES = {
  'Show what would change:': 'hoststate apply --dry-run states.sls',
  'Keep the host in the states of a Salt tree:': 'hoststate agent --root /srv/salt',
  'Turn on completion in bash:': 'source <(hoststate completion bash)',
};

const SEE_ALSO = { fstab: 5, inotify: 7, mount: 8, systemctl: 1 };

// Unescaped, roff may print a hyphen and quotes as characters that can't be pasted into a shell.
const ESCAPES = { '\\': '\\e', '-': '\\-', "'": '\\(aq', '`': '\\(ga', '"': '\\(dq', '…': '...' };

function roff(text) {
  return text
    .replace(/[\\'`"-]|[^\n -~]/g, (character) => {
      const hex = character.codePointAt(0).toString(16).toUpperCase();
      return ESCAPES[character] ?? `\\[u${hex.padStart(4, '0')}]`;
    })
    .replace(/^\./gm, '\\&.');
}

const bold = (text) => `\\fB${roff(text)}\\fR`;
const item = (tag, text) => ['.TP', tag, roff(text)];

/** What is typed as it stands is bold, and a placeholder such as FILE is italic. */
function usage(text) {
  return text
    .split(/([A-Z][A-Z,]*|[a-z-]+)/)
    .map((part) =>
      /^[A-Z]/.test(part) ? `\\fI${part}\\fR` : /^[a-z-]/.test(part) ? bold(part) : roff(part),
    )
    .join('');
}

export async function writeManPage() {
  const { version, description } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
  const { COMMANDS, COMMON_FLAGS, EXIT, HELP_NOTES, RUNS, sentence } = await importSource(
    'cli/commands.ts',
    'cli/command.ts',
    'cli/invocation.ts',
    'cli/help-notes.ts',
  );

  const flagItems = (flags) =>
    Object.entries(flags).flatMap(([name, { value = '', help, multiple }]) => {
      const repeats = multiple && !help.includes('repeated') ? ' It may be repeated.' : '';
      const short = name === 'help' ? ', -h' : '';
      return item(usage(`--${name}${short} ${value}`.trimEnd()), sentence(help) + repeats);
    });

  const commands = [];
  for (const [name, [summary, load]] of Object.entries(COMMANDS)) {
    const { operands, flags, runs } = (await load()).command;
    commands.push(`.SS "${usage(`hoststate ${name} ${operands}`.trimEnd())}"`);
    commands.push(roff(sentence(summary)), ...flagItems(flags));
    if (runs) commands.push(...item(usage(RUNS), sentence(runs)));
    for (const note of HELP_NOTES[name] ?? []) commands.push('.PP', roff(note));
  }

  const sections = {
    NAME: [`hoststate \\- ${roff(description[0].toLowerCase() + description.slice(1))}`],
    SYNOPSIS: [
      '.nf',
      usage('hoststate COMMAND [ARGUMENT…] [FLAG…]'),
      usage('hoststate help [COMMAND]'),
      usage('hoststate --version|-') + bold('V'),
      '.fi',
    ],
    DESCRIPTION: [DESCRIPTION.map(roff).join('\n.PP\n')],
    OPTIONS: ['Every command takes these flags.', ...flagItems(COMMON_FLAGS)],
    COMMANDS: commands,
    'EXIT STATUS': Object.entries(EXIT).flatMap(([name, status]) =>
      item(bold(String(status)), EXIT_MEANINGS[name]),
    ),
    ENVIRONMENT: Object.entries(ENVIRONMENT).flatMap(([name, text]) => item(bold(name), text)),
    EXAMPLES: Object.entries(EXAMPLES).flatMap(([task, line]) => item(roff(task), line)),
    'SEE ALSO': [
      Object.entries(SEE_ALSO)
        .map(([name, section]) => `${bold(name)}(${section})`)
        .join(', '),
    ],
  };
  const lines = [
    // It has no date, so that the same source always gives the same page.
    `.TH HOSTSTATE 1 "" "hoststate ${version}" "User Commands"`,
    // Flags and paths must not be hyphenated or spread out.
    '.nh',
    '.ad l',
    ...Object.entries(sections).flatMap(([title, body]) => [`.SH "${title}"`, ...body]),
  ];
  writeFileSync(join(root, 'lib/hoststate.1'), `${lines.join('\n')}\n`);
}
