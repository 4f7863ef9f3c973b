import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const source = (path) => fileURLToPath(new URL(`src/${path}`, import.meta.url));

// Under a sanitizer only the workers, which are forked from here, run in the Node that has its runtime.
const sanitizedNode = process.env.HOSTSTATE_SANITIZED_NODE;
if (sanitizedNode) process.execPath = sanitizedNode;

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
    setupFiles: sanitizedNode ? ['test/beds/require-sanitizer.js'] : [],
    expect: { requireAssertions: true },
    projects: [
      project('unit'),
      project('kernel', inNamespace),
      project('lifecycle', inNamespace),
      // They build in the checkout, and each build takes every core.
      project('package', {
        fileParallelism: false,
        testTimeout: 1_800_000,
        hookTimeout: 1_800_000,
      }),
    ],
  },
});
