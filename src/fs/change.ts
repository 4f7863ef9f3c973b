// Calls of several syscalls, which may fail after they have changed something.

import { SystemError } from '../base/errors.js';
import type { CallOptions } from '../base/limits.js';
import type { ChangeOutcome, Progress } from '../binding/fs.js';
import { atPath, type PathRequest } from '../host/at-path.js';

export type { Progress };

export interface Reporting {
  /** Called before the call rejects, if it has changed something. */
  onPartial?: ((progress: Progress) => void) | undefined;
}

export async function changeAt<Args, Value>(
  path: string,
  request: PathRequest<Args, ChangeOutcome<Value>>,
  { onPartial }: Reporting,
  options: CallOptions | undefined,
): Promise<Value> {
  const { value: outcome } = await atPath(path, request, options);
  if (!outcome.failure) return outcome.value;
  onPartial?.(outcome.progress);
  throw new SystemError(outcome.failure);
}
