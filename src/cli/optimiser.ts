/**
 * For a run that ends before optimised code has made up for the time that compiling it took. It costs
 * a few milliseconds, and Node's code cache for the modules that it loads from then on.
 */
export function holdBackOptimiser(): void {
  const { v8, bun } = process.versions;
  // Later versions of V8 have other flags.
  if (bun || !v8.startsWith('11.')) return;
  process.getBuiltinModule('node:v8').setFlagsFromString('--interrupt-budget=2000000');
}
