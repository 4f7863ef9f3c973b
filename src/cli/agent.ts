import { validateKept } from '../apply.js';
import { HostStateError, hasCode, messageOf } from '../base/errors.js';
import { anyPath } from '../base/fields.js';
import { repeat } from '../base/limits.js';
import { pendingWork, serialize, serializeShared } from '../base/serialize.js';
import type { Keeper } from '../engine/keeper.js';
import type { KeptStatus } from '../engine/record.js';
import type { State } from '../engine/state.js';
import { type KeepOptions, startKeeper } from '../keep.js';
import type { Sources } from '../sls/sources.js';
import type { Notification } from '../systemd/notification.js';
import { notify, watchdog } from '../systemd/notify.js';
import { SourceFiles } from './agent-files.js';
import { AgentLog } from './agent-log.js';
import { guardOutput } from './agent-output.js';
import type { Beacons } from './beacons.js';
import { type Command, durationFlag, EXIT, type Invocation } from './command.js';
import { DriftWatch, withLooks } from './control/drift.js';
import { Responder } from './control/responder.js';
import { loadFromCommandLine, sourcesFor } from './load.js';
import { agentMetrics, MetricsFile } from './metrics.js';
import { counted } from './output.js';
import { runFlags, runOptions } from './run-flags.js';

// A broken file may be mended in one that was never reached, and so is not watched.
const RETRY_BROKEN_MS = 5000;
// The heartbeat of the metrics. Flapping, too, ends without an event.
const REFRESH_MS = 15_000;
const STATUS_GAP_MS = 200;
const START_EXTENSION_MS = 90_000;

interface Loaded {
  states: State[];
  sources: Sources;
  beacons: Beacons | undefined;
  readAt: number;
}

