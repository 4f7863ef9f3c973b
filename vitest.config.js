import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const source = (path) => fileURLToPath(new URL(`src/${path}`, import.meta.url));

const project = (name, test = {}) => ({
  extends: true,
  test: { name, include: [`test/${name}/**/*.test.js`], ...test },
});
// These share one mount table, so their files take turns.
const inNamespace = { setupFiles: ['test/beds/require-namespace.js'], fileParallelism: false };

export default defineConfig({
  cacheDir: '.cache/vite',
  resolve: {
    alias: [
      { find: /^hoststate$/, replacement: source('index.ts') },
      { find: /^hoststate\/(\w+)$/, replacement: source('$1/index.ts') },
    ],
  },
  test: {
    testTimeout: 120_000,
    hookTimeout: 120_000,
    expect: { requireAssertions: true },
    projects: [
      project('unit'),
      project('kernel', inNamespace),
      project('lifecycle', inNamespace),
      project('package'),
    ],
  },
});
