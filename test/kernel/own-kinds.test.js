// A kind of state that a user writes, with the public names alone.
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import * as fs from 'node:fs';
import * as h from 'hoststate';
import { expect, onTestFinished, test, vi } from 'vitest';
import { needsRealRoot, sh } from '../beds/kernel.js';
import { holdOpen, site } from '../beds/mounts.js';

const read = (path) => fs.readFileSync(path, 'utf8');

// As in docs/own-kinds.md.
const absence = {
  kind: 'absent',
  fields: { path: h.field.absolutePath },
  place: ({ path }) => ({ path, role: 'entry' }),
  claims: () => ({ exists: false }),
  observe: ({ path }, context) => h.inspectEntry(path, context, { noFollow: true }),
  plan: (_, entry) =>
    entry.type === 'absent'
      ? []
      : [{ action: 'remove', entry, changes: [{ field: 'exists', from: true, to: false }] }],
  act: (_, { entry }, context) => h.removeEntry(entry, context),
  watch: ({ path }, context) => h.watchEntry(path, context),
};
const absent = h.defineState(absence);

/** Looks at `path`, lets `meanwhile` change it, acts, and gives the error. */
async function actLate(path, meanwhile, act, { look = h.inspectEntry, before = [] } = {}) {
  let failure;
  const late = h.defineState({
    kind: 'late',
    place: () => ({ path, role: 'entry' }),
    observe: (_, context) => context.done.length === 0 && look(path, context),
    plan: (_, seen) => (seen ? [{ action: 'act', seen }] : []),
    async act(_, { seen }, context) {
      meanwhile();
      failure = await act(seen, context).catch((error) => error);
    },
  });
  expect((await site().run([...before, late({})])).ok).toBe(true);
  return failure;
}

test('it converges, and a dry run and a second run change nothing', async () => {
  const { root, run } = site();
  sh('cd "$1"; mkdir -p empty full/in; touch file stays; ln -s stays link; mkfifo fifo', root);
  const states = ['empty', 'file', 'link', 'fifo'].map((name) =>
    absent({ path: `${root}/${name}` }),
  );
  const statuses = async (options) => (await run(states, options)).results.map((one) => one.status);
  expect(await statuses({ dryRun: true })).toEqual(Array(4).fill('would-change'));
  expect(await statuses()).toEqual(Array(4).fill('changed'));
  expect(await statuses()).toEqual(Array(4).fill('unchanged'));
  expect((await run([absent({ path: `${root}/full` })])).results[0].error.code).toBe('ENOTEMPTY');
  expect(fs.readdirSync(root).sort()).toEqual(['fstab', 'full', 'stays']);
});

test('keep repairs it', async () => {
  const path = `${site().root}/nologin`;
  const keeper = await h.keep([absent({ path })]);
  onTestFinished(() => keeper.close());
  fs.writeFileSync(path, 'x');
  await expect.poll(() => fs.existsSync(path), { timeout: 30_000 }).toBe(false);
});

/**
 * Uses up a state's time once it is polling for a writer. A short limit could run out in any other
 * phase. The clock stays ahead afterwards, since it must not go back.
 */
function runOutWhileWaiting() {
  const { uptime } = process;
  let refusals = 0;
  const onCall = ({ outcome }) => {
    // The first is the act's, and after the second it asks about swap and loop devices.
    if (outcome === 'EBUSY from fcntl' && ++refusals === 3)
      vi.spyOn(process, 'uptime').mockImplementation(() => uptime() + 30);
  };
  subscribe('hoststate:syscall', onCall);
  onTestFinished(() => unsubscribe('hoststate:syscall', onCall));
}

test("a stranger's symlink redirects nothing, and a writer keeps its file", async (context) => {
  needsRealRoot(context);
  const { root, one } = site();
  sh('cd "$1"; mkdir vault; touch vault/f; ln -s vault link; chown -h 4321 link', root);
  expect((await one(absent({ path: `${root}/link/f` }))).error.code).toBe('ERR_UNSAFE_SYMLINK');
  const { pid } = await holdOpen(`${root}/vault/f`);
  runOutWhileWaiting();
  const { error } = await one(absent({ path: `${root}/vault/f`, timeoutMs: 30_000 }));
  expect(error).toMatchObject({ code: 'EBUSY', holders: [{ pid }] });
  expect(fs.readdirSync(`${root}/vault`)).toEqual(['f']);
});

