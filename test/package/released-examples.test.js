// The examples in the last release's manual compile, and end as they did on that release.
// scripts/record-examples.js stores them. Edit one only along with an upgrade step in the changelog.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { projectRoot } from '../beds/kernel.js';
import { needsNamespace } from './consumer.js';
import { checkErrors, isCode, isStates, typeErrors } from './examples.js';
import { runExample } from './run-example.js';
import { emptyFolder } from './support.js';

const file = join(projectRoot, 'test/fixtures/released-examples.json');
const blocks = JSON.parse(readFileSync(file, 'utf8'));
const programs = blocks.filter(isCode);

test('the programs type-check', () => {
  const folder = emptyFolder(onTestFinished, join(projectRoot, '.cache'));
  expect([...typeErrors(programs, folder).values()].flat()).toEqual([]);
});

describe('running', () => {
  beforeEach(needsNamespace);
  const run = (block, patienceMs) =>
    runExample(block, emptyFolder(onTestFinished), projectRoot, patienceMs);

  test.for(programs)('$page line $line ends as it did', async (block) => {
    const { outcome, stderr } = await run(block, block.outcome[0] === 'goes on' ? 1500 : 120_000);
    expect(outcome, stderr).toEqual(block.outcome);
  });

  test('a field that is no longer taken is found', async () => {
    const text = "import { directory } from 'hoststate';\ndirectory({ path: '/srv/a', gone: 1 });";
    const { outcome } = await run({ language: 'js', text }, 120_000);
    expect(outcome).toEqual(['throws ERR_INVALID_STATE']);
  });
});

test.for(blocks.filter(isStates))('$page line $line passes hoststate check', (block) => {
  const samePage = blocks.filter(({ page }) => page === block.page);
  expect(checkErrors(block, samePage, emptyFolder(onTestFinished))).toBe('');
});
