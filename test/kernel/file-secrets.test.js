// A secret reaches no report, and no file that others can read.
import * as fs from 'node:fs';
import { absent, directory, file, sysctl } from 'hoststate';
import { expect, onTestFinished, test } from 'vitest';
import { needsPrograms, needsRealRoot, sh } from '../beds/kernel.js';
import { site } from '../beds/mounts.js';

const modeOf = (path) => (fs.statSync(path).mode & 0o7777).toString(8);

test.for([
  ['chmod 600 key', {}, '600'],
  ['chmod 400 key', {}, '400'],
  ['chmod 640 key', {}, '640'],
  ['chmod 640 key; chgrp 7 key', {}, '600'],
  ['chmod 640 key; chgrp 7 key', { group: 8 }, '640'],
  ['chmod 640 key; chgrp 7 .; chmod g+s .', {}, '600'],
  ['chmod 600 key', { mode: 0o644 }, '644'],
  ['chmod 600 key; echo old >copy', {}, '644'],
])(
  'after `%s`, a copy with %j has the mode %s and no diff',
  async ([script, more, mode], context) => {
    needsRealRoot(context);
    const { root, one } = site();
    sh(`cd "$1"; umask 022; echo hunter2 >key; ${script}`, root);
    const state = file({ path: `${root}/copy`, source: `${root}/key`, ...more });
    const results = [await one(state, { dryRun: true }), await one(state)];
    expect([results[1].status, modeOf(`${root}/copy`)]).toEqual(['changed', mode]);
    expect(JSON.stringify(results)).not.toContain('hunter2');
  },
);

test.for([
  ['chmod 700 a', 'copy', '600'],
  ['chmod 750 a/b', 'copy', '640'],
  ['chmod 750 a; chgrp 7 a', 'copy', '600'],
  ['chmod 711 a', 'copy', '644'],
  ['chmod 700 a', 'a/copy', '644'],
  ['chmod 700 a/b', 'a/copy', '600'],
])(
  'after `%s`, %s of an open file below has the mode %s',
  async ([script, name, mode], context) => {
    needsRealRoot(context);
    const { root, one } = site();
    sh(
      `cd "$1"; umask 022; mkdir -p a/b; echo hunter2 >a/b/key; ln -s a/b/key link; ${script}`,
      root,
    );
    const result = await one(file({ path: `${root}/${name}`, source: `${root}/link` }));
    expect([modeOf(`${root}/${name}`), JSON.stringify(result).includes('hunter2')]).toEqual([
      mode,
      script === 'chmod 711 a',
    ]);
  },
);

test('a copy of an open file has a diff, and no right that a new file lacks', async () => {
  const { root, one } = site();
  sh('cd "$1"; echo open >source; chmod 4777 source; touch plain', root);
  const { changes } = await one(file({ path: `${root}/copy`, source: `${root}/source` }));
  expect([changes[1].diff, modeOf(`${root}/copy`)]).toEqual([
    expect.stringContaining('+open'),
    modeOf(`${root}/plain`),
  ]);
});

test.for([
  ['echo hunter2 >f; chmod 640 f', { contents: 'new' }],
  ['echo hunter2 >f; chmod 600 f', { contents: 'new', mode: 0o644 }],
  [':', { contents: 'hunter2', mode: 0o600 }],
])('after `%s`, %j has sizes but no diff', async ([script, fields]) => {
  const { root, one } = site();
  sh(`cd "$1"; ${script}`, root);
  const result = await one(file({ path: `${root}/f`, ...fields }));
  expect(result.changes.find(({ field }) => field === 'contents').to).toMatch(/bytes/);
  expect(JSON.stringify(result)).not.toContain('hunter2');
});

