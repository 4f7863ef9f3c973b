// `gitignore`, judged by git.
import fs from 'node:fs';
import { changesSince } from 'hoststate/watch';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { needsPrograms, needsRealRoot, scratch, sh } from '../beds/kernel.js';
import { BACK_ENDS, needsBackEnd, observe, observeChanges } from './watch/support.js';

const seed = Number(process.env.SEED ?? 1);
const rounds = Number(process.env.WATCH_OPERATIONS ?? 1500) / 100;

function makeBed(context, script, options = {}) {
  needsPrograms(context, 'git');
  needsBackEnd(context, options);
  const base = scratch();
  fs.writeFileSync(
    `${base}/gitconfig`,
    '[user]\nname = t\nemail = t@example.com\n[init]\ndefaultBranch = main\n[maintenance]\nauto = false\n',
  );
  vi.stubEnv('GIT_CONFIG_GLOBAL', `${base}/gitconfig`);
  vi.stubEnv('XDG_CONFIG_HOME', `${base}/config`);
  onTestFinished(() => vi.unstubAllEnvs());
  const run = (commands, directory = 'r') =>
    sh(
      `cd "$1"; export GIT_CONFIG_GLOBAL="$2"/gitconfig XDG_CONFIG_HOME="$2"/config; ${commands}`,
      `${base}/${directory}`,
      base,
    );
  fs.mkdirSync(`${base}/r`);
  run(script);
  // The files below a directory that `git status` does not list as ignored.
  const byGit = (directory = 'r') => {
    const list = (command) => run(command, directory).split('\0').filter(Boolean);
    const prefix = run('git rev-parse --show-prefix', directory).trim();
    const ignored = list('git --no-optional-locks status -z --ignored -uall .')
      .filter((line) => line.startsWith('!! '))
      .map((line) => line.slice(3 + prefix.length));
    const isIgnored = (path) =>
      ignored.some((each) => (each.endsWith('/') ? path.startsWith(each) : path === each));
    return list('find . -name .git -prune -o -type f -printf "%P\\0"')
      .filter((path) => !isIgnored(path))
      .sort();
  };
  const byScan = async (directory = 'r') =>
    (await changesSince(`${base}/${directory}`, `${base}/none`, { gitignore: true }))
      .filter(({ kind }) => kind === 'file')
      .map(({ path }) => path.slice(`${base}/${directory}/`.length))
      .sort();
  const open = (directory = 'r', more = {}) =>
    observeChanges(`${base}/${directory}`, { ...options, gitignore: true, ...more });
  return { base, run, byGit, byScan, open };
}

const TRACKED = `printf '*.log\\nout/\\n' >.gitignore; mkdir -p out/in; touch {a,b}.log out/in/{a,b} out/c
  git add -f .gitignore a.log out/in/a`;

test.for([
  ['version 2', 'git init -q', ''],
  ['version 3', 'git init -q', ': >n.log; git add -fN n.log'],
  ['version 4', 'git init -q', 'git update-index --index-version 4'],
  ['SHA-256', 'git init -q --object-format=sha256', ''],
  [
    'a split index',
    'git init -q; git config splitIndex.maxPercentChange 100',
    'touch out/x{1..200}; git add -f out/x* b.log; git update-index --split-index; git rm -q --cached b.log out/x{20..199}; echo 1 >a.log; git add -f a.log out/c',
  ],
])('a tracked file that matches a rule is reported: %s', async ([, init, more], context) => {
  const { byGit, byScan } = makeBed(context, `${init}; ${TRACKED}; ${more}`);
  expect(await byScan()).toEqual(byGit());
  expect(byGit()).toEqual(expect.arrayContaining(['a.log', 'out/in/a']));
  expect(byGit()).not.toContain('b.log');
});

test.for([
  ['a parent of the root', 'echo "*.o" >.gitignore; echo "/sub/b" >a/.gitignore'],
  ['info/exclude', 'printf "*.o\\na/sub/b\\n" >.git/info/exclude'],
  ['a Windows file', 'printf "\\357\\273\\277*.o\\r\\nb  \\r\\n" >.gitignore'],
  ["the user's list", 'mkdir -p ../config/git; printf "*.o\\nb" >../config/git/ignore'],
  [
    'core.excludesFile, in an included file',
    `printf '[Core] ; c\\r\\n\\texcludesFile = "%s/my list" # c\\r\\n' "$2" >../more
     git config --global include.path more; printf "*.o\\nb" >"../my list"`,
  ],
  ['another case', 'git config core.ignoreCase true; printf "*.O\\nB" >.gitignore'],
])('the rule is in %s', async ([, script], context) => {
  const { byGit, byScan } = makeBed(
    context,
    `git init -q; mkdir -p a/sub; touch a/sub/{b,c,x.o}; ${script}`,
  );
  expect([await byScan('r/a/sub'), byGit('r/a/sub')]).toEqual([['c'], ['c']]);
});

