// `connectBus`: calls, properties and signals of any service.
import { HostStateError, hasCode, SystemError } from '../../base/errors.js';
import {
  callFields,
  type Field,
  fieldsReader,
  invalidField,
  listOf,
  optional,
  readDeadline,
  readFields,
  requireSameHost,
  withDefault,
} from '../../base/fields.js';
import {
  abortError,
  type CallOptions,
  Deadline,
  type Host,
  timeoutError,
} from '../../base/limits.js';
import { onHostClose } from '../../binding/call.js';
import type { BusAddress } from '../../binding/systemd.js';
import { addressesOf } from '../addresses.js';
import { type Calls, type Fault, isFault, kindOf, PROPERTIES } from '../calls.js';
import { SystemdError } from '../errors.js';
import { isLoadFailure, noBusLibrary } from '../library.js';
import { type Scope, scopeField } from '../unit-name.js';
import { awaitReplies, BROKER, Connection, type Outcome } from './connection.js';
import { type Body, decodeBody, duplicateFd } from './decode.js';
import { packCall } from './encode.js';
import { matchFields, type SignalMatch, SignalStream } from './signals.js';
import {
  busNameField,
  interfaceField,
  memberField,
  pathField,
  signatureField,
  type Variant,
} from './signature.js';

/** The options of `connectBus`. Its limits are for connecting alone. */
export interface BusOptions extends CallOptions {
  /** `system` by default. `user` is the session bus. */
  scope?: Scope | undefined;
}

/** One interface of one object of a service. */
export interface BusObject {
  /** The service's bus name, such as `org.freedesktop.login1`. */
  destination: string;
  path: string;
  interface: string;
}

/** A method call. */
export interface BusCall extends BusObject {
  member: string;
  /** The types of `args`, such as `ssu`. Empty by default. */
  signature?: string | undefined;
  args?: readonly unknown[] | undefined;
}

interface Request {
  calls: Calls;
  what: string;
  fds?: number[];
  /** Gets the values before any signal that came after them is handled. */
  onValues?: (values: unknown[]) => void;
}

const anyValue: Field<unknown> = (value) => value;
const objectFields = { destination: busNameField, path: pathField, interface: interfaceField };
const readCall = fieldsReader<BusObject & { member: string; signature: string; args: unknown }>(
  {
    ...objectFields,
    member: memberField,
    signature: withDefault(signatureField, ''),
    args: withDefault(anyValue, []),
  },
  'call',
);

function busError(fault: Fault, what: string): SystemdError {
  const kind = kindOf(fault);
  const isDenied = /^(AccessDenied|InteractiveAuthorizationRequired)$/.test(kind);
  const message = `${what} failed: ${fault.message || fault.name}`;
  return new SystemdError(isDenied ? 'ERR_ACCESS_DENIED' : 'ERR_BUS_CALL_FAILED', message, {
    busError: fault.name,
    retryable: /^(NoReply|LimitsExceeded|NoMemory|Timeout|TimedOut)$/.test(kind),
  });
}

/** A connection to a message bus. Calls may overlap. An idle one does not keep the process alive. */
export class BusClient implements AsyncDisposable {
  readonly #connection: Connection;
  readonly #host: Host | undefined;
  readonly #pending = new Map<number, (outcome: Outcome) => void>();
  readonly #streams = new Set<SignalStream>();
  readonly #leaveHost: () => void;
  #lastId = 0;
  #isClosed = false;
  #loss: SystemError | undefined;