test.for([
  [':', { contents: 'hunter2' }],
  ['printf hunter2 >key', { contents: 'hunter2' }],
  ['printf hunter2 >key', {}],
])('after `%s`, copies of a hidden file with %j are hidden', async ([script, fields]) => {
  const { root, run } = site();
  sh(`cd "$1"; ${script}`, root);
  const states = [
    file({ path: `${root}/key`, ...fields, showChanges: false }),
    file({ path: `${root}/copy`, source: `${root}/key` }),
    file({ path: `${root}/second`, source: `${root}/copy` }),
  ];
  const reports = [await run(states, { dryRun: true }), await run(states)];
  reports.push(await run([file({ path: `${root}/copy`, contents: 'other' })]));
  expect(fs.readFileSync(`${root}/second`, 'utf8')).toBe('hunter2');
  expect(JSON.stringify(reports)).not.toContain('hunter2');
});

const [NAME, KEY] = ['net.ipv4.tcp_fastopen_key', '00000001-00000002-00000003-00000004'];

test.for([':', 'echo "# ours" >conf', `echo "${NAME} = ${KEY}" >conf`])(
  'after `%s`, a persisted key is in a file that only root reads',
  async (script) => {
    const { root, run } = site();
    sh(`cd "$1"; umask 022; ${script}`, root);
    const config = `${root}/conf`;
    const states = [
      sysctl({ name: 'net.ipv4.ip_default_ttl', value: 64, persist: true, config }),
      sysctl({ name: NAME, value: KEY, persist: true, config }),
    ];
    expect([(await run(states)).ok, modeOf(config)]).toEqual([true, '600']);
    expect(sh('sysctl -p "$1"', config)).toContain(KEY);
    expect((await run(states)).changed).toBe(false);
  },
);

test('a private file is not written where the filesystem shows every file to all', async (context) => {
  needsRealRoot(context);
  needsPrograms(context, 'bindfs');
  const { dir, one } = site();
  const [back, front] = [dir('back'), dir('front')];
  sh('bindfs --perms=0644:a+D --chmod-ignore "$1" "$2"', back, front);
  onTestFinished(() => sh('umount -l "$1"', front));
  const path = `${front}/key`;
  const { status, comment } = await one(file({ path, contents: 'hunter2', mode: 0o600 }));
  expect([status, comment]).toEqual(['failed', expect.stringContaining('others could read')]);
  // FUSE hides an unlinked file until its daemon has heard of the close, which nobody waits for.
  await expect.poll(() => fs.readdirSync(back), { timeout: 30_000 }).toEqual([]);
  expect((await one(file({ path, contents: 'open', mode: 0o644 }))).status).toBe('changed');
});

test.for([0, 1000])(
  "another process's record of a secret goes with the file, beside %i other records",
  async (others) => {
    const { root, run } = site();
    const runDir = `${root}/run`;
    const folder = `${runDir}/secret-files`;
    const [kept, lost, removed] = ['kept', 'lost', 'removed'].map((name) => `${root}/${name}`);
    const script = `import { ensure, file } from 'hoststate';
      const [runDir, ...paths] = process.argv.slice(1);
      await ensure(paths.map((path) => file({ path, contents: 'x', showChanges: false })), { runDir });`;
    sh('"$@"', process.execPath, '--input-type=module', '-e', script, runDir, kept, lost, removed);
    for (let i = 0; i < others; i++) fs.writeFileSync(`${folder}/other-${i}`, '');
    fs.rmSync(lost);
    const states = [file({ path: lost, contents: 'open' }), absent({ path: removed })];
    expect((await run(states, { runDir })).ok).toBe(true);
    const records = fs.readdirSync(folder).filter((name) => name.endsWith('.json'));
    expect(records).toEqual([expect.stringContaining('-kept-')]);
  },
);

test.for([
  ['a file', (path) => file({ path, parents: true, parentsMode: 0o700 }), false],
  [
    'a directory',
    (path) => directory({ path, parents: true, parentsInherit: true, mode: 0o700 }),
    false,
  ],
  ['an open directory', (path) => directory({ path, parents: true, mode: 0o700 }), true],
])('a dry run knows the mode of a parent that %s would create', async ([, creator, isShown]) => {
  const { root, run } = site();
  const states = [creator(`${root}/new/a`), file({ path: `${root}/new/b`, contents: 'hunter2' })];
  for (const options of [{ dryRun: true }, {}])
    expect(JSON.stringify(await run(states, options)).includes('hunter2')).toBe(isShown);
});
