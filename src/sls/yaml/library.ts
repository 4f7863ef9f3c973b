import type * as Yaml from 'yaml';
import { requireLazily } from '../../require.js';

let loaded: typeof Yaml | undefined;

/** The `yaml` package, loaded on first use: most state files need only the simple reader. */
export function yaml(): typeof Yaml {
  loaded ??= requireLazily<typeof Yaml>('#yaml');
  return loaded;
}
