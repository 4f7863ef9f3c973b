// Every example in the README and in docs/ is type-checked, or checked by `hoststate check` or a shell.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { projectRoot } from '../beds/kernel.js';
import { blocksOf, checkErrors, isCode, isStates, typeErrors } from './examples.js';
import { attempt, emptyFolder } from './support.js';

const inDocs = readdirSync(join(projectRoot, 'docs'), { recursive: true });
const pages = [...readdirSync(projectRoot), ...inDocs.map((name) => `docs/${name}`)].filter(
  (name) => name.endsWith('.md'),
);
const blocks = pages.flatMap((page) =>
  blocksOf(page, readFileSync(join(projectRoot, page), 'utf8')),
);

const programs = readdirSync(join(projectRoot, 'examples/recipes')).map((name) => {
  const page = `examples/recipes/${name}`;
  return { page, line: 0, language: 'js', text: readFileSync(join(projectRoot, page), 'utf8') };
});

const fenced = (language, text) => `\`\`\`${language}\n${text}\n\`\`\`\n`;
const broken = blocksOf(
  'broken.md',
  fenced('ts', "import { directory } from 'hoststate';\ndirectory({ path: 1 });") +
    fenced('js', "import { wacth } from 'hoststate/watch';\nawait wacth('/srv');") +
    fenced('yaml', '/srv:\n  file.directory:\n    - mode: rwxx') +
    fenced('yaml', 'volumes:\n  - /srv'),
);

describe('code', () => {
  const folder = emptyFolder(afterAll, join(projectRoot, '.cache'));
  let errors;
  const errorsOf = (block) => {
    errors ??= typeErrors([...blocks, ...programs, ...broken].filter(isCode), folder);
    return errors.get(block);
  };

  test.for([...blocks.filter(isCode), ...programs])('$page line $line type-checks', (block) => {
    expect(errorsOf(block)).toEqual([]);
  });

  test('a wrong type or name is found, with its line', () => {
    expect(broken.filter(isCode).flatMap(errorsOf)).toEqual([
      expect.stringMatching(/^broken.md:3: .*'number' is not assignable/),
      expect.stringMatching(/^broken.md:6: .*no exported member.*wacth/),
    ]);
  });
});

describe('states', () => {
  test.for(blocks.filter(isStates))('$page line $line passes hoststate check', (block) => {
    const samePage = blocks.filter(({ page }) => page === block.page);
    expect(checkErrors(block, samePage, emptyFolder(onTestFinished))).toBe('');
  });

  test('a wrong argument is found, and other YAML is left alone', () => {
    const found = broken
      .filter(isStates)
      .map((block) => checkErrors(block, [], emptyFolder(onTestFinished)));
    expect(found).toEqual([expect.stringContaining('rwxx')]);
  });
});

test.for(blocks.filter(({ language }) => language === 'sh'))(
  '$page line $line is valid shell',
  ({ text }) => {
    expect(attempt(['bash', '-n'], { input: text })).toMatchObject({ status: 0, stderr: '' });
  },
);
