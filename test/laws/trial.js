// Runs one case, and holds what happens against the laws.
import { constants } from 'node:os';
import { setTimeout } from 'node:timers/promises';
import { Subject } from '../interference/processes.js';
import { randomFor } from '../interference/random.js';
import { expand } from './cases.js';
import * as laws from './laws.js';
import { injector } from './programs.js';
import { FSTAB, RUN_DIR } from './snapshot.js';
import { World } from './world.js';

const PATIENCE_MS = Number(process.env.PATIENCE_MS ?? 30_000);
/** A state waits for a writer until its timeout. A machine too busy for one gets the next. */
const TIMEOUTS_WITH_WRITER_MS = [100, 1000, 5000];
const SWEEP_REST_MS = 250;
const FAULTS_PER_CASE = { SIGKILL: 2, errno: 5 };
/** To kill the process before any other call leaves the same host as before the next of these. */
const CHANGES = /mkdir|link|rename|write|sync|ch(mod|own)|truncate|^u?mount|move_mount|flock/;

const ENDLESS = { results: [{ comment: 'the run does not end', error: { code: 'ERR_TIMEOUT' } }] };

const isUnkeepable = ({ comment }) => comment.endsWith('keeps something in it');

class TimedOut extends Error {}

function toSalt(states, kinds) {
  const entries = states.map(({ id, kind, fields }) => {
    const [name, args] = kinds[kind].salt?.(fields) || [];
    const given = Object.entries({ ...args, ...(/^mount\./.test(name) && { config: FSTAB }) });
    const list = given.filter(([, value]) => value !== undefined);
    return name && [id, { [name]: list.map(([key, value]) => ({ [key]: value })) }];
  });
  return entries.every(Boolean) ? { salt: Object.fromEntries(entries) } : undefined;
}

export class Trials {
  /** How often each outcome was seen, to show that the lists do something. */
  tally = new Map();
  #findings;
  #crash;

  /** `confinement` is a command that the processes under test run behind. */
  constructor(kinds, confinement = []) {
    this.kinds = kinds;
    this.world = new World(kinds);
    const script = new URL('subject.js', import.meta.url);
    const start = (...wrapper) =>
      new Subject((printed) => (this.#crash = printed), {
        script,
        wrapper: [...wrapper, ...confinement],
      });
    this.subjects = {
      plain: start(),
      // It sees the tree only through `host`.
      away: start('unshare', '--mount'),
      faulty: start(injector),
    };
  }

  async close() {
    this.world.close();
    await Promise.all(Object.values(this.subjects).map((subject) => subject.kill()));
  }

  /** Resolves to the first `{ name, words, states, report }` of each name. */
  async judge(one, { everyFault = false } = {}) {
    const hasWriter = one.tree.some(([what]) => what === 'written');
    for (const timeoutMs of hasWriter ? TIMEOUTS_WITH_WRITER_MS : [PATIENCE_MS]) {
      if (one.way === 'host') await this.subjects.away.ask('kinds');
      this.#findings = new Map();
      const trial = { ...one, ...expand(one, this.kinds), timeoutMs, everyFault };
      try {
        await (one.fault ? this.#judgeFaults(trial) : this.#judgeWays(trial));
        break;
      } catch (error) {
        if (!(error instanceof TimedOut)) throw error;
        this.#note([['a state times out', error.message]], { report: { results: [] } });
      }
    }
    return [...this.#findings.values()];
  }

  #count(key) {
    this.tally.set(key, (this.tally.get(key) ?? 0) + 1);
  }

  #note(broken, { report }, circumstance = '') {
    for (const [name, words] of broken)
      if (!this.#findings.has(name))
        this.#findings.set(name, { name, words: words + circumstance, report });
  }

  /** The same states in the other order and spelling. */
  #respelled({ states }) {
    return states
      .toSorted((a, b) => a.rank - b.rank)
      .map((state) => ({ ...state, fields: state.spelled }));
  }

  async #ask(subject, trial, states, way, more) {
    const one = (state) =>
      this.kinds[state.kind].isSaltOnly
        ? toSalt([state], this.kinds)
        : { kind: state.kind, fields: { id: state.id, ...state.fields } };
    const salt = way === 'sls' && toSalt(states, this.kinds);
    const asking = subject.ask('run', {
      list: salt ? [salt] : states.map(one),
      way: way === 'sls' ? 'apply' : way,
      options: { fstab: FSTAB, runDir: RUN_DIR, timeoutMs: trial.timeoutMs, ...more },
    });
    const timer = new AbortController();
    const hanging = setTimeout(4 * PATIENCE_MS, ENDLESS, timer).catch(() => {});
    const report = await Promise.race([asking, hanging]).finally(() => timer.abort());
    const late = report?.results.find(({ error }) => error?.code === 'ERR_TIMEOUT');
    if (late) {
      // Its syscall could still land on the next tree.
      await subject.kill();
      throw new TimedOut(late.comment);
    }
    if (report) return report;
    const ended = { hasEnded: true, results: [] };
    if (this.#crash) this.#note([['the process crashes', this.#crash]], { report: ended });
    return ended;
  }

