// Mounts CIFS with mount(2), and does what the kernel leaves to mount.cifs: it finds the server and
// reads the credentials.
import { HostStateError, hasCode, predictedError, SystemError } from '../../../base/errors.js';
import { absolutePath, invalidField } from '../../../base/fields.js';
import type { Deadline } from '../../../base/limits.js';
import { decodeText } from '../../../base/text.js';
import { readFile } from '../../../fs/contents.js';
import { findValue, keyOf, valueIn } from '../../../host/option-words.js';
import { findRefusedOption } from '../../diagnose.js';
import { kernelData } from '../../kernel-data.js';
import { callMount, diagnoseMount, type KernelMount } from '../../syscalls.js';
import type { MountRequest } from '../filesystem.js';
import { cannotMount, stopping, unreachableError } from '../network-errors.js';
import { addressesOf } from '../servers.js';
import { parseCifsSource, type Share } from '../shares.js';
import {
  applyLoginWord,
  type Credentials,
  parseCredentials,
  splitUserName,
} from './credentials.js';
import { DECIMAL_MODE } from './rules.js';

const SMB_PORT = 445;
const MAX_CREDENTIALS_BYTES = 65_536;
/** Words that we act on, or put in again. */
const OURS = /^(cred(entials)?|user(name)?|pass(word)?2?|dom(ain)?|workgroup|guest|ip|addr)$/;
const UNREACHABLE = ['ECONNREFUSED', 'EHOSTUNREACH', 'ENETUNREACH', 'ETIMEDOUT', 'EINPROGRESS'];

async function readCredentials(
  name: string,
  request: MountRequest,
  limits: Deadline,
): Promise<Credentials> {
  const path = absolutePath(name, 'credentials=');
  const file = await readFile(path, limits, MAX_CREDENTIALS_BYTES);
  if (!file)
    throw predictedError('ENOENT', 'open', path, `the credentials file ${path} does not exist`);
  if (file.mode & 0o004) request.warn(`everyone can read the credentials in ${path}; chmod 600 it`);
  return parseCredentials(decodeText(file.contents), path);
}

/** Who logs in. Of several words the last wins, and a file counts where its word stands. */
async function readLogin(request: MountRequest, limits: Deadline): Promise<Credentials> {
  const login: Credentials = {};
  for (const word of request.options.data) {
    const [key, value = ''] = [keyOf(word), valueIn(word)];
    if (/^cred(entials)?$/.test(key))
      Object.assign(login, await readCredentials(value, request, limits));
    else if (key === 'guest') login.password = '';
    else applyLoginWord(login, word);
  }
  return splitUserName(login);
}

function loginWords(login: Credentials, data: readonly string[]): string[] {
  const { username = '', domain, password, password2 } = login;
  if (password === undefined && !/^(krb5|none)/.test(findValue(data, 'sec') ?? '')) {
    const cure = 'give credentials=FILE, or guest for a share that needs none';
    throw new HostStateError('ERR_INVALID_CREDENTIALS', `there is no password; ${cure}`);
  }
  if (`${username}${domain}`.includes(',')) {
    throw new HostStateError(
      'ERR_INVALID_CREDENTIALS',
      "the user name and the domain can't hold a comma",
    );
  }
  const words = { user: username, domain: domain || undefined, password2, pass: password };
  // The kernel reads a doubled comma as part of the value.
  return Object.entries(words).flatMap(([key, value]) =>
    value === undefined ? [] : `${key}=${value.replaceAll(',', ',,')}`,
  );
}

async function prepare(
  request: MountRequest,
  limits: Deadline,
): Promise<{ share: Share; data: string[]; login: string[] }> {
  const share = parseCifsSource(request.source);
  if (!share || share.host.includes('@')) throw invalidField('source', 'must be //host/share');
  const data = (await kernelData(request.options.data, limits)).filter(
    (word) => !OURS.test(keyOf(word)),
  );
  for (const word of data.filter((one) => DECIMAL_MODE.test(one))) {
    request.warn(`${word} is read as a decimal number; for an octal mode, start it with 0`);
  }
  try {
    return { share, data, login: loginWords(await readLogin(request, limits), data) };
  } catch (error) {
    throw stopping(request, error);
  }
}

export async function check(request: MountRequest, limits: Deadline): Promise<void> {
  const { data } = await prepare(request, limits);
  const cause = await findRefusedOption(request.fstype, data, limits);
  if (cause)
    throw predictedError('EINVAL', 'mount', request.target, `${cannotMount(request)}: ${cause}`);
}

async function explain(
  error: unknown,
  request: MountRequest,
  call: KernelMount,
  limits: Deadline,
): Promise<unknown> {
  const diagnosed = await diagnoseMount(error, call, limits);
  if (!(diagnosed instanceof SystemError) || diagnosed.syscall !== 'mount') return diagnosed;
  if (UNREACHABLE.includes(diagnosed.code)) {
    const address = findValue(call.data, 'ip') ?? '';
    const port = Number(findValue(call.data, 'port') ?? 0) || SMB_PORT;
    const code = diagnosed.code === 'EINPROGRESS' ? 'ETIMEDOUT' : diagnosed.code;
    return unreachableError(request, code, { address, port }, 'SMB server');
  }
  const user = findValue(call.data, 'user') || 'a guest';
  const dialect =
    'the server speaks no dialect that was offered, or lacks what an option needs; check vers=';
  const causes: Record<string, string> = {
    EACCES: `access denied by the server to ${user}; check the credentials, and who may use the share`,
    ENOENT: 'no such share: the server has none of this name, or it has no such directory',
    ENOKEY: 'there is no Kerberos ticket; run kinit, and check that cifs.upcall is installed',
    EKEYEXPIRED: `the password of ${user} has expired`,
    EOPNOTSUPP: dialect,
    ENOTSUP: dialect,
    EHOSTDOWN: dialect,
  };
  const cause = causes[diagnosed.code];
  return cause ? diagnosed.explain(`${cannotMount(request)}: ${cause}`) : diagnosed;
}

export async function mount(request: MountRequest, limits: Deadline): Promise<string> {
  const { share, data, login } = await prepare(request, limits);
  const { target, mountId, isTrial, fstype, options } = request;
  const host = findValue(options.data, 'ip') ?? findValue(options.data, 'addr') ?? share.host;
  const addresses = await addressesOf(host, undefined, limits).catch((error) => {
    throw stopping(request, error);
  });
  let failure: unknown;
  for (const address of addresses) {
    const call = {
      source: `//${share.host}${share.path}`,
      target,
      mountId,
      isTrial,
      fstype,
      flags: options.flags,
      data: [`ip=${address}`, ...data, ...login],
      lane: `mounting from ${address}`,
    };
    try {
      return await callMount(call, limits);
    } catch (error) {
      failure = await explain(error, request, call, limits);
      if (!hasCode(failure, ...UNREACHABLE)) break;
    }
  }
  throw failure;
}