class Agent {
  readonly #log: AgentLog;
  readonly #options: KeepOptions;
  readonly #files = new SourceFiles(
    () => this.reload(),
    (message) => this.#log.warning(message),
  );
  readonly #stopping = new AbortController();
  readonly #metrics: MetricsFile | undefined;
  readonly #drift: DriftWatch;
  #aliveAt = Date.now();
  #keeper: Keeper | undefined;
  #states: readonly State[] = [];
  #responder: Responder | undefined;
  #beacons: Beacons | undefined;
  #isStarting = true;
  #isActing = false;
  #isStopping = false;
  #acceptsEmptied = false;
  #isReadyPending = false;
  #broken: { error: Error; retry: NodeJS.Timeout } | undefined;
  #statusTimer: NodeJS.Timeout | undefined;
  #stopRefreshing: (() => void) | undefined;

  constructor(
    private readonly invocation: Invocation,
    log: AgentLog,
  ) {
    this.#log = log;
    this.#options = {
      ...runOptions(invocation),
      probeIntervalMs: durationFlag(invocation, 'probe-interval'),
      fullPassMs: durationFlag(invocation, 'full-pass'),
      onResult: (result) => {
        this.#log.result(result);
        this.#publishSoon();
      },
    };
    const metricsPath = invocation.value('metrics-file');
    const render = (): string => {
      return agentMetrics(
        this.#statuses(),
        !!this.#keeper && !this.#broken,
        this.#isStopping ? undefined : this.#aliveAt,
      );
    };
    this.#drift = new DriftWatch(
      () =>
        metricsPath && this.#keeper?.status().states.some(({ paused }) => paused)
          ? this.#states
          : undefined,
      { ...runOptions(invocation), signal: this.#stopping.signal },
      () => this.#publishSoon(),
    );
    this.#metrics = metricsPath
      ? new MetricsFile(anyPath(metricsPath, '--metrics-file'), render, (message) =>
          this.#log.warning(message),
        )
      : undefined;
  }

  // Starting, reloading and stopping are serialized, with the agent as the key.
  start(): Promise<void> {
    return serialize(this, () =>
      this.#start().catch((error: unknown) => {
        this.#isStopping = true;
        throw error;
      }),
    );
  }

  /** `isRetry` keeps a file that is still broken in the same way from being reported again. */
  reload(isRetry = false): Promise<void> {
    return serializeShared(this, () => (this.#isStopping ? undefined : this.#reload(isRetry)));
  }

  /** A reload that was asked for, which confirms the files that have become empty. */
  hangUp(): Promise<void> {
    this.#acceptsEmptied = true;
    return this.reload();
  }

  async stop(): Promise<void> {
    this.#isStopping = true;
    this.#stopping.abort();
    this.#notify({ stopping: true });
    await pendingWork(this);
    this.#responder?.close();
    await Promise.all([this.#keeper?.close(), this.#beacons?.close(), this.#files.close()]);
    this.#stopRefreshing?.();
    clearTimeout(this.#broken?.retry);
    clearTimeout(this.#statusTimer);
    await this.#metrics?.flush();
  }

  async #load(isRetry = false): Promise<Loaded> {
    const sources = sourcesFor(this.invocation, this.#stopping.signal);
    sources.mayBeEmpty = (file) => this.#files.knows(file);
    const acceptsEmptied = this.#acceptsEmptied;
    sources.isRetry = isRetry && !acceptsEmptied;
    this.#acceptsEmptied = false;
    const [outcome] = await Promise.allSettled([this.#read(sources)]);
    const error = this.#files.findEmptied(sources, acceptsEmptied);
    if (outcome.status === 'rejected') {
      // An emptied file is the likeliest cause of a fault in another.
      throw (hasCode(outcome.reason, 'ERR_INVALID_STATE') && error) || outcome.reason;
    }
    if (!error) return outcome.value;
    await outcome.value.beacons?.close();
    throw error;
  }

  async #read(sources: Sources): Promise<Loaded> {
    const { invocation } = this;
    const readAt = Date.now();
    const beaconFile = invocation.value('beacons');
    const isBeaconsOnly = beaconFile && invocation.operands.length === 0 && !invocation.has('root');
    const states = isBeaconsOnly
      ? []
      : await loadFromCommandLine(invocation, sources, (message) => this.#log.warning(message));
    validateKept(states);
    if (!beaconFile) return { states, sources, beacons: undefined, readAt };
    const { startBeacons } = await import('./beacons.js');
    const beacons = await startBeacons(
      beaconFile,
      {
        onEvent: (event) => this.#log.beacon(event),
        onWarning: (message) => this.#log.warning(message),
        host: invocation.host,
      },
      sources,
    );
    return { states, sources, beacons, readAt };
  }

  async #adopt({ states, sources, beacons, readAt }: Loaded): Promise<void> {
    this.#states = states;
    const old = this.#beacons;
    this.#beacons = beacons;
    beacons?.setStateRunActive(this.#isActing);
    await old?.close();
    await this.#files.follow(sources, readAt);
  }

  async #start(): Promise<void> {
    const loaded = await this.#load();
    await this.#adopt(loaded);
    const [keeper, firstPass] = await startKeeper(loaded.states, this.#options);
    this.#keeper = keeper.on('acting', (isActing) => {
      this.#isActing = isActing;
      this.#beacons?.setStateRunActive(isActing);
    });
    const operated = {
      keeper,
      states: () => this.#states,
      broken: () => this.#broken?.error,
      reload: () => this.hangUp(),
      onChange: () => {
        this.#drift.update();
        this.#publishSoon();
      },
    };
    this.#responder = new Responder(operated, this.invocation, this.#log);
    await this.#responder.listen();
    this.#log.ready();
    void this.#responder.announce();
    this.#stopRefreshing = repeat(REFRESH_MS, () => {
      this.#aliveAt = Date.now();
      this.#publishSoon();
    });
    void firstPass.then(() => this.#announceReady());
  }

  async #reload(isRetry: boolean): Promise<void> {
    if (!this.#isStarting && !isRetry) this.#notify({ reloading: true });
    const earlier = this.#broken;
    clearTimeout(earlier?.retry);
    try {
      const loaded = await this.#load(isRetry);
      this.#broken = undefined;
      await this.#adopt(loaded);
      this.#log.reloaded(loaded.states.length);
      void this.#responder?.announce();
      // Not awaited: a state that hangs must not hold up the next reload, or a stop.
      void this.#keeper?.update(loaded.states).then(() => this.#announceReady());
    } catch (error) {
      if (this.#isStopping) return;
      const message = messageOf(error);
      if (!isRetry || message !== earlier?.error.message) this.#log.brokenFile(error);
      this.#broken = {
        error: error instanceof HostStateError ? error : new Error(message),
        retry: setTimeout(() => this.reload(true), RETRY_BROKEN_MS),
      };
      if (this.#isStarting) this.#publishSoon();
      else this.#announceReady();
    }
  }

  #announceReady(): void {
    if (this.#isStopping) return;
    this.#isStarting = false;
    this.#notify({ ready: true, status: this.#summary() });
    this.#drift.update();
    this.#metrics?.refreshSoon();
  }

  #statuses(): KeptStatus[] {
    return withLooks(this.#keeper?.status().states ?? [], this.#drift.looks);
  }

  #summary(): string {
    const states = this.#statuses();
    const problems = (
      ['failed', 'skipped', 'would-change', 'pending', 'flapping'] as const
    ).flatMap((label) => {
      const found = states.filter((state) =>
        label === 'flapping' ? state.flapping : state.status === label && !state.unsupported,
      );
      return found.length > 0 ? `${found.length} ${label} (${found[0]?.id.slice(0, 100)})` : [];
    });
    const broken = this.#broken
      ? '; the state files are broken, so the last good ones are in force'
      : '';
    const paused = states.filter((state) => state.paused).length;
    const skipped = states.filter((state) => state.unsupported).length;
    const waiting = states.filter((state) => state.status === 'waiting').length;
    const summary = [
      problems.join(', ') || 'converged',
      waiting > 0 && `${waiting} waiting`,
      skipped > 0 && `${skipped} skipped as unsupported`,
      paused > 0 && `${paused} paused`,
    ]
      .filter(Boolean)
      .join(', ');
    return `${counted(states.length, 'state')}: ${summary}${broken}`;
  }

  #publishSoon(): void {
    if (this.#isStopping) return;
    this.#metrics?.refreshSoon();
    if (!process.env.NOTIFY_SOCKET) return;
    this.#statusTimer ??= setTimeout(() => {
      this.#statusTimer = undefined;
      // Every state ends at its own timeout, so the first pass needs no limit beside those.
      this.#notify({
        status: this.#summary(),
        ...(this.#isStarting && { extendTimeoutMs: START_EXTENSION_MS }),
      });
    }, STATUS_GAP_MS);
  }

  #notify(notification: Notification): void {
    try {
      // A READY=1 that was lost, as with no free fd, goes with the next status.
      notify(
        this.#isReadyPending && notification.status
          ? { ...notification, ready: true }
          : notification,
      );
      if (notification.status) this.#isReadyPending = false;
    } catch (error) {
      this.#isReadyPending ||= notification.ready === true;
      this.#log.warning(messageOf(error));
    }
  }
}

