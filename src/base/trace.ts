// What hoststate is doing, on diagnostics channels. A message has no argument, and so no secret.
import { type Channel, channel } from 'node:diagnostics_channel';
import { printable } from './printable.js';

/** Published when the work starts, and the same object again, with the rest, when it ends. */
export interface TraceMessage {
  /** A state's id, the addon's call, or the D-Bus methods. */
  name: string;
  /** In words, as in "mounting /srv/data". */
  what: string;
  /** A state's status, `ok`, or an error's code. */
  outcome?: string;
  durationMs?: number;
}

export const channels: Record<'state' | 'syscall' | 'bus', Channel> = {
  state: channel('hoststate:state'),
  syscall: channel('hoststate:syscall'),
  bus: channel('hoststate:bus'),
};

/** Call it only if the channel `hasSubscribers`. Gives the function that publishes the end. */
export function trace(on: Channel, name: string, what: string): (outcome: string) => void {
  const message: TraceMessage = { name, what };
  const start = process.uptime();
  on.publish(message);
  return (outcome) =>
    on.publish(Object.assign(message, { outcome, durationMs: (process.uptime() - start) * 1000 }));
}

let isPrinting = false;

/** From now on, a line for each end, and for the start of a state, goes to stderr. */
export function printTrace(): void {
  if (isPrinting) return;
  isPrinting = true;
  for (const [kind, one] of Object.entries(channels)) {
    one.subscribe((message) => {
      const { name, what, outcome, durationMs } = message as TraceMessage;
      if (outcome === undefined && kind !== 'state') return;
      const end = outcome === undefined ? 'starts' : `${outcome} in ${durationMs?.toFixed(2)} ms`;
      process.stderr.write(
        `HOSTSTATE ${process.pid}: ${printable(`${kind} ${name} (${what}): ${end}`)}\n`,
      );
    });
  }
}

if (/(^|,)(hoststate\*?|\*)(,|$)/i.test(process.env.NODE_DEBUG ?? '')) printTrace();
