// The stream that `bus.signals` gives, and which signals belong in it.
import { HostStateError } from '../../base/errors.js';
import { EventStream } from '../../base/event-stream.js';
import { type Fields, optional } from '../../base/fields.js';
import { BROKER, type RawSignal } from './connection.js';
import { type Body, decodeBody } from './decode.js';
import { busString } from './encode.js';
import { busNameField, interfaceField, memberField, pathField } from './signature.js';

/** Which signals are wanted. A signal must fit every field that is given. */
export interface SignalMatch {
  /** A bus name. It stands for whoever has that name when the signal is sent. */
  sender?: string | undefined;
  path?: string | undefined;
  /** This path, and all below it. */
  pathNamespace?: string | undefined;
  interface?: string | undefined;
  member?: string | undefined;
  /** The first argument is this string. */
  arg0?: string | undefined;
}

/** One signal. */
export interface BusSignal {
  /** The sender's unique name, such as `:1.7`. */
  sender: string;
  path: string;
  interface: string;
  member: string;
  signature: string;
  args: unknown[];
}

/** What a stream of signals emits. */
export interface SignalStreamEvents {
  signal: [signal: BusSignal];
  /** It ends the stream, and a loop throws it. With neither listener nor loop it is a process warning. */
  error: [error: unknown];
  close: [];
}

export const matchFields: Fields<SignalMatch> = {
  sender: optional(busNameField),
  path: optional(pathField),
  pathNamespace: optional(pathField),
  interface: optional(interfaceField),
  member: optional(memberField),
  arg0: optional(busString),
};

const MAX_UNREAD = 100_000;

function ruleOf({ pathNamespace, ...match }: SignalMatch): string {
  const terms = Object.entries({ type: 'signal', ...match, path_namespace: pathNamespace });
  return terms
    .flatMap(([key, value]) =>
      value === undefined ? [] : `${key}='${value.replaceAll("'", "'\\''")}'`,
    )
    .join();
}

function isBelow(path: string, top: string): boolean {
  return top === '/' || path === top || path.startsWith(`${top}/`);
}

/** Signals of a bus, in the order in which they came. It keeps the process alive until it is closed. */
export class SignalStream extends EventStream<BusSignal, SignalStreamEvents> {
  /** @internal What the bus is asked to send. */
  readonly rules: string[];
  /** @internal The unique name behind `match.sender`, which signals carry in its place. */
  owner: string | undefined;
  /** @internal Whether that can change. */
  readonly followsOwner: boolean;
  /** @internal */
  readonly match: SignalMatch;
  readonly #release: () => void;
  #unread = 0;

  /** @internal */
  constructor(match: SignalMatch, release: () => void) {
    super({ event: 'signal', merge: (signals) => signals });
    this.match = match;
    this.#release = release;
    const { sender } = match;
    this.followsOwner = sender !== undefined && sender[0] !== ':' && sender !== BROKER[0];
    this.owner = sender;
    const ownerRule = { sender: BROKER[0], member: 'NameOwnerChanged', arg0: sender };
    this.rules = (this.followsOwner ? [ownerRule, match] : [match]).map(ruleOf);
  }

  /** @internal A connection gets the signals of all its streams, and any that are addressed to it. */
  offer(signal: RawSignal): void {
    const [path, member, body, iface, sender] = signal;
    if (this.followsOwner && sender === BROKER[0] && member === 'NameOwnerChanged') {
      if (body[1] === this.match.sender) this.owner = body[3] as string;
    }
    if (this.isClosed || !this.#wants(signal)) return;
    try {
      if (++this.#unread > MAX_UNREAD) {
        throw new HostStateError('ENOBUFS', `more than ${MAX_UNREAD} signals were left unread`);
      }
      const args = decodeBody(body as Body);
      this.push({ sender, path, interface: iface, member, signature: body[0] as string, args });
    } catch (error) {
      this.fail(error);
    }
  }

  /** @internal */
  end(error: unknown): void {
    this.fail(error);
  }

  /** @internal */
  protected override onTake(signal: BusSignal | undefined): void {
    if (signal) this.#unread--;
  }

  /** @internal */
  protected stop(): void {
    this.#release();
  }

  #wants([path, member, body, iface, sender]: RawSignal): boolean {
    const match = this.match;
    return (
      (match.member ?? member) === member &&
      (match.path ?? path) === path &&
      (match.interface ?? iface) === iface &&
      (this.owner ?? sender) === sender &&
      (match.arg0 === undefined || ((body[0] as string)[0] === 's' && body[1] === match.arg0)) &&
      (match.pathNamespace === undefined || isBelow(path, match.pathNamespace))
    );
  }
}
