// The manual names the error codes, commands, flags and metrics that the source has, and stays short.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { hoststate, projectRoot } from '../beds/kernel.js';
import { blocksOf } from './examples.js';

// Node's own, which the source catches and never raises.
const CAUGHT = ['ERR_INVALID_ARG_VALUE', 'ERR_SCRIPT_EXECUTION_TIMEOUT'];

const read = (...path) => readFileSync(join(projectRoot, ...path), 'utf8');
const namesIn = (text, pattern) =>
  [...new Set(Array.from(text.matchAll(pattern), ([, name]) => name))].sort();

const source = readdirSync(join(projectRoot, 'src'), { recursive: true })
  .filter((name) => name.endsWith('.ts') && name !== 'error-code.ts')
  .map((name) => read('src', name))
  .join('\n');
const inDocs = readdirSync(join(projectRoot, 'docs')).filter((name) => name.endsWith('.md'));
const pages = ['README.md', ...inDocs.map((name) => `docs/${name}`)].filter(
  (page) => page !== 'docs/api.md',
);
const commands = namesIn(hoststate(['--help']).stdout, /^ {2}([a-z-]+) /gm);

test('the manual has fewer than 25,000 words', () => {
  const words = pages.flatMap((page) => read(page).match(/\S+/g));
  expect(words.length).toBeLessThan(25_000);
});

test('the README links to every page', () => {
  expect(namesIn(read('README.md'), /\]\(docs\/([\w-]+\.md)/g)).toEqual(inDocs.sort());
});

test('docs/errors.md has a row for each error code, and ErrorCode names each', () => {
  const raised = namesIn(source, /'(ERR_\w+)'/g).filter((code) => !CAUGHT.includes(code));
  expect(namesIn(read('docs/errors.md'), /^\| `(ERR_\w+)` +\|/gm)).toEqual(raised);
  expect(namesIn(read('src/base/error-code.ts'), /'(ERR_\w+)'/g)).toEqual(raised);
});

test('docs/command-line.md has each command', () => {
  const cells = namesIn(read('docs/command-line.md'), /^\| (`.*?`) \|/gm);
  expect(commands).toContain('apply');
  expect(namesIn(cells.join(), /`([a-z-]+)`/g)).toEqual(commands);
});

describe('the command lines in the manual', () => {
  const flags = new Map();
  const flagsOf = (command) => {
    if (!flags.has(command))
      flags.set(command, namesIn(hoststate([command, '--help']).stdout, /^ {2}(--[a-z-]+)/gm));
    return flags.get(command);
  };

  /** The unknown commands and flags in code blocks and code spans. */
  function unknownIn(text) {
    const lines = blocksOf('', text).filter(({ language }) => /^(sh|console)$/.test(language));
    const code = [...lines.flatMap(({ text }) => text.split('\n')), ...namesIn(text, /`(.+?)`/g)];
    return code.flatMap((line) => {
      const [, command, rest] = /^(?:\$ )?(?:npx )?hoststate ([a-z-]+)(.*)/.exec(line) ?? [];
      if (!command || /^(help|--)/.test(command)) return [];
      if (!commands.includes(command)) return [command];
      const given = namesIn(rest.split(/ (?:--|\||#) /)[0], / (--[a-z-]+)/g);
      return given.filter((flag) => !flagsOf(command).includes(flag));
    });
  }

  test.for(pages)('%s uses commands and flags that exist', (page) => {
    expect(unknownIn(read(page))).toEqual([]);
  });

  test('a wrong command or flag is found', () => {
    const text = '`hoststate aply`\n```sh\nhoststate tail log --dry-run -- cat --number\n```\n';
    expect(unknownIn(text)).toEqual(['--dry-run', 'aply']);
  });
});

test('the metrics of docs/agent.md exist, and its alert rules use only those', () => {
  const page = read('docs/agent.md');
  const metrics = namesIn(page, /`(hoststate_\w+)`/g);
  const exists = (name) => source.includes(`'${name.replace('hoststate_', '')}'`);
  expect(metrics.filter((name) => !exists(name))).toEqual([]);
  const { text } = blocksOf('', page).find(({ text }) => text.startsWith('groups:'));
  const expressions = parse(text).groups.flatMap(({ rules }) => rules.map(({ expr }) => expr));
  const used = namesIn(expressions.join('\n'), /(hoststate_\w+)/g);
  expect(used).toContain('hoststate_converged');
  expect(metrics).toEqual(expect.arrayContaining(used));
});
