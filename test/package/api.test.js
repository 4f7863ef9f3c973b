// The public API is checked in under api/. After a change that is meant, run `npm run api`.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { CompilerState, Extractor, ExtractorConfig } from '@microsoft/api-extractor';
import { afterAll, describe, expect, test } from 'vitest';
import { projectRoot } from '../beds/kernel.js';
import { emptyFolder, entryPoints } from './support.js';

const folder = emptyFolder(afterAll);
let compilerState;

/** Every declaration that an entry point exports or refers to, sorted, as API Extractor prints it. */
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
    },
    packageJsonFullPath: join(projectRoot, 'package.json'),
  });
  compilerState ??= CompilerState.create(config);
  const messageCallback = (message) => {
    message.handled = true;
  };
  Extractor.invoke(config, { localBuild: true, compilerState, messageCallback });
  return /^```ts\n(.*)^```/ms.exec(readFileSync(join(folder, 'report.api.md'), 'utf8'))[1];
}

describe.for(entryPoints)('$specifier', ({ specifier, types, file }) => {
  let extracted;
  const report = () => {
    extracted ??= extract(types);
    return extracted;
  };

  test('is as its report says (`npm run api` writes that anew)', async () => {
    const declarations = report()
      .replace(/^ *\/\/(?!.*@deprecated).*\n/gm, '')
      .trim();
    // The declarations do not show whether a class is exported as a value or only as a type.
    const values = Object.keys(await import(join(projectRoot, file))).sort();
    const heading = [
      `// The public API of ${specifier}. Written by \`npm run api\`. At run time it exports:`,
      ...values.map((name) => `//   ${name}`),
    ].join('\n');
    await expect(`${heading}\n\n${declarations}\n`).toMatchFileSnapshot(
      `api/${specifier.replace('/', '-')}.txt`,
    );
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
