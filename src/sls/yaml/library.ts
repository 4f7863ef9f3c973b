import type * as Yaml from 'yaml';
import { provide, requireLazily } from '../../base/require.js';

let loaded: typeof Yaml | undefined;

/** The `yaml` package, loaded on first use: most state files need only the simple reader. */
export function yaml(): typeof Yaml {
  loaded ??= requireLazily<typeof Yaml>('#yaml');
  return loaded;
}

/** A bundle needs this before `yaml()`. */
export async function provideYaml(): Promise<void> {
  provide('#yaml', (await import('yaml')).default);
}
