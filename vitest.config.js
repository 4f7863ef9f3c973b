import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import { namespacePool } from './test/beds/namespace-pool.js';

const source = (path) => fileURLToPath(new URL(`src/${path}`, import.meta.url));

// Under a sanitizer only the workers, which are forked from here, run in the Node that has its runtime.
const sanitizedNode = process.env.HOSTSTATE_SANITIZED_NODE;
if (sanitizedNode) process.execPath = sanitizedNode;

const project = (name, test = {}) => ({
  extends: true,
  test: { name, include: [`test/${name}/**/*.test.js`], ...test },
});
const inNamespace = { pool: namespacePool, setupFiles: ['test/beds/require-namespace.js'] };

export default defineConfig({
  cacheDir: '.cache/vite',
  resolve: {
    alias: [
      { find: /^hoststate$/, replacement: source('index.ts') },
      { find: /^hoststate\/([\w-]+)$/, replacement: source('$1/index.ts') },
    ],
  },
  test: {
    // One more than the cores, since many tests wait for a timeout or another process.
    maxWorkers: Math.min(availableParallelism() + 1, 8),
    // These only end a hang. Under a sanitizer, beside the guest, a test gets a fraction of a core.
    testTimeout: 400_000,
    hookTimeout: 400_000,
    setupFiles: sanitizedNode ? ['test/beds/require-sanitizer.js'] : [],
    expect: { requireAssertions: true },
    // The summary of a failure has only its first line, which must show the values.
    chaiConfig: { truncateThreshold: 2000 },
    projects: [
      project('unit'),
      project('kernel', inNamespace),
      project('lifecycle', inNamespace),
      project('interference', inNamespace),
      project('laws', inNamespace),
      project('profiles', inNamespace),
      // They build in the checkout, and each build takes every core.
      project('package', {
        fileParallelism: false,
        testTimeout: 1_800_000,
        hookTimeout: 3_600_000,
      }),
    ],
  },
});
