// Builds the tree that a list runs on, with its mounts, a second namespace and a neighbour.
import * as fs from 'node:fs';
import { attempt } from '../interference/files.js';
import { MS, readMounts, startMounter } from '../interference/mounts.js';
import { parentOf, ROOT, readTree, Snapshot } from './snapshot.js';

const FIRST_VIEW = 100;

/** Whether a text has one of the secrets that trees and lists are given. */
export const secretsIn = (text) => text.match(/SECRET\d+X|5ec2e7\w\w-[\w-]+/g) ?? [];

export class World {
  /** The label of each filesystem, by its device. The mounter has a view of each, in this order. */
  #labels = new Map();
  #isUnshared = false;

  /** `kinds` are asked for the values that they manage, which are not on a disk. */
  constructor(kinds) {
    [this.mounter, this.neighbour, this.container] = [0, 1, 2].map(() => startMounter());
    this.kinds = kinds;
    process.umask(0o022);
    fs.mkdirSync(ROOT, { recursive: true });
  }

  close() {
    for (const helper of [this.mounter, this.neighbour, this.container]) helper.close();
  }

  /** Each item is `[what, path, …]`. One that can't be made is left out, so any can be dropped. */
  async build(items, states) {
    if (!(await this.mounter.tmpfs('site', ROOT))) throw new Error("can't mount a tmpfs");
    await this.#view();
    fs.mkdirSync(`${ROOT}/etc`);
    fs.mkdirSync(`${ROOT}/via`);
    this.written = [];
    this.parts = [...new Set(states.map(({ kind }) => this.kinds[kind].part).filter(Boolean))];
    for (const part of this.parts) await part.reset(this);
    for (const [what, path, ...more] of items) await this.#make(what, `${ROOT}/${path}`, ...more);
  }

  async #make(what, path, argument, mode) {
    const mkdir = (at) => attempt(() => fs.mkdirSync(at, { recursive: true }));
    if (['file', 'link'].includes(what)) mkdir(parentOf(path));
    if (['directory', 'tmpfs', 'bind'].includes(what)) mkdir(path);
    switch (what) {
      case 'file':
        return attempt(() => fs.writeFileSync(path, argument, { mode, flag: 'wx' }));
      case 'link':
        return attempt(() => fs.symlinkSync(argument, path));
      case 'shared':
        return this.mounter.change(ROOT, MS.SHARED);
      case 'tmpfs':
        await this.mounter.tmpfs(argument, path);
        return this.#view();
      case 'bind':
        return this.mounter.bind(`${ROOT}/${argument}`, path);
      case 'held':
        return this.neighbour.open(path, fs.constants.O_RDONLY);
      case 'written':
        if (await this.neighbour.open(path, fs.constants.O_WRONLY)) this.written.push(path);
        return undefined;
      case 'their tmpfs':
        await this.#unshare(argument);
        return this.container.tmpfs(`theirs@${path}`, path);
      case 'their bind':
        await this.#unshare(argument);
        return this.container.bind(path, path);
      default:
        return undefined;
    }
  }

  async #unshare(propagation) {
    if (this.#isUnshared) return;
    this.#isUnshared = await this.container.unshare();
    if (!this.#isUnshared) throw new Error("can't make a mount namespace");
    await this.container.change('/mnt', MS.REC | MS[propagation]);
  }

  /** Takes a view of each new filesystem. A view shows what its submounts hide, and holds none busy. */
  async #view() {
    const table = readMounts();
    for (const mount of table.all) {
      const { device, target, source, root } = mount;
      if (this.#labels.has(device) || !target.startsWith(ROOT) || table.at(target) !== mount)
        continue;
      const isTaken = [...this.#labels.values()].includes(source);
      if (root !== '/' || !(await this.mounter.view(target, FIRST_VIEW + this.#labels.size)))
        continue;
      this.#labels.set(device, isTaken ? `${source}@${target.replaceAll('/', '.')}` : source);
    }
    return table;
  }

  async snapshot() {
    const table = await this.#view();
    const entries = new Map();
    for (const [index, label] of [...this.#labels.values()].entries())
      readTree(`/proc/${this.mounter.pid}/fd/${FIRST_VIEW + index}/.`, `${label}:`, entries);
    const others = this.#isUnshared ? readMounts(this.container.pid).all : [];
    const theirs = others.filter(({ source }) => source.startsWith('theirs@'));
    const values = Object.assign({}, ...this.parts.map((part) => part.read()));
    return new Snapshot({ entries, table, labels: this.#labels, theirs, values });
  }

  async dismantle() {
    await Promise.all([this.neighbour.reset(), this.container.reset(), this.mounter.reset()]);
    while (await this.mounter.detach(ROOT));
    this.#labels = new Map();
    this.#isUnshared = false;
  }
}
