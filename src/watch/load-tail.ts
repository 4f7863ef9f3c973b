// The code of `tail` loads at the first use.
import { isBundled } from '../base/require.js';
import { provideGlobs } from './patterns.js';
import type { Tail } from './tail/tail.js';
import type { TailOptions } from './tail/types.js';

/** Follows logs through rotation and restarts. Resolves when the files that exist are open. */
export async function tail(
  paths: string | readonly string[],
  options: TailOptions = {},
): Promise<Tail> {
  if (isBundled()) await provideGlobs();
  const { Tail } = await import('./tail/tail.js');
  return await Tail.open(paths, options);
}