  /** Calls `work(runOf)` on a fresh tree. `runOf(report)` gives all that has happened there. */
  async #onTree({ tree, states }, work) {
    const { world, kinds } = this;
    await world.build(tree, states);
    try {
      const before = await world.snapshot();
      return await work(async (report) => {
        const after = await world.snapshot();
        return new laws.Run({ states, kinds, before, after, report, written: world.written });
      });
    } finally {
      await world.dismantle();
    }
  }

  #judgeRun(run, circumstance) {
    this.#note(laws.nothingIsLost(run), run, circumstance);
    this.#note(laws.secretsAreKept(run, run.report), run, circumstance);
    if (!run.report.hasEnded) this.#note(laws.reportIsWhole(run), run, circumstance);
    if (run.report.ok && !run.undoesItself) this.#note(laws.statesHold(run), run, circumstance);
  }

  async #judgeWays(trial) {
    const { way } = trial;
    const plain = await this.#onTree(trial, async (runOf) =>
      runOf(await this.#ask(this.subjects.plain, trial, trial.states, 'apply')),
    );
    this.#judgeRun(plain, ', with the plain paths and order');
    const subject = way === 'host' ? this.subjects.away : this.subjects.plain;
    const ask = (options) => this.#ask(subject, trial, this.#respelled(trial), way, options);
    const look = async (report) => ({ report, after: await this.world.snapshot() });
    await this.#onTree(trial, async (runOf) => {
      const dry = await look(await ask({ dryRun: true }));
      const run = await runOf(await ask());
      this.#judgeRun(run);
      this.#note(laws.dryRunIsTrue(run, dry), run);
      this.#note(laws.secretsAreKept(run, dry.report), dry, ', in a dry run');
      for (const { status } of run.report.results) this.#count(status);
      // A list that is refused undoes a state too.
      const isExempt = [plain, run].some(
        ({ undoesItself, report }) =>
          undoesItself || report.refused || report.hasEnded || report.results.some(isUnkeepable),
      );
      if (!isExempt) this.#note(laws.sameHost(plain, run, way === 'keep'), run);
      if (!isExempt) this.#count(`compared by ${way}`);
      if (!run.report.ok || run.undoesItself) return;
      const second = await look(await ask());
      this.#note(laws.secondRunIsIdle(run, second), second);
      this.#count('run twice');
    });
  }

  /** Runs the list while the `nth` call of this name fails. Gives the names of the calls it made. */
  async #inject(trial, [name, nth]) {
    const { faulty } = this.subjects;
    if (!faulty.pid) await faulty.ask('kinds');
    await faulty.askWrapper(`arm ${name} ${nth} ${constants.errno[trial.fault] ?? 0}`);
    const report = await this.#ask(faulty, trial, this.#respelled(trial), 'apply');
    return { report, calls: report.hasEnded ? [] : (await faulty.askWrapper('disarm')).split(' ') };
  }

  /** Names are drawn evenly, so that the rare calls, which change things, get their share. */
  #faultsAmong(calls, trial) {
    const isKill = trial.fault === 'SIGKILL';
    const names = [...new Set(calls)]
      .filter((name) => name && (!isKill || CHANGES.test(name)))
      .sort();
    const callsOf = (name) =>
      calls.filter((one) => one === name).map((_, index) => [name, index + 1]);
    if (trial.call) return callsOf(trial.call);
    if (trial.everyFault || names.length === 0) return names.flatMap(callsOf);
    const { pick } = randomFor(JSON.stringify(trial.states));
    const length = FAULTS_PER_CASE[isKill ? 'SIGKILL' : 'errno'];
    return Array.from({ length }, () => pick(callsOf(pick(names))));
  }

  async #judgeFaults(trial) {
    const [sound, calls] = await this.#onTree(trial, async (runOf) => {
      const { report, calls } = await this.#inject(trial, ['none', 0]);
      return [await runOf(report), calls];
    });
    this.#judgeRun(sound);
    if (this.#findings.size > 0) return;
    const converges = sound.report.ok && !sound.undoesItself;
    for (const call of this.#faultsAmong(calls, trial)) {
      const circumstance = `, after ${trial.fault} at ${call.join(' number ')}`;
      await this.#onTree(trial, async (runOf) => {
        const run = await runOf((await this.#inject(trial, call)).report);
        this.#count(run.report.hasEnded ? 'killed' : 'with a fault');
        // Nothing is reported after a kill, so what is half done is judged once the next run has ended.
        if (run.report.hasEnded) this.#note(laws.secretsAreKept(run), run, circumstance);
        else this.#judgeRun(run, circumstance);
        // A process that has just swept the records rests before it does so again.
        if (run.report.hasEnded) await setTimeout(SWEEP_REST_MS);
        const next = await runOf(
          await this.#ask(this.subjects.plain, trial, this.#respelled(trial), 'apply'),
        );
        const after = `${circumstance} and another run`;
        // What the first run did was judged by the mounts of its own time.
        const judged = run.report.hasEnded ? [] : run.differences.map(({ words }) => words);
        const lost = [...laws.nothingIsLost(next)].filter(([, words]) => !judged.includes(words));
        this.#note(lost, next, after);
        if (next.report.ok) this.#note(laws.noDraftIsLeft(next.after), next, after);
        if (converges) this.#note(laws.converged(next, run.report.hasEnded), next, after);
      });
      for (const finding of this.#findings.values()) finding.call ??= call;
    }
  }
}
