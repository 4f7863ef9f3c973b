// Finds the fenced blocks of a Markdown page, and what is wrong with them.
import { join } from 'node:path';
import { cliPath, projectRoot } from '../beds/kernel.js';
import { attempt, tool, write } from './support.js';

const FENCE = /^( *)(`{3,}) *(\w*).*\n([\s\S]*?)^ *\2 *$/gm;
const EXTENSIONS = {
  ts: 'ts',
  typescript: 'ts',
  js: 'js',
  javascript: 'js',
  mjs: 'js',
  cjs: 'cjs',
};
const OWN_NAME = /^\{?# \/?((?:[\w-]+\/)*[\w-][\w.-]*\.\w+)(?: #\})?\n/;
const STATE_FUNCTION = /^include:|^ +[a-z_]+\.[a-z_]+:?(?: *\[\])? *(?:#.*)?$/m;

/** `line` is that of the opening fence. */
export function blocksOf(page, markdown) {
  return [...markdown.matchAll(FENCE)].map(({ 1: indent, 3: language, 4: body, index }) => {
    const text = body.replace(new RegExp(`^ {0,${indent.length}}`, 'gm'), '');
    const line = markdown.slice(0, index).split('\n').length;
    return { page, line, language, text, name: OWN_NAME.exec(text)?.[1] };
  });
}

export const isCode = ({ language }) => Object.hasOwn(EXTENSIONS, language);

/** Other YAML, such as pillar data or beacons, is left alone. */
export function isStates({ language, name = '', text }) {
  if (/pillar|(^|\/)top\.sls$/.test(name)) return false;
  return language === 'sls' || (/^ya?ml$/.test(language) && STATE_FUNCTION.test(text));
}

/**
 * Type-checks each block as a module of its own, and gives a map from block to its errors.
 * `folder` must lie in the checkout, where `hoststate` names the package itself.
 */
export function typeErrors(blocks, folder) {
  const errors = new Map(blocks.map((block) => [block, []]));
  const files = blocks.map(({ language, line, text }, index) =>
    // The padding makes the compiler's line numbers those of the page.
    write(join(folder, `${index}.${EXTENSIONS[language]}`), '\n'.repeat(line) + text),
  );
  const compilerOptions = { noEmit: true, declaration: false, checkJs: true, rootDir: folder };
  const config = {
    extends: join(projectRoot, 'tsconfig.json'),
    compilerOptions,
    files,
    include: [],
  };
  write(join(folder, 'tsconfig.json'), JSON.stringify(config));
  const { status, stdout, stderr } = attempt([tool('tsc'), '--pretty', 'false'], { cwd: folder });
  if (status !== 0 && stdout === '') throw new Error(`tsc failed: ${stderr}`);
  for (const diagnostic of stdout.split(/^(?=\S)/m).filter(Boolean)) {
    const found = /^(\d+)\.(\w+)\((\d+),\d+\): (.*)/s.exec(diagnostic);
    if (!found) throw new Error(`tsc failed: ${diagnostic}`);
    const [, index, extension, line, message] = found;
    // Plain JavaScript leaves its parameters without types.
    if (extension !== 'ts' && /^error TS70\d\d/.test(message)) continue;
    errors.get(blocks[index]).push(`${blocks[index].page}:${line}: ${message.trim()}`);
  }
  return errors;
}

/**
 * What `hoststate check` says against a block, or ''. The blocks of its page that start with a
 * comment such as `# storage/map.jinja` are its Salt tree, and those named for pillar its pillar.
 */
export function checkErrors(block, pageBlocks, folder) {
  const flags = ['--root', folder];
  for (const { name, text } of pageBlocks.filter((other) => other.name)) {
    const path = write(join(folder, name), text);
    if (name.includes('pillar') && !name.endsWith('top.sls')) flags.push('--pillar', path);
  }
  const file = write(join(folder, block.name ?? 'example.sls'), block.text);
  const { status, stdout, stderr } = attempt([process.execPath, cliPath, 'check', file, ...flags]);
  return status === 0 ? '' : `exit status ${status}\n${stdout}${stderr}`;
}
