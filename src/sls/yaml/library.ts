import type * as Yaml from 'yaml';

let loaded: typeof Yaml | undefined;

/** The `yaml` package, loaded on first use: most state files need only the simple reader. */
export function yaml(): typeof Yaml {
  loaded ??= process.getBuiltinModule('node:module').createRequire(import.meta.url)('#yaml');
  return loaded as typeof Yaml;
}