test('a repository, a submodule and a worktree inside have their own rules', async (context) => {
  const { byGit, byScan } = makeBed(
    context,
    `git init -q; echo "*.o" >.gitignore; echo "*.x" >.git/info/exclude; git commit -qm 1 --allow-empty
     git init -q inner; echo "*.y" >inner/.git/info/exclude
     git init -q ../lib; (cd ../lib; echo "*.y" >.gitignore; : >t.y; git add -f .; git commit -qm 1)
     git -c protocol.file.allow=always submodule -q add ../lib module; echo module >>.gitignore
     git worktree add -q tree; : >tree/t.x; git -C tree add -f t.x; mkdir -p no/.git
     touch {.,inner,module,tree,no}/f.{o,x,y}`,
  );
  const all = await byScan();
  const inside = ['inner', 'module', 'tree'];
  for (const name of inside) {
    const own = all
      .filter((path) => path.startsWith(`${name}/`))
      .map((path) => path.slice(name.length + 1));
    expect([name, own, await byScan(`r/${name}`)]).toEqual([name, byGit(`r/${name}`), own]);
  }
  const isOuter = (path) => !inside.includes(path.split('/')[0]);
  expect(all.filter(isOuter)).toEqual(byGit().filter(isOuter));
  expect(all).toEqual(expect.arrayContaining(['inner/f.o', 'module/t.y', 'tree/t.x', 'no/f.y']));
});

test('a root that its repository ignores is watched, by its own rules', async (context) => {
  const { byScan } = makeBed(
    context,
    'git init -q; echo "*" >.gitignore; mkdir d; echo b >d/.gitignore; touch d/{a,b}',
  );
  expect(await byScan('r/d')).toEqual(['.gitignore', 'a']);
});

test("a stranger's repository above the root hides nothing", async (context) => {
  needsRealRoot(context);
  const { byScan } = makeBed(
    context,
    'git init -q; echo a >.git/info/exclude; mkdir d; : >d/a; chown -R 1000 .git',
  );
  expect(await byScan('r/d')).toEqual(['a']);
});

test('an index that is cut short anywhere is an error that names it', async (context) => {
  const { base, byScan } = makeBed(context, `git init -q; ${TRACKED}`);
  const path = `${base}/r/.git/index`;
  const whole = fs.readFileSync(path);
  for (let length = 0; length < whole.length; length += 7) {
    fs.writeFileSync(path, whole.subarray(0, length));
    await expect(byScan()).rejects.toThrow(`${path}: git's index is damaged`);
  }
});

test.for(['--index-version 4', '--split-index'])(
  'an index with any byte changed is read or refused: %s',
  async (flag, context) => {
    const { base, byScan } = makeBed(context, `git init -q; ${TRACKED}; git update-index ${flag}`);
    const path = `${base}/r/.git/index`;
    const whole = fs.readFileSync(path);
    const outcomes = new Set();
    for (let at = seed % 2; at < whole.length; at += 2) {
      fs.writeFileSync(path, whole.with(at, whole[at] ^ 0xff));
      outcomes.add(
        await byScan().then(
          () => 'read',
          ({ code }) => code,
        ),
      );
    }
    expect([...outcomes].sort()).toEqual(['EBADMSG', 'read']);
  },
);

test('watch follows the index and the rules above its root', async (context) => {
  const { base, run } = makeBed(context, 'git init -q; mkdir d; echo "*.o" >.gitignore; : >d/a.o');
  const { take } = await observe(`${base}/r/d`, undefined, {
    gitignore: true,
    events: ['create', 'delete'],
  });
  for (const [script, wanted] of [
    [': >d/b.o; : >d/c', ['create c']],
    ['git add -f d/a.o', ['create a.o *']],
    ['echo c >>.git/info/exclude', ['delete c *']],
    [': >.gitignore', ['create b.o *']],
  ]) {
    run(script);
    expect([script, await take()]).toEqual([script, wanted]);
  }
});