  private constructor(address: BusAddress, limits: CallOptions) {
    this.#host = limits.host;
    this.#connection = new Connection(
      { ...address, exact: true },
      {
        replies: (id, replies) => this.#pending.get(id)?.(replies),
        signal: (signal) => {
          for (const stream of this.#streams) stream.offer(signal);
        },
        lost: (error) => {
          this.#loss = error;
          for (const stream of this.#streams) stream.end(this.#closedError('listening to signals'));
          void this.close();
        },
      },
      limits,
    );
    this.#leaveHost = onHostClose(limits, () => this.close());
  }

  /** @internal */
  static async open(address: BusAddress, deadline: Deadline): Promise<BusClient> {
    const client = new BusClient(address, deadline);
    try {
      const calls = packCall(BROKER, 'GetId', '', []);
      await client.#send({ calls, what: 'connecting to the bus' }, deadline);
      return client;
    } catch (error) {
      await client.close();
      throw client.#loss ?? error;
    }
  }

  /** Gives the values of the reply. An fd among them is the caller's to close. */
  async call(call: BusCall, options?: CallOptions): Promise<unknown[]> {
    const { destination, path, interface: iface, member, signature, args } = readCall(call);
    const fds: number[] = [];
    const calls = packCall([destination, path, iface], member, signature, args as unknown[], fds);
    return this.#send({ calls, what: `calling ${iface}.${member}`, fds }, readDeadline(options));
  }

  /** The properties of an interface, by name: those in `names`, or all. */
  async properties(
    object: BusObject & { names?: readonly string[] | undefined },
    options?: CallOptions,
  ): Promise<Record<string, unknown>> {
    const { names, ...given } = readFields<BusObject & { names: string[] | undefined }>(
      object,
      { ...objectFields, names: optional(listOf(memberField)) },
      'object',
    );
    const deadline = readDeadline(options);
    const ask = async (member: string, ...more: string[]): Promise<unknown> => {
      const args = [given.interface, ...more];
      const call = {
        ...given,
        interface: PROPERTIES,
        member,
        signature: 's'.repeat(args.length),
        args,
      };
      return (await this.call(call, deadline))[0];
    };
    const entries = names
      ? await Promise.all(names.map(async (name) => [name, await ask('Get', name)] as const))
      : Object.entries((await ask('GetAll')) as object);
    return Object.fromEntries(entries.map(([name, variant]) => [name, (variant as Variant).value]));
  }

  /** Resolves once every later signal that matches will be reported. `signal` also closes it. */
  async signals(match: SignalMatch = {}, options?: CallOptions): Promise<SignalStream> {
    const [wanted, deadline] = [readFields(match, matchFields, 'match'), readDeadline(options)];
    if (wanted.path && wanted.pathNamespace)
      throw invalidField('pathNamespace', "can't go with path");
    const what = 'subscribing to signals';
    const added: string[] = [];
    const close = (): void => void stream.close();
    const stream = new SignalStream(wanted, () => {
      this.#streams.delete(stream);
      deadline.signal?.removeEventListener('abort', close);
      for (const rule of added) {
        this.#connection.send(++this.#lastId, packCall(BROKER, 'RemoveMatch', 's', [rule]));
      }
    });
    this.#streams.add(stream);
    try {
      for (const rule of stream.rules) {
        await this.#send({ calls: packCall(BROKER, 'AddMatch', 's', [rule]), what }, deadline);
        if (added.push(rule) === 1 && stream.followsOwner) await this.#findOwner(stream, deadline);
      }
    } catch (error) {
      close();
      throw error;
    }
    if (deadline.signal?.aborted) close();
    else deadline.signal?.addEventListener('abort', close);
    return stream.ref();
  }

  /** Closes its streams, and rejects pending calls with `ERR_CLOSED`. Received fds stay open. */
  async close(): Promise<void> {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#leaveHost();
    this.#connection.close();
    for (const settle of this.#pending.values()) settle('closed');
    await Promise.all(Array.from(this.#streams, (stream) => stream.close()));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #findOwner(stream: SignalStream, deadline: Deadline): Promise<void> {
    const calls = packCall(BROKER, 'GetNameOwner', 's', [stream.match.sender]);
    const onValues = ([owner]: unknown[]): void => {
      stream.owner = owner as string;
    };
    await this.#send({ calls, what: 'looking up the sender', onValues }, deadline).catch(
      (error) => {
        if (!(error as SystemdError).busError?.endsWith('.NameHasNoOwner')) throw error;
      },
    );
  }

  #closedError(what: string): HostStateError {
    const how = this.#loss ? `lost (${this.#loss.description})` : 'closed';
    const message = `the connection to the bus was ${how} before ${what} ended`;
    return new HostStateError('ERR_CLOSED', message, this.#loss && { cause: this.#loss });
  }

  async #send(
    { calls, what, fds = [], onValues }: Request,
    deadline: Deadline,
  ): Promise<unknown[]> {
    requireSameHost(deadline, this.#host);
    if (this.#isClosed) throw this.#closedError(what);
    const id = ++this.#lastId;
    let values: unknown[] = [];
    let failure: unknown;
    const outcome = await awaitReplies(calls, what, deadline, (settle) => {
      // The caller may close its own as soon as this returns.
      const copies: number[] = [];
      for (const fd of fds) duplicateFd(fd, copies);
      this.#pending.set(id, (replies) => {
        settle(replies);
        if (typeof replies === 'string' || isFault(replies[0])) return;
        try {
          values = decodeBody(replies[0] as Body);
          onValues?.(values);
        } catch (error) {
          failure = error;
        }
      });
      this.#connection.send(id, calls, copies.length > 0 ? copies : undefined);
    });
    this.#pending.delete(id);
    if (outcome === 'closed') throw this.#closedError(what);
    if (typeof outcome === 'string') {
      this.#connection.cancel(id);
      throw outcome === 'abort' ? abortError(what, deadline.signal) : timeoutError(what, deadline);
    }
    if (isFault(outcome[0])) throw busError(outcome[0], what);
    if (failure) throw failure;
    return values;
  }
}

/** Connects to the system bus, or to the user's. Rejects with `ERR_NO_BUS` where there is none. */
export async function connectBus(options: BusOptions = {}): Promise<BusClient> {
  const { scope, ...limits } = readFields<CallOptions & { scope: Scope }>(options, {
    ...callFields,
    scope: scopeField,
  });
  const deadline = new Deadline(limits);
  const tried: string[] = [];
  let cause: SystemError | undefined;
  for (const address of addressesOf(scope, 'bus', deadline.host)) {
    try {
      return await BusClient.open(address, deadline);
    } catch (error) {
      if (!(error instanceof SystemError) || /^(EMFILE|ENFILE|ENOMEM)$/.test(error.code))
        throw error;
      if (isLoadFailure(error)) throw noBusLibrary('ERR_NO_BUS', error);
      tried.push(`${address.address.replace('unix:path=', '')}: ${error.description}`);
      cause ??= error;
    }
  }
  const code = hasCode(cause, 'EACCES', 'EPERM') ? 'ERR_ACCESS_DENIED' : 'ERR_NO_BUS';
  throw new SystemdError(code, `can't reach the ${scope} bus (${tried.join('; ')})`, { cause });
}
