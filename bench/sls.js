// Loading SLS files, beside the libraries with which Salt renders and parses them.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { fileURLToPath } from 'node:url';
import { plainEnvironment as env, figure, formatMs, medianMs, publish, scaled } from './report.js';

const CLI = fileURLToPath(new URL('../lib/cli.js', import.meta.url));
const PYTHON = `
import sys, jinja2, jinja2.sandbox, yaml
environment = jinja2.sandbox.SandboxedEnvironment(undefined=jinja2.StrictUndefined)
text = environment.from_string(open(sys.argv[1]).read()).render(pillar={})
print(len(yaml.load(text, yaml.CSafeLoader)), "state")`;

const template = (count) => `{% for n in range(${count}) %}
/srv/volume{{ n }}:
  mount.mounted:
    - device: tmpfs
    - fstype: tmpfs
    - mkmnt: True
    - opts: {{ ['size=%dm' % (n + 1)] + pillar.get('opts', ['noexec']) }}
{% endfor %}
`;

function time(count, program, ...args) {
  const run = () => {
    const output = execFileSync(program, args, { env, encoding: 'utf8', maxBuffer: 2 ** 28 });
    if (!output.trimEnd().split('\n').at(-1).startsWith(`${count} state`))
      throw new Error(`${program} did not load ${count} states`);
  };
  return medianMs(run, { rounds: count > 1000 ? 3 : 9, warmup: 1 });
}

const directory = mkdtempSync(`${tmpdir()}/sls-bench-`);
const rows = [];
const headlines = [];
for (const size of [1, 1000, 10_000, 20_000]) {
  const count = scaled(size);
  const file = `${directory}/${count}.sls`;
  writeFileSync(file, template(count));
  const ours = await time(count, process.execPath, CLI, 'check', file);
  const python = await time(count, '/usr/bin/python3', '-c', PYTHON, file);
  rows.push([figure(count), formatMs(ours), formatMs(python), `${figure(python / ours)}x`]);
  if (size === 1000 || size === 10_000)
    headlines.push({
      label: `load ${figure(count)} Salt states`,
      peer: 'Jinja2 and PyYAML',
      ours,
      theirs: python,
    });
}
rmSync(directory, { recursive: true });

publish('sls', {
  title: 'Salt files',
  method:
    'A Jinja loop of mount states, timed as whole processes; medians. `hoststate check` renders, ' +
    'parses, validates, orders and prints them. The peer only renders and parses, with the ' +
    'libraries that Salt uses: Jinja2 and PyYAML over libyaml. Salt itself does more than that.',
  tables: [[['states', '`hoststate check`', 'Jinja2 and PyYAML', 'ratio'], ...rows]],
  headlines,
});
