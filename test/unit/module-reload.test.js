// A JS module that is loaded again and again, as by the agent. These run the built lib/.
import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { projectRoot } from '../beds/kernel.js';
import { tree } from './sls-helpers.js';

function run(files, script) {
  const head = `import fs from 'node:fs'; import { loadStates } from '${projectRoot}lib/sls.js';`;
  const cwd = tree({ ...files, 'run.mjs': head + script });
  return JSON.parse(
    execFileSync(process.execPath, ['--expose-gc', 'run.mjs'], { cwd, encoding: 'utf8' }),
  );
}

test.each(['', 'throw new Error("refused");'])('memory stays flat: %j', (ending) => {
  const text = `import { directory } from 'hoststate';
    import { ballast } from './ballast.mjs';
    export default [directory({ path: '/' + ballast.length })]; ${ending}`;
  const ballast = 'export const ballast = new Array(250_000).fill(1.5);';
  const grownMb = run(
    { 'a.mjs': text, 'ballast.mjs': ballast },
    `async function after(loads) {
      for (let n = 0; n < loads; n++) {
        fs.appendFileSync('a.mjs', '\\n');
        await loadStates('a.mjs').catch((error) => { if (!/refused/.test(error)) throw error; });
      }
      gc();
      return process.memoryUsage().heapUsed / 2 ** 20;
    }
    const before = await after(3);
    console.log((await after(20)) - before);`,
  );
  // Each module that was kept would hold 2 MB.
  expect(grownMb).toBeLessThan(8);
});

const CASES = {
  'import a, { b as c, d } from "./x.mjs"; const v = [a, c, d];':
    'export default 1; export const b = 2; export function d() {}',
  'import * as x from "./x.mjs"; const v = Object.keys(x);':
    'export const b = 1; const c = 2; export { c as a };',
  'import * as x from "./x.mjs"; const v = { ...x };': 'export const a = 1, b = 2;',
  'import { n, up } from "./x.mjs"; up(); const v = n;':
    'export let n = 1; export const up = () => n++;',
  'import f from "./x.mjs"; const v = f();':
    'export default function () { return 1; }\n[1].map(String);',
  'import { a } from "./x.mjs"; const v = a;': 'export * from "./y.mjs";',
  'import { g } from "./x.mjs"; export const k = 5; const v = g();':
    'import { k } from "./a.mjs"; export const g = () => k;',
  'import "./x.mjs"; import { a } from "./y.mjs"; const v = a;':
    'import { a } from "./y.mjs"; a.push(2);',
  'const v = (await import("./x.mjs")).default;': 'export default await 3;',
  'const v = `\nimport x from "y";\nexport default import.meta.url`; // export default 1': '',
  'const v = [import.meta.url.split("?")[0], typeof require, this, /export default/.source];': '',
  '#!/bin/node\nconst v = sep\nimport {\n  sep,\n} from "node:path"\n[1].length': '',
  'import j from "./j.json" with { type: "json" }; import c from "./c.cjs"; const v = [j, c];': '',
  'import {\n a } from "./y.mjs";\nconst v = a.b.c;': '',
};

test('a later load gives what the first import did', () => {
  const tail =
    '\nimport { file } from "hoststate";\nexport default [file({ path: "/a", contents: JSON.stringify(v) })];';
  const files = Object.entries(CASES).flatMap(([main, other], at) => [
    [`${at}/a.mjs`, main + tail],
    [`${at}/x.mjs`, other],
    [`${at}/y.mjs`, 'export const a = [1];'],
    [`${at}/j.json`, '{"a": 1}'],
    [`${at}/c.cjs`, 'module.exports = { b: 2 };'],
  ]);
  const [first, later] = run(
    Object.fromEntries(files),
    `async function all() {
      const outcomes = [];
      for (let at = 0; fs.existsSync(at + '/a.mjs'); at++)
        outcomes.push(await loadStates(at + '/a.mjs').then(([one]) => String(one.wanted.contents), String));
      return outcomes;
    }
    console.log(JSON.stringify([await all(), await all()]));`,
  );
  expect(first.filter((outcome) => outcome.includes('Error'))).toEqual([
    expect.stringContaining('a.mjs:3: '),
  ]);
  expect(later).toEqual(first);
});
