// The reference pages name every error code and every flag that the source has, and no others.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { hoststate, projectRoot } from '../beds/kernel.js';

// Node's own, which the source catches and never raises.
const CAUGHT = ['ERR_INVALID_ARG_VALUE', 'ERR_SCRIPT_EXECUTION_TIMEOUT'];

const read = (...path) => readFileSync(join(projectRoot, ...path), 'utf8');
const namesIn = (text, pattern) =>
  [...new Set(Array.from(text.matchAll(pattern), ([, name]) => name))].sort();

test('docs/errors.md has a row for each error code, and ErrorCode names each', () => {
  const source = readdirSync(join(projectRoot, 'src'), { recursive: true })
    .filter((name) => name.endsWith('.ts') && name !== 'error-code.ts')
    .map((name) => read('src', name))
    .join('\n');
  const raised = namesIn(source, /'(ERR_\w+)'/g).filter((code) => !CAUGHT.includes(code));
  expect(namesIn(read('docs/errors.md'), /^\| `(ERR_\w+)` +\|/gm)).toEqual(raised);
  expect(namesIn(read('src/base/error-code.ts'), /'(ERR_\w+)'/g)).toEqual(raised);
});

test('docs/command-line.md has each command, with its flags', () => {
  const sections = read('docs/command-line.md').split(/^## /m);
  const section = (title) => sections.find((text) => text.startsWith(`${title}\n`)) ?? '';
  const inherited = {
    apply: ['State files'],
    agent: ['State files', 'apply'],
    check: ['State files'],
  };
  const commands = namesIn(hoststate(['--help']).stdout, /^ {2}([a-z-]+) /gm);
  expect(commands).toContain('apply');
  for (const command of commands) {
    expect(section(command), command).not.toBe('');
    const shared = ['Another host', 'Secrets', 'Talking to agents'].filter((title) =>
      section(title).split('\n\n')[1].includes(`\`${command}\``),
    );
    const titles = ['Every command', ...shared, ...(inherited[command] ?? []), command];
    const text = titles.map(section).join('');
    const flags = namesIn(hoststate([command, '--help']).stdout, /^ {2}(--[a-z-]+)/gm);
    expect(namesIn(text, /`(--[a-z-]+)/g), command).toEqual(flags);
  }
});
