// Changes and reads the mount table without hoststate.
import { execFileSync, spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { compile, converse } from './processes.js';

export const MS = {
  RDONLY: 1,
  NOSUID: 2,
  NOEXEC: 8,
  REMOUNT: 32,
  BIND: 4096,
  REC: 1 << 14,
  PRIVATE: 1 << 18,
  SLAVE: 1 << 19,
  SHARED: 1 << 20,
};
const MNT_DETACH = 2;

/** Its calls resolve to whether they worked: a neighbour may lose a race too. */
export function startMounter() {
  const program = compile(new URL('mounter.c', import.meta.url));
  const child = spawn(program, { stdio: ['pipe', 'pipe', 'inherit'] });
  const answerTo = converse(child);
  const ask = async (line) => (await answerTo(line)) === '0';
  return {
    pid: child.pid,
    tmpfs: (name, target) => ask(`mount ${name} ${target} tmpfs 0 size=8m,mode=755`),
    bind: (from, target) => ask(`mount ${from} ${target} none ${MS.BIND} -`),
    change: (target, flags, data = '-') => ask(`mount none ${target} none ${flags} ${data}`),
    unmount: (target) => ask(`umount ${target} 0`),
    detach: (target) => ask(`umount ${target} ${MNT_DETACH}`),
    open: (path, flags) => ask(`open ${path} ${flags}`),
    view: (path, fd) => ask(`view ${path} ${fd}`),
    unshare: () => ask('unshare'),
    reset: () => ask('reset'),
    close: () => child.stdin.end(),
  };
}

class Table {
  /** Each row has mountinfo's fields in its order, with the optional ones as one. */
  constructor(rows) {
    this.all = rows.map(
      ([id, parent, device, root, target, flags, tags, fstype, source, data]) => ({
        id,
        parent,
        device,
        root,
        target,
        fstype,
        source,
        options: `${flags},${data.replace(/^r[ow],?/, '')}`.split(','),
        isShared: tags.includes('shared:'),
      }),
    );
  }

  /** The mount that a walk to `path` ends on. */
  containing(path) {
    const leadsThere = ({ target }) => `${path}/`.startsWith(`${target}/`);
    const candidates = this.all
      .filter(leadsThere)
      .sort((a, b) => a.target.length - b.target.length);
    let mount = candidates.findLast(({ target }) => target === '/mnt');
    for (;;) {
      const next = candidates.find(({ parent }) => parent === mount.id);
      if (!next) return mount;
      mount = next;
    }
  }

  /** The visible mount at exactly `target`. */
  at(target) {
    const mount = this.containing(target);
    return mount.target === target ? mount : undefined;
  }

  /** The mount on the same mount point that this one hides. */
  hiddenBy({ parent, target }) {
    return this.all.find((other) => other.id === parent && other.target === target);
  }
}

/** The mounts below /mnt, from the file that findmnt reads, without the cost of a process. */
export function readMounts(pid = 'self') {
  const lines = readFileSync(`/proc/${pid}/mountinfo`, 'utf8').match(/^(\S+ ){4}\/mnt.*/gm);
  return new Table(
    lines.map((line) => {
      const [head, tail] = line.split(' - ').map((half) => half.split(' '));
      return [...head.slice(0, 6), head.slice(6).join(' '), ...tail];
    }),
  );
}

export function findmnt() {
  const columns = 'ID,PARENT,MAJ:MIN,FSROOT,TARGET,VFS-OPTIONS,OPT-FIELDS,FSTYPE,SOURCE,FS-OPTIONS';
  const text = execFileSync('findmnt', ['-rnv', '-o', columns], { encoding: 'utf8' });
  return new Table(
    text
      .trimEnd()
      .split('\n')
      .map((line) => line.split(' ')),
  );
}
