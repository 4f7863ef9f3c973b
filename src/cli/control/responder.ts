// The agent's side of `status`, `pause`, `resume` and `reload`.

import { accessDenied, messageOf } from '../../base/errors.js';
import { milliseconds, optional } from '../../base/fields.js';
import { formatDuration } from '../../base/limits.js';
import type { Keeper } from '../../engine/keeper.js';
import { isConverged } from '../../engine/record.js';
import type { State } from '../../engine/state.js';
import type { AgentLog } from '../agent-log.js';
import { type Invocation, usageError } from '../command.js';
import { agentFolderOf, runOptions } from '../run-flags.js';
import { askAgents } from './client.js';
import { look, withLooks } from './drift.js';
import { statesNamed } from './names.js';
import { claimsOf, findOverlaps } from './overlap.js';
import { Pauses } from './pauses.js';
import type { AgentStatus, Claims, Request } from './protocol.js';
import { type Control, listen } from './server.js';

const COMPARE_MS = 5000;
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

export class Responder {
  readonly #pauses: Pauses;
  #control: Control | undefined;
  #socketCheck: NodeJS.Timeout | undefined;
  #isClosed = false;
  #hasFailedToListen = false;
  #warned = new Set<string>();

  constructor(
    private readonly agent: Operated,
    private readonly invocation: Invocation,
    private readonly log: AgentLog,
  ) {
    this.#pauses = new Pauses(agent.keeper, log, () => agent.onChange());
  }

  /** An agent without a socket still does its work, and keeps trying to get one. */
  async listen(): Promise<void> {
    if (!this.#control?.isReachable()) await this.#listenAnew();
    if (this.#isClosed) this.#stopListening();
    else this.#socketCheck = setTimeout(() => void this.listen(), SOCKET_CHECK_MS).unref();
  }

  async #listenAnew(): Promise<void> {
    this.#stopListening();
    try {
      this.#control = await listen(agentFolderOf(this.invocation), (request) =>
        this.#handle(request),
      );
      this.#hasFailedToListen = false;
    } catch (error) {
      const why = messageOf(accessDenied(error) ?? error);
      if (!this.#hasFailedToListen)
        this.log.warning(`status, pause and reload can't reach this agent: ${why}`);
      this.#hasFailedToListen = true;
    }
  }

  /** Warns of what other agents keep too, and has them do the same. */
  async announce(): Promise<void> {
    if ((await this.#compare()).length === 0) return;
    const isOther = (name: string): boolean => name !== this.#control?.name;
    await askAgents(
      agentFolderOf(this.invocation),
      { command: 'compare' },
      COMPARE_MS,
      isOther,
    ).catch(() => {});
  }

  close(): void {
    this.#pauses.cancelTimers();
    this.#isClosed = true;
    this.#stopListening();
  }

  #stopListening(): void {
    clearTimeout(this.#socketCheck);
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
    const isAnyPaused = kept.some((state) => state.paused);
    const looks = isAnyPaused
      ? await look(agent.states(), runOptions(invocation), timeoutMs / 2)
      : undefined;
    const states = withLooks(kept, looks);
    const broken = agent.broken()?.message;
    return {
      pid: process.pid,
      files: [
        ...invocation.operands,
        ...invocation.values('root'),
        ...invocation.values('beacons'),
      ],
      converged: !broken && states.every(isConverged),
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

  /** A word that no state has stays, for the keeper to know from an earlier list or to refuse. */
  #idsOf(word: string | undefined): (string | undefined)[] {
    const named = word === undefined ? [] : statesNamed(word, this.agent.keeper.status().states);
    return named.length > 0 ? [...new Set(named.map(({ id }) => id))] : [word];
  }

  #pause(word: string | undefined, forMs: number | undefined): string {
    const ids = this.#idsOf(word);
    for (const id of ids) this.#pauses.pause(id, forMs);
    return `paused ${ids.join(', ') || 'all states'}${forMs ? ` for ${formatDuration(forMs)}` : ''}`;
  }

  #resume(word: string | undefined): string {
    const { keeper } = this.agent;
    const [ids, before] = [this.#idsOf(word), keeper.status()];
    for (const id of ids) this.#pauses.resume(id);
    const wasPaused = before.states.some(
      ({ id, paused, pausedAs }) =>
        paused && (word === undefined || word === pausedAs || ids.includes(id)),
    );
    if (!before.paused && !wasPaused)
      return word === undefined ? 'nothing was paused' : `${word} was not paused`;
    return `resumed ${ids.join(', ') || 'all states'}${keeper.status().paused ? ', but all states are still paused' : ''}`;
  }

  async #handle(request: Request): Promise<unknown> {
    switch (request.command) {
      case 'status':
        return this.#status(optional(milliseconds)(request.timeoutMs, 'timeoutMs'));
      case 'claims':
        return this.#claims();
      case 'compare':
        return this.#compare();
      case 'pause':
        return this.#pause(request.id, optional(milliseconds)(request.forMs, 'forMs'));
      case 'resume':
        return this.#resume(request.id);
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
