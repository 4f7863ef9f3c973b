// Mounts NFS with mount(2), and does what the kernel leaves to mount.nfs: it finds the server,
// negotiates the version and tries again.

import { HostStateError, hasCode, predictedError, SystemError } from '../../../base/errors.js';
import { invalidField } from '../../../base/fields.js';
import { abortError, Deadline, formatDuration, now } from '../../../base/limits.js';
import { exponential, retry } from '../../../base/retry.js';
import { mountsOf } from '../../../host/host.js';
import { findValue } from '../../../host/option-words.js';
import { inUserNamespace, missingPrivilege } from '../../../host/privilege.js';
import { findRefusedOption } from '../../diagnose.js';
import { kernelData } from '../../kernel-data.js';
import { cannotMountError, NO_STATD } from '../../missing.js';
import { redactSource } from '../../secrets.js';
import { callMount, diagnoseMount, type KernelMount } from '../../syscalls.js';
import type { MountRequest } from '../filesystem.js';
import { cannotMount, errorWithCode, stopping, unreachableError } from '../network-errors.js';
import { addressesOf, familyOf } from '../servers.js';
import { parseNfsSource, type Share } from '../shares.js';
import { familyOfNetid, loadNfsPlan, type NfsPlan } from './plan.js';
import { explainRefusal } from './refusal.js';
import { NOT_SEPARATING, unmetSettings } from './rules.js';
import {
  briefly,
  findPort,
  isStatdRunning,
  listExports,
  NFS_PORT,
  PROGRAMS,
  ping,
  RPCBIND_PORT,
} from './server.js';
import { locksOnServer } from './settings.js';

const ANSWER_WITHIN_MS = 15_000;
const PAUSES_MS = { first: 1000, longest: 10_000 };
const UNREACHABLE = ['ECONNREFUSED', 'ETIMEDOUT', 'EHOSTUNREACH', 'ENETUNREACH'];
const NOT_READY = [...UNREACHABLE, 'EAI_AGAIN'];
// A server that is just starting says these too, so they are believed the third time.
const PROBABLY_FINAL = ['ESTALE', 'EOPNOTSUPP', 'ENOTSUP'];
const REFUSED = ['ENOENT', 'EACCES', 'EPERM'];
const TRY_OLDER_MINOR = ['EPROTONOSUPPORT', 'EINVAL', 'EACCES'];
const TRY_V3 = [...TRY_OLDER_MINOR, 'ENOENT', 'EPERM', 'ECONNREFUSED'];

interface Job {
  request: MountRequest;
  share: Share;
  plan: NfsPlan;
  limits: Deadline;
}

interface Failure {
  version: string;
  error: HostStateError;
  /** Absent if it did not get as far as mount(2). */
  call?: KernelMount;
}

async function prepare(request: MountRequest, limits: Deadline): Promise<Job> {
  const share = parseNfsSource(request.source);
  if (!share) {
    const forms = 'host:/path, or [address]:/path for IPv6';
    throw invalidField(
      'source',
      `must be ${forms}, but is ${JSON.stringify(redactSource(request.source))}`,
    );
  }
  const plan = await loadNfsPlan(request, share.host, limits);
  plan.data = [...(await kernelData(plan.data, limits))];
  return { request, share, plan, limits };
}

export async function check(request: MountRequest, limits: Deadline): Promise<void> {
  const { plan } = await prepare(request, limits);
  const cause = await findRefusedOption('nfs', plan.data, limits);
  if (cause)
    throw predictedError('EINVAL', 'mount', request.target, `${cannotMount(request)}: ${cause}`);
}

/**
 * Makes sure that the server answers, and gives the words that say where. mount(2) would wait
 * minutes for a silent one, and might mount long after its caller had given up.
 */
async function reach(
  job: Job,
  version: string,
  address: string,
  patienceMs: number,
): Promise<string[]> {
  const { request, plan, limits } = job;
  if (!/^tcp/.test(plan.settings.get('proto')?.value ?? 'tcp')) return [];
  const patience = new Deadline({ signal: limits.signal, timeoutMs: patienceMs }, limits);
  const declared = plan.settings.get('port')?.value;
  let port = Number(declared ?? 0) || NFS_PORT;
  if (version === '3' && !Number(declared)) {
    const listed = await findPort(address, PROGRAMS.nfs, 3, patience);
    if (listed.unreachable !== undefined) {
      throw unreachableError(
        request,
        listed.unreachable,
        { address, port: RPCBIND_PORT },
        'rpcbind',
      );
    }
    port = listed.value || NFS_PORT;
  }
  const { unreachable } = await ping({ address, port }, PROGRAMS.nfs, Number(version[0]), patience);
  if (unreachable) throw unreachableError(request, unreachable, { address, port }, 'NFS server');
  return version === '3' && (declared !== undefined || port !== NFS_PORT) ? [`port=${port}`] : [];
}

