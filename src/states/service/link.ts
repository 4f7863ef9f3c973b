import type { RunContext } from '../../engine/state.js';
import { ignoring } from '../../errors.js';
import { type CallOptions, Deadline } from '../../limits.js';
import { Bus } from '../../systemd/bus.js';
import { Survey } from '../../systemd/survey.js';
import type { Scope } from '../../systemd/unit-name.js';

export interface Link {
  bus: Bus;
  survey: Survey;
}

interface Slot {
  link?: Promise<Link> | undefined;
}

async function open(scope: Scope, limits: CallOptions): Promise<Link> {
  const bus = await Bus.open(scope, 'auto', Deadline.from(limits));
  return { bus, survey: new Survey(bus) };
}

async function close({ link }: Slot): Promise<void> {
  (await link)?.bus.close();
}

/** The one connection that all states of a run share. A failure to connect is not remembered. */
export async function linkTo(
  scope: Scope,
  context: RunContext & { limits: CallOptions },
): Promise<Link> {
  const slot = context.shared<Slot>(`${scope} systemd`, () => ({}), close);
  while (slot.link) {
    // The state that began to connect may have had less time than this one.
    const link = await slot.link.catch(ignoring('ERR_TIMEOUT'));
    if (link) return link;
  }
  slot.link = open(scope, context.limits).catch((error: unknown) => {
    slot.link = undefined;
    throw error;
  });
  return slot.link;
}
