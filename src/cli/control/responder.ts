// The agent's side of `status`, `pause`, `resume` and `reload`.
import { type ApplyOptions, apply } from '../../apply.js';
import { accessDenied, messageOf } from '../../base/errors.js';
import { milliseconds, optional } from '../../base/fields.js';
import { formatDuration } from '../../base/limits.js';
import type { Keeper } from '../../engine/keeper.js';
import type { KeptStatus } from '../../engine/record.js';
import { relate, type State } from '../../engine/state.js';
import type { AgentLog } from '../agent-log.js';
import { type Invocation, usageError } from '../command.js';
import { agentFolderOf, runOptions } from '../run-flags.js';
import { askAgents } from './client.js';
import { claimsOf, findOverlaps } from './overlap.js';
import { Pauses } from './pauses.js';
import type { AgentStatus, Claims, Request } from './protocol.js';
import { type Control, listen } from './server.js';

const LOOK_MS = 5000;
const SOCKET_CHECK_MS = 2000;
const MOST_WARNINGS = 20;

export interface Operated {
  keeper: Keeper;
  states(): readonly State[];
  /** Why the files can't be loaded, if so. */
  broken(): Error | undefined;
  reload(): Promise<void>;
  /** A pause has begun or ended. */
  onChange(): void;
}

/** A keeper does not look at what is paused, so what it last saw of that may be long untrue. */
async function lookAtPaused(
  kept: KeptStatus[],
  states: readonly State[],
  options: ApplyOptions,
  waitMs: number,
): Promise<KeptStatus[]> {
  if (!kept.some(({ paused }) => paused)) return kept;
  // Out of the files' order, so that one which hangs hides no other.
  const unordered = states.map((state) => relate(state, { after: [] }));
  const { results } = await apply(unordered, {
    ...options,
    dryRun: true,
    signal: AbortSignal.timeout(Math.ceil(Math.min(waitMs, LOOK_MS))),
  });
  const byName = new Map(
    results.map((result) => [`${result.id} ${result.kind} ${result.name}`, result]),
  );
  return kept.map((state) => {
    const result = byName.get(`${state.id} ${state.kind} ${state.name}`);
    const isNews =
      result && (state.paused || (result.status === 'would-change' && result.kind !== 'test'));
    return isNews ? { ...state, status: result.status, result } : state;
  });
}

export class Responder {
  readonly #pauses: Pauses;
  #control: Control | undefined;
  #socketCheck: NodeJS.Timeout | undefined;
  #isClosed = false;
  #warned = new Set<string>();

  constructor(
    private readonly agent: Operated,
    private readonly invocation: Invocation,
    private readonly log: AgentLog,
  ) {
    this.#pauses = new Pauses(agent.keeper, log);
  }

  /** An agent without a socket still does its work. */
  async listen(): Promise<void> {
    try {
      const control = await listen(agentFolderOf(this.invocation), (request) =>
        this.#handle(request),
      );
      if (this.#isClosed) return control.close();
      this.#control = control;
      // Without its socket, `status` would say that no agent is running.
      this.#socketCheck = setInterval(() => {
        if (control.isReachable()) return;
        this.#stopListening();
        this.listen();
      }, SOCKET_CHECK_MS).unref();
    } catch (error) {
      this.log.warning(
        `status, pause and reload can't reach this agent: ${messageOf(accessDenied(error) ?? error)}`,
      );
    }
  }

  /** Warns of what other agents keep too, and has them do the same. */
  async announce(): Promise<void> {
    if ((await this.#compare()).length === 0) return;
    const isOther = (name: string): boolean => name !== this.#control?.name;
    await askAgents(agentFolderOf(this.invocation), { command: 'compare' }, LOOK_MS, isOther).catch(
      () => {},
    );
  }

  close(): void {
    this.#pauses.cancelTimers();
    this.#isClosed = true;
    this.#stopListening();
  }

  #stopListening(): void {
    clearInterval(this.#socketCheck);
    this.#control?.close();
    this.#control = undefined;
  }

  #claims(): Claims {
    return claimsOf(this.invocation.has('dry-run') ? [] : this.agent.states(), this.invocation);
  }

  async #compare(waitMs?: number): Promise<string[]> {
    const overlaps = await findOverlaps(
      this.#claims(),
      this.invocation,
      this.#control?.name,
      waitMs,
    );
    const warnings = overlaps.slice(0, MOST_WARNINGS).map(({ id, pid, subject, differences }) => {
      const outcome =
        differences.length > 0
          ? `; they differ in ${differences.join(', ')}, and will undo each other`
          : '';
      return `agent ${pid} also keeps ${subject}, as "${id}" does here${outcome}`;
    });
    for (const warning of warnings) if (!this.#warned.has(warning)) this.log.warning(warning);
    this.#warned = new Set(warnings);
    return warnings;
  }

  /** Another agent or a paused state that hangs gets only a part of the client's time. */
  async #status(timeoutMs = Number.POSITIVE_INFINITY): Promise<AgentStatus> {
    const { agent, invocation } = this;
    const warnings = await this.#compare(timeoutMs / 4);
    const { paused, states: kept } = agent.keeper.status();
    const states = await lookAtPaused(kept, agent.states(), runOptions(invocation), timeoutMs / 2);
    const broken = agent.broken()?.message;
    return {
      pid: process.pid,
      files: [
        ...invocation.operands,
        ...invocation.values('root'),
        ...invocation.values('beacons'),
      ],
      converged:
        !broken && states.every(({ status }) => status === 'unchanged' || status === 'changed'),
      dryRun: invocation.has('dry-run'),
      paused,
      pausedUntil: this.#pauses.until(undefined),
      broken,
      warnings,
      states: states.map((state) => ({
        ...state,
        pausedUntil: state.paused ? this.#pauses.until(state.pausedAs ?? state.id) : undefined,
      })),
    };
  }

  async #handle(request: Request): Promise<unknown> {
    switch (request.command) {
      case 'status':
        return this.#status(optional(milliseconds)(request.timeoutMs, 'timeoutMs'));
      case 'claims':
        return this.#claims();
      case 'compare':
        return this.#compare();
      case 'pause': {
        const forMs = optional(milliseconds)(request.forMs, 'forMs');
        this.#pauses.pause(request.id, forMs);
        this.agent.onChange();
        return `paused ${request.id ?? 'all states'}${forMs ? ` for ${formatDuration(forMs)}` : ''}`;
      }
      case 'resume': {
        const { id } = request;
        const before = this.agent.keeper.status();
        this.#pauses.resume(id);
        this.agent.onChange();
        if (
          !before.paused &&
          !before.states.some(
            (one) => one.paused && (id === undefined || id === one.id || id === one.pausedAs),
          )
        )
          return id === undefined ? 'nothing was paused' : `${id} was not paused`;
        const staysPaused = this.agent.keeper.status().paused;
        return `resumed ${id ?? 'all states'}${staysPaused ? ', but all states are still paused' : ''}`;
      }
      case 'reload': {
        await this.agent.reload();
        const broken = this.agent.broken();
        if (broken) throw broken;
        return 'reloaded';
      }
      default:
        throw usageError('this agent does not know that request; it may be of an older version');
    }
  }
}