/** The kernel resolves no name, not that of the mount daemon's host either. */
async function mountdWords({ plan, share, limits }: Job, address: string): Promise<string[]> {
  const family = familyOfNetid(findValue(plan.data, 'mountproto')) ?? familyOf(address);
  const host = findValue(plan.data, 'mounthost');
  if (host === undefined && family === familyOf(address)) return [];
  return [`mountaddr=${(await addressesOf(host ?? share.host, family, limits))[0]}`];
}

async function attempt(
  job: Job,
  version: string,
  address: string,
  patienceMs: number,
): Promise<string | Failure> {
  const { request, plan, limits } = job;
  let call: KernelMount | undefined;
  try {
    const data = [
      ...plan.data,
      `vers=${version}`,
      ...(await reach(job, version, address, patienceMs)),
    ];
    if (version === '3') {
      if (locksOnServer(plan.settings) && !(await isStatdRunning(limits))) {
        throw cannotMountError(request.target, [NO_STATD]);
      }
      data.push(...(await mountdWords(job, address)));
    }
    const { source, target, mountId, isTrial } = request;
    call = {
      source,
      target,
      mountId,
      isTrial,
      fstype: 'nfs',
      flags: plan.flags,
      data: [...data, `addr=${address}`],
      lane: `mounting from ${address}`,
    };
    return await callMount(call, limits);
  } catch (error) {
    if (limits.signal?.aborted) throw abortError(`mounting ${request.target}`, limits.signal);
    const isServers = error instanceof SystemError && /^(mount|connect)$/.test(error.syscall);
    if (isServers || hasCode(error, 'ERR_CANNOT_MOUNT'))
      return { version, error, ...(call && { call }) };
    throw error;
  }
}

// On the port that refused v4, v3 would succeed only if the server has just come up, and v4 with it.
async function servesV3Elsewhere({ plan, limits }: Job, address: string): Promise<boolean> {
  if (Number(plan.settings.get('port')?.value)) return false;
  const listed = await findPort(address, PROGRAMS.nfs, 3, briefly(limits));
  return listed.unreachable === undefined && !!listed.value && listed.value !== NFS_PORT;
}

/** Goes down the versions at one address. Gives the mount's path, or every failure. */
async function negotiate(
  job: Job,
  address: string,
  patienceMs: number,
): Promise<string | Failure[]> {
  const failures: Failure[] = [];
  for (const version of job.plan.versions) {
    const last = failures.at(-1)?.error.code;
    if (last && !(version === '3' ? TRY_V3 : TRY_OLDER_MINOR).includes(last)) continue;
    if (last === 'ECONNREFUSED' && !(await servesV3Elsewhere(job, address))) break;
    const outcome = await attempt(
      job,
      version,
      address,
      Math.min(patienceMs, job.limits.timeoutMs),
    );
    if (typeof outcome === 'string') return outcome;
    failures.push(outcome);
  }
  return failures;
}

