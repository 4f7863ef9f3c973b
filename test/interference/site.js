// The directory of one scene, and what the neighbours have there.
import * as fs from 'node:fs';
import { attempt, cat, entriesBelow, Writer } from './files.js';
import { readMounts } from './mounts.js';

const TOKEN = /<\d+>/g;

export class Site {
  /** What `declare` was given. */
  states = [];
  mountedMidCall = new Set();
  #writers = [];
  #held = [];
  /** The tokens that must be found at the end, each with where and when it was written. */
  #owed = new Map();

  constructor(round, directory) {
    this.round = round;
    this.mounter = round.mounter;
    this.directory = directory;
    fs.mkdirSync(directory);
    this.device = fs.statSync(directory).dev;
  }

  path(name) {
    return `${this.directory}/${name}`;
  }

  mkdir(name, mode = 0o755) {
    fs.mkdirSync(this.path(name), { recursive: true, mode });
    return this.path(name);
  }

  /**
   * Declares a state. `kind` is a function of hoststate's, or of Salt's such as `mount.fstab_absent`.
   * It holds if `look(mounts)` gives the values of `wanted()`; what else it gives must not change
   * while the state says that nothing did. `isUnwatched` is for drift that only a full pass finds.
   */
  declare(kind, fields, { look, wanted, isUnwatched = false }) {
    const id = `${kind}:${fields.path ?? fields.target ?? fields.name}`;
    this.states.push({ id, kind, fields, look, wanted, isUnwatched, site: this });
  }

  fail(kind, message) {
    this.round.fail(kind, message);
  }

  writer(path) {
    this.#writers.push(new Writer(path));
    return this.#writers.at(-1);
  }

  finishWrites() {
    for (const writer of this.#writers) writer.finish();
  }

  /** Keeps the mount at `path` busy until `release`. */
  hold(path) {
    attempt(() => this.#held.push(fs.openSync(path, 'r')));
  }

  release() {
    for (const fd of this.#held.splice(0)) fs.closeSync(fd);
  }

  /** A text that is written nowhere else. */
  token() {
    return `<${this.round.nextNumber()}>`;
  }

  /** A token that must still be in some file of the site at the end. */
  owe(loss, place, { token = this.token(), isOnMount = false } = {}) {
    this.#owed.set(token, { loss, place, isOnMount, step: this.round.steps.length });
    return token;
  }

  /** Makes a file with a token in `directory`, on whatever is mounted there. */
  writeInto(directory, { mayGoWithMount = false, mode } = {}) {
    const token = this.token();
    const path = `${directory}/theirs-${token.slice(1, -1)}`;
    const fd = attempt(() => fs.openSync(path, 'wx', mode));
    if (fd === undefined) return;
    const isOnMount = fs.fstatSync(fd).dev !== this.device;
    const isWritten = attempt(() => fs.writeSync(fd, token));
    fs.closeSync(fd);
    if (isWritten && !(isOnMount && mayGoWithMount))
      this.owe(isOnMount ? 'tmpfs lost' : 'file lost', path, { token, isOnMount });
  }

  /**
   * The kernel can't hold a mount or an unmount to what was checked just before, as docs/internals/mounts.md says.
   * So a mount that may have come within such a call is noted, and stays empty until the call has ended.
   */
  async mountTmpfs(target) {
    const name = `theirs-${this.round.nextNumber()}`;
    await this.mounter.tmpfs(name, target);
    if (!this.round.isMidCall() && readMounts().at(target)?.source === name) return;
    this.mountedMidCall.add(name);
    this.round.awaitCalls();
  }

  /** Nobody can tell which mount an unmount took, so none of those at `target` is owed after it. */
  async unmount(target, { lazy = false } = {}) {
    const isDone = await (lazy ? this.mounter.detach(target) : this.mounter.unmount(target));
    if (isDone) this.writeOffMountsAt(target);
  }

  writeOffMountsAt(target) {
    for (const [token, { place, isOnMount }] of this.#owed)
      if (isOnMount && place.startsWith(`${target}/`)) this.#owed.delete(token);
  }

  /** Ticks off the tokens that can be seen below `directory`. With `remove`, takes their files away. */
  collect(directory, { remove = false } = {}) {
    for (const { path, type } of entriesBelow(directory)) {
      const tokens = (type === 'file' && cat(path)?.match(TOKEN)) || [];
      for (const token of tokens) this.#owed.delete(token);
      if (remove && /\/theirs-\d+$/.test(path)) attempt(() => fs.unlinkSync(path));
    }
  }

  /** Unmounts one mount after the other, and reports the tokens that none of them held. */
  async dismantle() {
    for (;;) {
      this.collect(this.directory);
      const mounts = readMounts();
      const leaf = mounts.all.findLast(
        (mount) =>
          mount.target.startsWith(`${this.directory}/`) &&
          mounts.at(mount.target) === mount &&
          !mounts.all.some(({ parent }) => parent === mount.id),
      );
      if (!leaf) break;
      if (!(await this.mounter.detach(leaf.target))) throw new Error(`can't detach ${leaf.target}`);
    }
    for (const [token, { loss, place, step }] of this.#owed)
      this.fail(loss, `${token}, which step ${step} wrote to ${place}, is gone`);
  }
}
