/** Loads a dependency or file on first use, so that importing hoststate stays cheap. */
export function requireLazily<T>(id: string): T {
  return process.getBuiltinModule('node:module').createRequire(import.meta.url)(id) as T;
}
