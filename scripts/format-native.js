// Formats the C++ sources; with --check, only says whether they are formatted.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { root, run } from './run.js';

const files = ['native', 'bench', 'test'].flatMap((folder) =>
  readdirSync(join(root, folder), { recursive: true })
    .filter((name) => /\.(c|cc|h)$/.test(name) && !name.includes('node_modules'))
    .map((name) => join(folder, name)),
);
const mode = process.argv.includes('--check') ? ['--dry-run', '--Werror'] : ['-i'];
run('clang-format', [...mode, ...files]);
