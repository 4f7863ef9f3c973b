// Stores the examples of a release's manual, with how each ends on that release.
//   record-examples.js [CHECKOUT]   a checkout that has been built; by default this one
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { blocksOf, isCode, isStates } from '../test/package/examples.js';
import { runExample } from '../test/package/run-example.js';
import { emptyFolder } from '../test/package/support.js';
import { root } from './run.js';

const FILE = join(root, 'test/fixtures/released-examples.json');
const checkout = resolve(process.argv[2] ?? root);
const inDocs = readdirSync(join(checkout, 'docs')).filter((name) => name.endsWith('.md'));
const blocks = ['README.md', ...inDocs.map((name) => `docs/${name}`)]
  .flatMap((page) => blocksOf(page, readFileSync(join(checkout, page), 'utf8')))
  .filter((block) => isCode(block) || isStates(block) || block.name);

for (const block of blocks.filter(isCode)) {
  const folder = emptyFolder((remove) => process.setMaxListeners(0).on('exit', remove));
  block.outcome = (await runExample(block, folder, checkout, 5000)).outcome;
  console.log(`${block.page}:${block.line}: ${block.outcome.join('; ')}`);
}
writeFileSync(FILE, `${JSON.stringify(blocks, null, 2)}\n`);