test('bad fields and arguments are named', async () => {
  const sized = h.defineState({
    ...absence,
    fields: {
      mode: h.field.optional(h.field.mode),
      size: h.field.withDefault(h.field.integer(0), 2),
    },
    validate({ size }) {
      if (size % 2) throw h.field.invalid('size', 'must be even');
    },
  });
  expect(sized({ mode: '0750' }).wanted).toMatchObject({ mode: 0o750, size: 2 });
  expect(() => sized({ size: 3 })).toThrow('absent: size must be even');
  expect(() => absent({ path: 'a' })).toThrow('absent: path must be an absolute path');
  expect(() => absent({ pth: '/a' })).toThrow('did you mean path?');

  const { fstab } = site();
  for (const [act, message] of [
    [(_, context) => h.removeEntry(fstab, context), 'entry must be what inspectEntry'],
    [(seen) => h.removeEntry(seen), 'context is required'],
    [(seen, context) => h.createDirectory(seen, {}, context), 'entry must be absent'],
    [(seen, context) => h.setAttributes(seen, { user: 'bin' }, context), 'user is not a known key'],
    [(seen, context) => h.writeContents(seen, { contents: 1 }, context), 'contents must be a'],
  ]) {
    expect((await actLate(fstab, () => {}, act)).message).toContain(message);
  }
});

const ACTS = {
  setAttributes: (seen, context) => h.setAttributes(seen, { mode: 0o777 }, context),
  writeContents: (seen, context) => h.writeContents(seen, { contents: 'ours' }, context),
  inPlace: (seen, context) => h.writeContents(seen, { contents: 'ours', inPlace: true }, context),
  removeEntry: h.removeEntry,
};

test("no act takes a new file that has the old one's inode number for it", async (context) => {
  const { image, dir } = site();
  sh('mount -o loop "$1" "$2"', image(context, 'ext4'), dir('disk'));
  const path = `${dir('disk')}/f`;
  for (const act of Object.values(ACTS)) {
    fs.writeFileSync(path, 'before', { mode: 0o600 });
    const { ino } = fs.statSync(path);
    const renew = () => {
      fs.unlinkSync(path);
      fs.writeFileSync(path, 'theirs', { mode: 0o600 });
    };
    expect(await actLate(path, renew, act)).toMatchObject({ raced: true });
    expect([read(path), fs.statSync(path)]).toMatchObject(['theirs', { ino, mode: 0o100600 }]);
  }
});

test.for(['writeContents', 'inPlace', 'removeEntry'])(
  '%s leaves a file that was written to',
  async (name) => {
    const { fstab: path } = site();
    const append = () => fs.appendFileSync(path, 'theirs');
    expect(await actLate(path, append, ACTS[name], { look: h.readContents })).toMatchObject({
      raced: true,
    });
    expect(read(path)).toBe('theirs');
  },
);

test.for(Object.keys(ACTS))('%s of what has gone is a race', async (name) => {
  const { fstab: path } = site();
  expect(await actLate(path, () => fs.unlinkSync(path), ACTS[name])).toMatchObject({ raced: true });
  expect(fs.existsSync(path)).toBe(false);
});

test('nothing is made underneath a declared mount that has gone', async () => {
  const target = site().dir('t');
  const before = [h.mounted({ target, fstype: 'tmpfs' })];
  for (const act of [ACTS.writeContents, (seen, context) => h.createDirectory(seen, {}, context)]) {
    const error = await actLate(`${target}/new`, () => sh('umount "$1"', target), act, { before });
    expect([error.raced, fs.readdirSync(target)]).toEqual([true, []]);
  }
});

test('edits that run at once lose no line', async () => {
  const { root, one } = site();
  const path = `${root}/list`;
  const line = h.defineState({
    kind: 'line',
    observe: (_, context) => h.readContents(path, context),
    plan: ({ text }, seen) => (seen.contents?.includes(text) ? [] : [{ action: 'add', seen }]),
    act: ({ text }, { seen }, context) =>
      h.writeContents(seen, { contents: `${seen.contents ?? ''}${text}\n` }, context),
  });
  const texts = [...'abcdefghijkl'];
  const results = await Promise.all(texts.map((text) => one(line({ text }))));
  expect(results.map(({ status }) => status)).toEqual(texts.map(() => 'changed'));
  expect(read(path).trim().split('\n').sort()).toEqual(texts);
});
