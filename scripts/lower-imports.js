// A plug-in for the bundler that turns the imports of each chunk into quicker or safer forms. It works
// on the syntax tree, so the source can say plain `import`.
import { parseSync, Visitor } from 'rolldown/utils';

const LOADER = 'src/base/require.ts';

/** To import node:fs, Node first loads all that its lazy getters stand for, such as streams. */
function withoutImport({ source, specifiers }) {
  const named = specifiers.filter(({ type }) => type === 'ImportSpecifier');
  const members = named.map(({ imported, local }) =>
    imported.name === local.name ? local.name : `${imported.name}: ${local.name}`,
  );
  const wholes = specifiers.filter((one) => !named.includes(one)).map(({ local }) => local.name);
  return [...wholes, ...(named.length > 0 ? [`{ ${members.join(', ')} }`] : [])]
    .map((names) => `const ${names} = process.getBuiltinModule(${source.raw});`)
    .join(' ');
}

function lower({ code, fileName, moduleIds }) {
  const edits = [];
  const replace = ({ start, end }, text) => edits.push({ start, end, text });
  let isLazy = false;
  new Visitor({
    ImportDeclaration(node) {
      if (node.source.value.startsWith('node:')) replace(node, withoutImport(node));
    },
    ImportExpression(node) {
      const { type, raw, start } = node.source;
      // A user's state module is not known when they bundle us. Without this, webpack would fail it.
      if (type !== 'Literal') return replace({ start, end: start }, '/* webpackIgnore: true */ ');
      // Node never retries a failed import(). Those of the command come at its start, and end it.
      if (fileName === 'cli.js') return;
      isLazy = true;
      replace(node, `importLazily(${raw}, () => import(${raw}))`);
    },
  }).visit(parseSync(fileName, code).program);
  const lowered = edits.reduceRight(
    (all, { start, end, text }) => all.slice(0, start) + text + all.slice(end),
    code,
  );
  if (!isLazy || moduleIds.some((id) => id.endsWith(LOADER))) return lowered;
  const folder = fileName.startsWith('chunks/') ? '.' : './chunks';
  return `import { importLazily } from "${folder}/core.js";\n${lowered}`;
}

export const lowerImports = {
  name: 'lower-imports',
  // So that the chunk `core` exports `importLazily`.
  buildStart() {
    this.emitFile({ type: 'chunk', id: LOADER, fileName: 'chunks/require.js' });
  },
  // Not in renderChunk, after which comments are dropped.
  generateBundle(_, files) {
    for (const file of Object.values(files)) file.code = lower(file);
  },
};