describe.each(Object.entries(BACK_ENDS))('with %s', (_, options) => {
  test('an edit of any source of rules takes effect', async (context) => {
    const { run, open } = makeBed(context, 'mkdir d; touch d/{a,b,c}; echo c >.gitignore', options);
    const { take, errors } = await open('r/d');
    const steps = [
      ['git init -q; echo 1 >d/c', []],
      ['echo a >>.gitignore; echo b >>.git/info/exclude; echo 1 | tee d/{a,b}', []],
      ['git add -f d/a', ['changed a']],
      ['echo 2 >d/a; : >.git/info/exclude', ['changed a', 'changed b']],
      ['git rm -qf --cached d/a; echo 3 >d/a; echo a >.gitignore', ['changed c']],
      ['rm -rf .git', ['changed a']],
    ];
    for (const [script, wanted] of steps) {
      run(script);
      expect([script, (await take()).sort(), errors]).toEqual([script, wanted, []]);
    }
  });

  test.for([false, true])(
    'what a checkout without .gitignore added is removed in the end; with a restart: %s',
    async (restarts, context) => {
      const { base, run, open } = makeBed(
        context,
        `git init -q; git commit -qm 1 --allow-empty; printf 'node_modules\\n*.o\\n' >.gitignore
         git add .; git commit -qm 2; mkdir -p node_modules/p; touch node_modules/p/f a.o`,
        options,
      );
      const start = () => open('r', { snapshot: `${base}/snapshot` });
      let { take, watcher } = await start();
      const paths = ['a.o', 'node_modules/', 'node_modules/p/', 'node_modules/p/f'];
      await take();
      run('git checkout -q HEAD~');
      expect((await take()).sort()).toEqual([
        ...paths.map((path) => `added ${path}`),
        'removed .gitignore',
      ]);
      run('git checkout -q main; echo 1 >a.o');
      expect([await take(), watcher.watched()]).toEqual([['added .gitignore'], [`${base}/r`]]);
      if (restarts) {
        await watcher.commit();
        await watcher.close();
        ({ take, watcher } = await start());
      }
      run('rm -r node_modules a.o');
      expect((await take()).sort()).toEqual(paths.map((path) => `removed ${path}`));
    },
  );

  test(`random rules, files and index agree with git status, seed ${seed}`, {
    timeout: 400_000 + rounds * 2000,
  }, async (context) => {
    const { base, run, byGit, byScan, open } = makeBed(context, 'git init -q; mkdir top', options);
    let state = seed;
    const below = (limit) => {
      state = (Math.imul(state, 1103515245) + 12345) >>> 0;
      return (state >>> 8) % limit;
    };
    const pick = (list) => list[below(list.length)];
    const some = (most, make) => Array.from({ length: below(most + 1) }, make);
    const directory = () => ['top', ...some(3, () => pick(['a', 'b', 'c d']))].join('/');
    const file = () => `${directory()}/${pick(['f', 'g.o', 'h.o', '#i', '!j'])}`;
    const GLOBS = ['a', 'b', 'c d', 'c*', 'f', '*.o', '?.o', '[fg]*', '[!g].o', '\\#i', '\\!j'];
    // No pattern matches the root itself.
    const pattern = () =>
      pick(['', '', '', '!', '/', '**/', '!/', 'top/']) +
      [...some(2, () => pick(['a', 'b', '*', '**'])), pick(GLOBS)].join('/') +
      pick(['', '', '', '', '/', '/**', '/*', ' ']);
    const write = (path, text) => {
      fs.mkdirSync(`${base}/r/${path.replace(/\/?[^/]*$/, '')}`, { recursive: true });
      fs.writeFileSync(`${base}/r/${path}`, text);
    };
    const { watcher, changes, errors } = await open('r/top', { moves: false });
    const copy = new Map();
    const read = (path) => fs.readFileSync(`${base}/r/top/${path}`, 'utf8');
    let hidden = 0;
    for (let round = 0; round < rounds; round++) {
      const files = [file(), ...some(12, file)];
      for (const path of files) write(path, String(round));
      const source = pick([
        '.gitignore',
        '.git/info/exclude',
        `${directory()}/.gitignore`,
        'top/.gitignore',
      ]);
      write(source, some(6, pattern).join('\n'));
      run(
        `git add -f '${files[0]}'; git rm -rqf --cached --ignore-unmatch '${file()}'; rm -rf '${directory()}/a'`,
      );
      await watcher.sync();
      for (const { type, kind, path } of changes.splice(0)) {
        const name = path.slice(`${base}/r/top/`.length);
        if (type === 'removed') copy.delete(name);
        else if (kind === 'file') copy.set(name, read(name));
      }
      const wanted = byGit('r/top');
      expect([round, await byScan('r/top'), errors]).toEqual([round, wanted, []]);
      expect(wanted.map((path) => [path, copy.get(path)])).toEqual(
        wanted.map((path) => [path, read(path)]),
      );
      hidden += Number(run('find top -type f | wc -l')) - wanted.length;
    }
    expect(hidden).toBeGreaterThan(0);
    run('find top -mindepth 1 -delete');
    await watcher.sync();
    for (const { path } of changes) copy.delete(path.slice(`${base}/r/top/`.length));
    expect([...copy]).toEqual([]);
  });
});
