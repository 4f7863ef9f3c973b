// What `pause`, `resume` and `reload` share.
import { HostStateError } from '../../base/errors.js';
import { EXIT, type Invocation } from '../command.js';
import { print, printable, printError, printJson } from '../output.js';
import { askNamedAgents } from './client.js';
import type { Request } from './protocol.js';

/** Each agent answers with what it did, in words. */
export async function order(
  invocation: Invocation,
  request: Request,
  waitMs?: number,
): Promise<number> {
  const all = await askNamedAgents<string>(invocation, request, waitMs);
  // An id is for the agents that have it.
  const replies = all.filter(
    (reply) => !('error' in reply) || reply.error.code !== 'ERR_INVALID_ARGUMENT',
  );
  if (replies.length === 0) {
    const messages = all.flatMap((reply) => ('error' in reply ? reply.error.message : []));
    throw new HostStateError('ERR_INVALID_ARGUMENT', [...new Set(messages)].join('\n'));
  }
  const ok = replies.every((reply) => 'value' in reply);
  if (invocation.json) {
    printJson({
      ok,
      agents: replies.map((reply) =>
        'error' in reply ? reply : { pid: reply.pid, message: reply.value },
      ),
    });
  }
  for (const reply of replies) {
    if ('error' in reply) printError(`agent ${reply.pid}: ${reply.error.message}`);
    else if (!invocation.json) print(printable(`agent ${reply.pid}: ${reply.value}`));
  }
  return ok ? EXIT.ok : EXIT.failed;
}