async function run(invocation: Invocation): Promise<number> {
  const log = new AgentLog(invocation.json);
  const agent = new Agent(invocation, log);
  const watchdogTimer = watchdog();
  const endOutput = guardOutput((message) => log.warning(message));
  // Only the first signal is caught: a second one ends the process at once.
  const signalled = new Promise<void>((resolve) => {
    const caught = (): void => {
      process.off('SIGTERM', caught).off('SIGINT', caught);
      resolve();
    };
    process.on('SIGTERM', caught).on('SIGINT', caught);
  });
  process.on('SIGHUP', () => void agent.hangUp());
  try {
    // The start may be waiting for a file that someone is writing.
    await Promise.race([agent.start(), signalled]);
    await signalled;
  } finally {
    await agent.stop();
    watchdogTimer.stop();
    endOutput();
  }
  return EXIT.ok;
}

export const command: Command = {
  operands: 'FILE…',
  arity: [0, Number.POSITIVE_INFINITY],
  flags: {
    ...runFlags,
    beacons: { value: 'FILE', help: 'also run this Salt inotify beacon configuration' },
    'metrics-file': { value: 'FILE', help: "write Prometheus text for node_exporter's collector" },
    'probe-interval': { value: 'TIME', help: 'how often network mounts are probed (10s)' },
    'full-pass': { value: 'TIME', help: 'how often every state is looked at (5m)' },
  },
  run,
};
