// The public API is checked in under api/, and its reference as docs/api.md.
// After a change that is meant, run `npm run api`.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { CompilerState, Extractor, ExtractorConfig } from '@microsoft/api-extractor';
import { afterAll, describe, expect, test } from 'vitest';
import { apiIndex } from '../../scripts/api-index.js';
import { projectRoot } from '../beds/kernel.js';
import { emptyFolder, entryPoints } from './support.js';

const folder = emptyFolder(afterAll);
let compilerState;

/**
 * `report` has every declaration that an entry point exports or refers to, sorted, as API Extractor
 * prints it. `model` has the exports with their doc comments.
 */
function extract(types) {
  const files = entryPoints.map((entry) => join(projectRoot, entry.types));
  const compilerOptions = {
    module: 'nodenext',
    lib: ['es2023', 'esnext.disposable'],
    types: ['node'],
    strict: true,
  };
  const config = ExtractorConfig.prepare({
    configObject: {
      projectFolder: projectRoot,
      mainEntryPointFilePath: join(projectRoot, types),
      compiler: { overrideTsconfig: { compilerOptions, files } },
      newlineKind: 'lf',
      apiReport: {
        enabled: true,
        includeForgottenExports: true,
        reportFileName: 'report',
        reportFolder: folder,
        reportTempFolder: join(folder, 'temp'),
      },
      docModel: { enabled: true, apiJsonFilePath: join(folder, 'model.api.json') },
    },
    packageJsonFullPath: join(projectRoot, 'package.json'),
  });
  compilerState ??= CompilerState.create(config);
  const messageCallback = (message) => {
    message.handled = true;
  };
  Extractor.invoke(config, { localBuild: true, compilerState, messageCallback });
  const read = (name) => readFileSync(join(folder, name), 'utf8');
  return {
    report: /^```ts\n(.*)^```/ms.exec(read('report.api.md'))[1],
    model: JSON.parse(read('model.api.json')),
  };
}

const extractions = new Map();
function extracted(types) {
  if (!extractions.has(types)) extractions.set(types, extract(types));
  return extractions.get(types);
}

describe.for(entryPoints)('$specifier', ({ specifier, types, file }) => {
  const report = () => extracted(types).report;

  const name = `${specifier.replace('/', '-')}.txt`;
  const publicReport = async () => {
    const declarations = report()
      .replace(/^ *\/\/(?!.*@deprecated).*\n/gm, '')
      .trim();
    // The declarations do not show whether a class is exported as a value or only as a type.
    const values = Object.keys(await import(join(projectRoot, file))).sort();
    const heading = [
      `// The public API of ${specifier}. Written by \`npm run api\`. At run time it exports:`,
      ...values.map((name) => `//   ${name}`),
    ].join('\n');
    return `${heading}\n\n${declarations}\n`;
  };

  test('is as its report says (`npm run api` writes that anew)', async () => {
    await expect(await publicReport()).toMatchFileSnapshot(`api/${name}`);
  });

  test('has a doc comment on every export', () => {
    const declarations = [...report().matchAll(/^\/\/ @public(.*)\n(.*)/gm)];
    const renamed = (line) =>
      [...report().matchAll(/^export \{ (\w+)/gm)].some(([, name]) =>
        new RegExp(`^[a-z ]+ ${name}\\b`).test(line),
      );
    const exported = declarations.filter(
      ([, , line]) => line.startsWith('export') || renamed(line),
    );
    expect(exported).not.toEqual([]);
    const bare = exported.filter(([, marks]) => marks.includes('undocumented'));
    expect(bare.map(([, , line]) => line)).toEqual([]);
  });
});

describe('docs/api.md', () => {
  const indexOf = (member) =>
    apiIndex([{ specifier: 'hoststate', model: { members: [{ members: [member] }] } }]);

  test('is as the types say (`npm run api` writes it anew)', async () => {
    const models = entryPoints.map(({ specifier, types }) => ({ specifier, ...extracted(types) }));
    await expect(apiIndex(models)).toMatchFileSnapshot(join(projectRoot, 'docs/api.md'));
  });

  test('a function has its signature and its comment', () => {
    const text = 'export declare function novel(path: string,\n  count?: number): Promise<void>;';
    const docComment = '/**\n * New.\n * More.\n * @public\n */\n';
    expect(
      indexOf({ kind: 'Function', name: 'novel', docComment, excerptTokens: [{ text }] }),
    ).toContain(
      '#### novel\n\n`novel(path: string, count?: number): Promise<void>`\n\nNew.\nMore.\n',
    );
  });

  test('a field is one row, whatever its type and its comment hold', () => {
    const field = {
      kind: 'PropertySignature',
      isOptional: true,
      docComment: '/**\n * Either `a | b`\n * or none.\n */\n',
      excerptTokens: [{ text: "way?: 'a' | 'b' | undefined;" }],
    };
    const excerptTokens = [{ text: 'export interface Choice ' }];
    expect(
      indexOf({ kind: 'Interface', name: 'Choice', excerptTokens, members: [field] }),
    ).toContain("| `way?: 'a' \\| 'b'` | Either `a \\| b` or none. |\n");
  });
});