async function explain(job: Job, address: string, failures: Failure[]): Promise<unknown> {
  const { request, share, plan, limits } = job;
  const failed = (cause: string, code: string): SystemError =>
    errorWithCode(code, 'mount', request.target, `${cannotMount(request)}: ${cause}`);
  // That a version is not served matters only if none is.
  const telling = failures.filter(({ error }) => error.code !== 'EPROTONOSUPPORT');
  const [first] = telling;
  if (!first) {
    const versions = failures.map(({ version }) => version).join(', ');
    const cause = `${address} does not serve NFS version ${versions}, or not over this transport`;
    return failed(`${cause}; try another vers=, or leave it out`, 'EPROTONOSUPPORT');
  }
  const { error, call } = first;
  if (!call) return error;
  if (UNREACHABLE.includes(error.code)) {
    const port = Number(findValue(call.data, 'port') ?? 0) || NFS_PORT;
    return unreachableError(request, error.code, { address, port }, 'NFS server, with its mountd,');
  }
  if (REFUSED.includes(error.code) && !missingPrivilege() && !inUserNamespace()) {
    const refusals = telling.filter((one) => REFUSED.includes(one.error.code));
    const codes = Object.fromEntries(refusals.map((one) => [one.version[0], one.error.code]));
    const isWalledOff = failures.some((one) => one.error.code === 'ETIMEDOUT');
    const list = isWalledOff ? undefined : await listExports(address, limits);
    const { code, cause, v3MayFind } = explainRefusal(share.path, codes, list);
    const withoutStatd = v3MayFind && telling.find((one) => one.error.missing);
    return withoutStatd ? withoutStatd.error : failed(cause, code);
  }
  const diagnosed = await diagnoseMount(error, call, limits);
  const needsGssd = error.code === 'EINVAL' && /^krb5/.test(plan.settings.get('sec')?.value ?? '');
  return needsGssd && diagnosed instanceof SystemError
    ? diagnosed.explain(`${diagnosed.message}. Kerberos needs rpc.gssd and a keytab`)
    : diagnosed;
}

/** Tries each address once. Of several errors it throws the one that got furthest. */
async function tryAddresses(job: Job): Promise<string> {
  const { request, share, plan, limits } = job;
  const addresses = await addressesOf(share.host, plan.family, limits).catch((error) => {
    throw stopping(request, error);
  });
  const errors: unknown[] = [];
  for (const [index, address] of addresses.entries()) {
    const patienceMs = Math.min(ANSWER_WITHIN_MS, limits.timeoutMs / (addresses.length - index));
    const outcome = await negotiate(job, address, patienceMs);
    if (typeof outcome === 'string') return outcome;
    errors.push(await explain(job, address, outcome));
    // The server may export to another of our addresses.
    if (!hasCode(errors.at(-1), ...UNREACHABLE, ...REFUSED, 'EADDRNOTAVAIL', 'EAFNOSUPPORT')) {
      throw errors.at(-1);
    }
  }
  throw (
    errors.find((error) => hasCode(error, ...REFUSED)) ??
    errors.find((error) => hasCode(error, 'ECONNREFUSED')) ??
    errors[0]
  );
}

async function keepTrying(job: Job): Promise<string> {
  const { request, plan, limits } = job;
  const lastTryAt = now() + plan.retryMs;
  let doubts = 0;
  const delayMs = (error: unknown, tries: number): number | undefined => {
    doubts = hasCode(error, ...PROBABLY_FINAL) ? doubts + 1 : 0;
    const mayPass = hasCode(error, ...NOT_READY) || (doubts > 0 && doubts < 3);
    // Timers may fire a moment early.
    if (hasCode(error, 'ETIMEDOUT') && limits.timeoutMs < 10) {
      const message = `${error.message}. Nothing was mounted within ${formatDuration(limits.totalMs)}`;
      throw new HostStateError('ERR_TIMEOUT', message, { retryable: true, path: request.target });
    }
    // A silent server has had its pause. One that refuses is reported while there is time to.
    const isSilent =
      hasCode(error, 'ETIMEDOUT') && error instanceof SystemError && error.syscall === 'connect';
    const waitMs = isSilent
      ? Math.min(PAUSES_MS.first, limits.timeoutMs / 2)
      : exponential(tries, PAUSES_MS.first, PAUSES_MS.longest);
    const hasTime = isSilent || waitMs + PAUSES_MS.first < limits.timeoutMs;
    return mayPass && now() < lastTryAt && hasTime ? waitMs : undefined;
  };
  return retry({ delayMs, signal: limits.signal }, () => tryAddresses(job));
}

async function warnOfSharing({ request, plan, limits }: Job, path: string): Promise<void> {
  const entry = (await mountsOf(limits).all()).at(path);
  for (const [name, wanted, found] of entry ? unmetSettings(plan.data, entry) : []) {
    if (!NOT_SEPARATING.test(name)) continue;
    const cure = /^(timeo|retrans)$/.test(name) ? '; nosharecache would part them' : '';
    request.warn(
      `${path} has ${found.word} and not ${wanted.word}: the kernel shares that with an earlier mount from this server${cure}`,
    );
  }
}

export async function mount(request: MountRequest, limits: Deadline): Promise<string> {
  const job = await prepare(request, limits);
  const path = await keepTrying(job);
  if (!request.isTrial) await warnOfSharing(job, path);
  return path;
}
