// The installed package on the newest Node, Deno, Bun and Jest, and under their permissions.
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import {
  fixture,
  installedProject,
  namespace,
  needsNamespace,
  needsPlatform,
  PREBUILT,
  recipe,
  toolsPath,
} from './consumer.js';
import { attempt, write } from './support.js';

const cleanUps = [];
let cwd;
let env;

beforeAll(() => {
  cwd = installedProject((cleanUp) => cleanUps.push(cleanUp));
  cpSync(fixture('agent.mjs'), join(cwd, 'agent.mjs'));
});
afterAll(() => cleanUps.map((cleanUp) => cleanUp()));
beforeEach((context) => {
  needsNamespace(context);
  env = { PATH: toolsPath(context), NO_COLOR: '1', DENO_NO_UPDATE_CHECK: '1' };
});

const timeout = 200_000;
const inBed = (...command) => attempt([namespace, ...command], { cwd, env, timeout });
const shell = (commands) => inBed('sh', '-ec', commands);
const CLI = 'node_modules/hoststate/lib/cli.js';

test.for(recipe('Deno and Bun').trim().split('\n'))('%s', (command) => {
  expect(shell(command)).toMatchObject({
    status: 0,
    stdout: `${join(cwd, 'node_modules/hoststate', PREBUILT)}\n`,
    stderr: '',
  });
});

test('on the newest Node `apply` keeps compiled code, where only root can reach it', () => {
  write(join(cwd, 'cached.sls'), '/mnt/made:\n  file.directory\n');
  const { stdout, stderr } = shell(`cache=/run/hoststate-code
    run() { node ${CLI} apply cached.sls "$@" >/dev/null || [ $? = 3 ]; find $cache -type f 2>/dev/null | head -n 1 | wc -l; }
    run --dry-run
    run; stat -c %a $cache
    rm -r $cache; mkdir -m 777 $cache; run
    rm -r $cache; mkdir -m 700 /mnt/else; ln -s /mnt/else $cache; run; ls /mnt/else`);
  expect([stdout.split('\n'), stderr]).toEqual([['0', '1', '700', '0', '0', ''], '']);
});

test.for([
  ['this Node', process.execPath],
  ['the newest Node', 'node'],
  ['Deno', 'deno', 'run', '--allow-all'],
  ['Bun', 'bun'],
])('on %s the agent loads a JS module again, and lends it hoststate', ([, ...runtime]) => {
  for (const states of ['states.mjs', 'states.cjs']) {
    const { status, stdout, stderr } = inBed(
      'node',
      fixture('reload.mjs'),
      states,
      ...runtime,
      CLI,
    );
    expect({ states, status, stderr }, stdout).toEqual({ states, status: 0, stderr: '' });
  }
});

test('Jest runs the agent by the recipe', () => {
  const job = `import { expect, test } from '@jest/globals';
    test('the agent', async () => {
      const printed = new Promise((resolve) => { console.log = console.error = resolve; });
      await import('./agent.mjs');
      expect(await printed).toMatch(/hoststate.glibc.node$/);
    }, 100_000);`;
  write(join(cwd, 'agent.test.mjs'), job);
  env.HOSTSTATE_BED = 'namespace';
  const { status, stderr } = attempt(['sh', '-ec', recipe('Jest')], { cwd, env, timeout });
  expect(status, stderr).toBe(0);
  expect(stderr).toContain('1 passed');
});

describe('permissions', () => {
  /** What each of these calls ends with, as a code and a message. */
  function outcomes(...runtime) {
    const program = `import { apply, mounted, swap, sysctl } from 'hoststate';
      import { canMount } from 'hoststate/mount';
      import { loadStates } from 'hoststate/sls';
      const applied = async (state) => {
        const [{ error }] = (await apply([state], { dryRun: true })).results;
        if (error) throw error;
      };
      const ends = await Promise.allSettled([
        canMount('tmpfs'),
        applied(mounted({ target: '/mnt', fstype: 'ramfs', replace: true })),
        applied(sysctl({ name: 'net.ipv4.ip_forward', value: 1 })),
        loadStates('/proc/self/mounts'),
      ]);
      console.log(JSON.stringify(ends.map(({ reason }) => reason?.code + ': ' + reason?.message)));`;
    const { stdout, stderr } = inBed(...runtime, write(join(cwd, 'denied.mjs'), program));
    expect(stdout, stderr).not.toBe('');
    return JSON.parse(stdout);
  }

  const expectAll = (found, pattern) =>
    expect(found).toEqual(Array(4).fill(expect.stringMatching(pattern)));

  describe.for([
    ['newest', '--permission'],
    ['oldest', '--experimental-permission'],
  ])('of the %s Node', ([name, flag]) => {
    const nodeOf = (context) => [join(needsPlatform(context, name), 'bin/node'), flag];

    test('name the file to be read while the addon is sought', (context) => {
      const found = outcomes(...nodeOf(context), '--allow-addons', `--allow-fs-read=${cwd}`);
      expectAll(found, /^ERR_(ADDON_LOAD|ACCESS_DENIED): .* to \/\w.*--allow-fs-read/);
    });

    test('never make /proc seem empty', (context) => {
      const reads = [cwd, '/etc'].map((path) => `--allow-fs-read=${path}`);
      const found = outcomes(...nodeOf(context), '--allow-addons', ...reads);
      expectAll(found, /^ERR_ACCESS_DENIED: .* to \/\w.*--allow-fs-read/);
    });

    test('name the grant for addons', (context) => {
      const [, mount] = outcomes(...nodeOf(context), '--allow-fs-read=*');
      expect(mount).toMatch(/^ERR_ADDON_LOAD: .*--allow-addons/);
    });
  });

  test('of Node suffice as the recipe has them, with a grant for what the program itself writes', () => {
    const { status, stderr } = shell(
      recipe('Permissions').replace('agent.mjs', '--allow-fs-write=/mnt agent.mjs'),
    );
    expect(status, stderr).toBe(0);
  });

  test('of Node that are listed for the agent let status reach it', () => {
    write(join(cwd, 'empty.sls'), '/mnt/a: file.directory\n');
    const grants = `--allow-addons --allow-fs-read='*' --allow-net
      --allow-fs-write=/run/hoststate --allow-fs-write='/proc/self/fd/*'`.replace('\n', '');
    const { status, stdout, stderr } = shell(`mkdir /run/hoststate
      node --permission ${grants} ${CLI} agent empty.sls & trap "kill $!" EXIT
      for try in $(seq 100); do node ${CLI} status && exit; sleep 0.2; done; exit 1`);
    expect(status, stdout + stderr).toBe(0);
  });

  test.for(['', '-R', '-RE', '-RES', '-RES --allow-ffi'])(
    'of Deno with "%s" are named',
    (flags) => {
      const found = outcomes('deno', 'run', '--no-prompt', ...flags.split(' ').filter(Boolean));
      expectAll(found, /^(?!.*damaged).*--allow-(read|env|sys|ffi|all)/);
    },
  );
});
