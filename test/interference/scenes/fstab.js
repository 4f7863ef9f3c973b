import { chmodSync, rmSync } from 'node:fs';
import { attempt, cat, modeOf } from '../files.js';

const linesOf = (text = '') => text.match(/.*\n|.+/g) ?? [];
const fieldsOf = (line) => line.trim().split(/\s+/);

/** The fstab that all scenes of a round share. Every line for another mount point is the neighbours'. */
export function sharedFstab(site) {
  const path = site.path('fstab');
  const writer = site.writer(path);
  const declared = [];
  const isDeclared = (line) => declared.includes(fieldsOf(line)[1]);
  let theirs = '# static file system information\nUUID=0a1b  /  ext4  defaults  0 1\n';
  let mode;
  writer.rewrite(theirs);

  function newLine(random) {
    const number = site.round.nextNumber();
    const line = random.pick([
      `/dev/disk${number} /srv/${number} xfs noatime 0 2\n`,
      `nas:/${number}\t/srv/with\\040space${number}\tnfs\tro  # theirs\n`,
      `# note ${number}\n\n`,
    ]);
    theirs += line;
    return line;
  }

  /** As a generator writes it, without hoststate's lines, or as an editor does, with them. */
  function newText(random) {
    const others = random.oneIn(2) ? linesOf(cat(path)).filter(isDeclared) : [];
    if (declared.length > 0 && others.length === 0 && random.oneIn(2))
      others.push(`outdated ${random.pick(declared)} tmpfs size=3m 0 0\n`);
    newLine(random);
    return random.oneIn(2) ? theirs + others.join('') : others.join('') + theirs;
  }

  function check() {
    if (writer.isOpen) return;
    const left = () =>
      linesOf(cat(path))
        .filter((line) => !isDeclared(line))
        .join('');
    const hasMode = () => !mode || modeOf(path) === mode;
    if (left() === theirs && hasMode()) return;
    site.round.awaitCalls();
    const found = left();
    if (found !== theirs) {
      const [expected, actual] = [theirs, found].map((text) => JSON.stringify(text));
      site.fail('fstab lost', `the neighbours wrote ${expected}, and ${actual} is left`);
    }
    if (!hasMode()) site.fail('fstab mode lost', `it was given ${mode}, and has ${modeOf(path)}`);
  }

  // A rewrite would put back what hoststate has lost, so the write before it is checked first.
  const writing = (write) => (random) => {
    if (writer.isOpen) {
      writer.finish();
      check();
    }
    write(random);
  };

  return {
    path,
    /** Marks a mount point's lines as hoststate's, and gives a function that reads them. */
    linesFor(target) {
      declared.push(target);
      return () =>
        linesOf(cat(path))
          .map(fieldsOf)
          .filter((fields) => fields[1] === target)
          .map((fields) => fields.slice(0, 4).join(' '))
          // Where mount(8) knows it, the line of an rbind repeats each flag so.
          .map((line) => line.replace(/,\w+=recursive/g, ''));
    },
    check,
    moves: {
      rewrite: writing((random) => writer.rewrite(newText(random))),
      'rewrite slowly': writing((random) => writer.rewrite(newText(random), random)),
      append: writing((random) => writer.append(newLine(random))),
      'append slowly': writing((random) => writer.append(newLine(random), random)),
      'write on': (random) => writer.proceed(random),
      close: () => writer.finish(),
      'save by rename': writing((random) => {
        mode = undefined;
        writer.saveByRename(newText(random));
      }),
      'move away and write anew': writing((random) => {
        const text = newText(random);
        mode = undefined;
        writer.moveTo(`${path}~`);
        writer.rewrite(text, random);
        rmSync(`${path}~`, { force: true });
      }),
      chmod(random) {
        mode = random.pick(['600', '640', '644']);
        attempt(() => chmodSync(path, mode));
        // Like an open, it may have found the name just before the file was replaced.
        if (modeOf(path) !== mode) mode = undefined;
      },
    },
  };
}

/** Salt's states for a line of fstab. */
export function fstabLines(site, _, fstab) {
  const [present, absent] = [site.path('present'), site.path('absent')];
  const [presentLines, absentLines] = [fstab.linesFor(present), fstab.linesFor(absent)];
  site.declare(
    'mount.fstab_present',
    { name: 'ours', fs_file: present, fs_vfstype: 'tmpfs', fs_mntops: 'size=1m', mount: false },
    {
      look: () => ({ lines: presentLines() }),
      wanted: () => ({ lines: [`ours ${present} tmpfs size=1m`] }),
    },
  );
  site.declare(
    'mount.fstab_absent',
    { name: 'outdated', fs_file: absent },
    { look: () => ({ lines: absentLines() }), wanted: () => ({ lines: [] }) },
  );
  return { moves: {} };
}
