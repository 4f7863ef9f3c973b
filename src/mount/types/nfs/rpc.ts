// Just enough of ONC RPC over TCP (RFC 5531) to ask a server a question. Unlike a call of mount(2),
// a question holds no thread, and can be withdrawn.
import { connect } from 'node:net';
import { type CallOptions, onLimit } from '../../../base/limits.js';

const MAX_REPLY_BYTES = 4 * 2 ** 20;
const LAST_FRAGMENT = 0x8000_0000;

export interface Endpoint {
  address: string;
  port: number;
}

export interface Procedure {
  program: number;
  version: number;
  procedure: number;
  args?: (number | string)[];
}

/** Reads XDR (RFC 4506). Past the end it throws a RangeError. */
export class XdrReader {
  #offset = 0;

  constructor(private readonly bytes: Buffer) {}

  number(): number {
    this.#offset += 4;
    return this.bytes.readUInt32BE(this.#offset - 4);
  }

  text(): string {
    const length = this.number();
    const start = this.#offset;
    if (start + length > this.bytes.length) throw new RangeError('the string is cut short');
    this.#offset += Math.ceil(length / 4) * 4;
    return this.bytes.toString('utf8', start, start + length);
  }

  list<T>(item: () => T): T[] {
    const items: T[] = [];
    while (this.number() !== 0) items.push(item());
    return items;
  }
}

export function encodeXdr(values: readonly (number | string)[]): Buffer {
  return Buffer.concat(
    values.map((value) => {
      const text = Buffer.from(typeof value === 'string' ? value : '');
      const bytes = Buffer.alloc(4 + Math.ceil(text.length / 4) * 4);
      bytes.writeUInt32BE(typeof value === 'string' ? text.length : value);
      text.copy(bytes, 4);
      return bytes;
    }),
  );
}

/** The record in the fragments that have come so far, if it is whole. */
export function joinFragments(received: Buffer): Buffer | undefined {
  const fragments: Buffer[] = [];
  for (let start = 4; start <= received.length; ) {
    const mark = received.readUInt32BE(start - 4);
    const end = start + (mark & ~LAST_FRAGMENT);
    if (end > received.length) break;
    fragments.push(received.subarray(start, end));
    if (mark >= LAST_FRAGMENT) return Buffer.concat(fragments);
    start = end + 4;
  }
  return undefined;
}

/** The result in a reply. Undefined if the call was turned down, or the reply makes no sense. */
export function readReply<T>(record: Buffer, read: (reader: XdrReader) => T): T | undefined {
  const reader = new XdrReader(record);
  try {
    const [, type, denied] = [reader.number(), reader.number(), reader.number(), reader.number()];
    if (type !== 1 || denied !== 0) return undefined;
    reader.text();
    return reader.number() === 0 ? read(reader) : undefined;
  } catch (error) {
    if (error instanceof RangeError) return undefined;
    throw error;
  }
}

/** Either why the server could not be reached, as an errno name, or what it said. */
export type Answer<T> =
  { unreachable: string } | { unreachable?: undefined; value: T | undefined; localAddress: string };

/** Never rejects: at the limit the server counts as unreachable, with ETIMEDOUT. */
export function ask<T>(
  { address, port }: Endpoint,
  { program, version, procedure, args = [] }: Procedure,
  read: (reader: XdrReader) => T,
  limits: CallOptions,
): Promise<Answer<T>> {
  // One call a connection, so any id will do. The four zeros say that it has no credentials.
  const call = encodeXdr([1, 0, 2, program, version, procedure, 0, 0, 0, 0, ...args]);
  return new Promise((resolve) => {
    const socket = connect({ host: address, port });
    let localAddress: string | undefined;
    let received = Buffer.alloc(0);
    const end = (answer: Answer<T>): void => {
      disarm();
      socket.destroy();
      resolve(answer);
    };
    const disarm = onLimit(limits, () => end({ unreachable: 'ETIMEDOUT' }));
    // A server that hangs up on an ordinary port is there all the same, and may take the kernel's.
    const hungUp = (error?: NodeJS.ErrnoException): void =>
      end(
        localAddress === undefined
          ? { unreachable: error?.code ?? 'ECONNRESET' }
          : { value: undefined, localAddress },
      );
    socket.on('error', hungUp).on('end', hungUp);
    socket.on('connect', () => {
      localAddress = socket.localAddress ?? '';
      socket.write(Buffer.concat([encodeXdr([LAST_FRAGMENT + call.length]), call]));
    });
    socket.on('data', (chunk) => {
      received = Buffer.concat([received, chunk]);
      const record = joinFragments(received);
      if (record) end({ value: readReply(record, read), localAddress: localAddress ?? '' });
      else if (received.length > MAX_REPLY_BYTES) hungUp();
    });
  });
}
