// Makes values of a body that native/systemd/message.h has written as JSON with nothing lost.
import { SystemError } from '../../base/errors.js';
import { systemdAddon } from '../../binding/systemd.js';
import { type BusType, typesOf } from './signature.js';

/** The signature, and then the values. */
export type Body = [signature: string, ...values: unknown[]];

const NEEDS_DECODING = /[xtdhv]|ay|\{/;

export function closeFds(fds: readonly number[]): void {
  for (const fd of fds) process.getBuiltinModule('node:fs').closeSync(fd);
}

/** Adds the new fd to `owned`. If there is none to be had, it closes those. */
export function duplicateFd(fd: number, owned: number[]): number {
  const copy = systemdAddon().duplicateFd(fd);
  if (typeof copy !== 'number') {
    closeFds(owned.splice(0));
    throw new SystemError({ ...copy, path: `fd ${fd}` });
  }
  owned.push(copy);
  return copy;
}

function decodeArray(element: BusType, json: unknown, fds: number[]): unknown {
  if (element.code === 'y') return Buffer.from(json as string, 'hex');
  if (Array.isArray(json)) {
    const items = json.map((item) => decode(element, item, fds));
    return element.code === '{' ? new Map(items as [unknown, unknown][]) : items;
  }
  const type = element.members[1] as BusType;
  return Object.fromEntries(
    Object.entries(json as object).map(([key, item]) => [key, decode(type, item, fds)]),
  );
}

function decode({ code, members }: BusType, json: unknown, fds: number[]): unknown {
  switch (code) {
    case 'x':
    case 't':
      return BigInt(json as string);
    case 'd':
      return json ?? Number.NaN;
    case 'h':
      return duplicateFd(json as number, fds);
    case 'v':
      return { signature: (json as Body)[0], value: decodeBody(json as Body, fds)[0] };
    case 'a':
      return decodeArray(members[0] as BusType, json, fds);
    case '(':
    case '{':
      return members.map((member, at) => decode(member, (json as unknown[])[at], fds));
    default:
      return json;
  }
}

/** It must be called while the addon's listener runs, since the fds of a body close after that. */
export function decodeBody(body: Body, fds: number[] = []): unknown[] {
  if (!NEEDS_DECODING.test(body[0])) return body.slice(1);
  return (typesOf(body[0]) as BusType[]).map((type, at) => decode(type, body[at + 1], fds));
}
