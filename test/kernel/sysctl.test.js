// Only net.*, which the bed's network namespace has for itself. sysctl(8) is the judge.
import fs from 'node:fs';
import { keep, openHost, sysctl } from 'hoststate';
import { loadStates } from 'hoststate/sls';
import { expect, onTestFinished, test } from 'vitest';
import { soon } from '../beds/agent.js';
import { hoststate, sh } from '../beds/kernel.js';
import { background, site } from '../beds/mounts.js';

const shown = (name) => sh('sysctl -n "$1"', name).trim();
const TTL = 'net.ipv4.ip_default_ttl';

test.for([
  [TTL, 61, '61'],
  [TTL, '0x3e', '62'],
  ['net/ipv4/ip_default_ttl', '077', '63'],
  ['net.ipv4.ip_local_port_range', '20000   30000', '20000\t30000'],
  ['net.ipv4.ip_local_port_range', 21000, '21000\t30000'],
  ['net.ipv4.ip_local_reserved_ports', '80,90-92', '80,90-92'],
  ['net.ipv4.ip_local_reserved_ports', '8082,8080,8081,22', '22,8080-8082'],
])('%s = %s', async ([name, value, wanted]) => {
  const { one } = site();
  const state = sysctl({ name, value });
  const before = shown(name);
  expect([(await one(state, { dryRun: true })).status, shown(name)]).toEqual([
    'would-change',
    before,
  ]);
  expect([(await one(state)).status, (await one(state)).status, shown(name)]).toEqual([
    'changed',
    'unchanged',
    wanted,
  ]);
});

const HOSTS = {
  pid: (pid) => ({ pid }),
  namespace: (pid) => ({ namespace: `/proc/${pid}/ns/mnt` }),
  root(pid, root) {
    sh('mkdir -p "$1/proc/1"; mount --bind "/proc/$2" "$1/proc/1"', root, String(pid));
    return { root };
  },
};

test.for(Object.keys(HOSTS))("it is set only where the host's network is ours: %s", async (by) => {
  const { one, dir } = site();
  sh('echo 64 >/proc/sys/net/ipv4/ip_default_ttl');
  const hostWith = async (flag) => {
    const { pid } = await background('unshare', [flag, 'sh', '-c', 'echo; read line']);
    const host = await openHost(HOSTS[by](pid, dir(flag)));
    onTestFinished(() => host.close());
    return host;
  };
  const state = sysctl({ name: TTL, value: 47 });
  const before = shown(TTL);
  const { status, comment } = await one(state, { host: await hostWith('--net') });
  expect([status, comment, shown(TTL)]).toEqual([
    'failed',
    expect.stringContaining('hostNetwork'),
    before,
  ]);
  const result = await one(state, { host: await hostWith('--ipc') });
  expect([result.status, result.warnings ?? [], shown(TTL)]).toEqual(['changed', [], '47']);
});

test.for([
  [{ name: TTL, value: 999 }, /refuses the value 999/],
  [{ name: 'net.ipv4.nothing', value: 1 }, /no such sysctl/],
  [{ name: 'net.ipv4', value: 1 }, /group/],
  [{ name: 'net.ipv4.tcp_congestion_control', value: 'none' }, /refuses the value none/],
])('%j fails, and is not persisted', async ([fields, message]) => {
  const { root, one } = site();
  const config = `${root}/conf`;
  const { comment } = await one(sysctl({ ...fields, persist: true, config }));
  expect([comment, fs.existsSync(config)]).toEqual([expect.stringMatching(message), false]);
});

test.for([
  { name: 'net/../../etc/passwd', value: 1 },
  { name: 'net.//.x', value: 1 },
  { name: 'net.*.forwarding', value: 1 },
  { name: TTL, value: '1\nkernel.x = 1' },
])('%j is refused', (fields) => {
  expect(() => sysctl(fields)).toThrow(/must be/);
});

test('persist changes only its own line, which sysctl -p then reads', async () => {
  const { root, run } = site();
  const config = `${root}/conf`;
  fs.writeFileSync(config, `# ${TTL} = 1\r\n${TTL}=2\r\n -net/ipv4/ip_default_ttl\t= 3 \r\n; end`);
  const states = [
    sysctl({ name: TTL, value: 50, persist: true, config }),
    sysctl({ name: 'net.ipv4.tcp_syn_retries', value: 3, persist: true, config }),
  ];
  expect([(await run(states)).ok, (await run(states)).changed]).toEqual([true, false]);
  expect(fs.readFileSync(config, 'utf8')).toBe(
    `# ${TTL} = 1\r\n${TTL}=2\r\n -net/ipv4/ip_default_ttl\t= 50 \r\n; end\nnet.ipv4.tcp_syn_retries = 3\n`,
  );
  sh('sysctl -w "$1=9" net.ipv4.tcp_syn_retries=5; sysctl -p "$2"', TTL, config);
  expect((await run(states)).changed).toBe(false);
});

test("keep repairs the value and the line of Salt's sysctl.present", async () => {
  const { root } = site();
  const config = `${root}/d/conf`;
  fs.writeFileSync(`${root}/a.sls`, `${TTL}:\n  sysctl.present: [value: 40, config: ${config}]\n`);
  const quiet = { probeIntervalMs: Infinity, fullPassMs: Infinity };
  const keeper = await keep(await loadStates(`${root}/a.sls`), quiet);
  onTestFinished(() => keeper.close());
  sh('sysctl -w "$1=41"', TTL);
  await soon(() => shown(TTL)).toBe('40');
  fs.writeFileSync(config, '');
  await soon(() => fs.readFileSync(config, 'utf8')).toBe(`${TTL} = 40\n`);
});

test('a key is set, and no output shows it', () => {
  const { root } = site();
  const name = 'net.ipv4.tcp_fastopen_key';
  const output = (command, value) => {
    const text = `${name}:\n  sysctl.present: [value: ${value}, config: ${root}/conf]\n`;
    fs.writeFileSync(`${root}/a.sls`, text);
    const { stdout, stderr } = hoststate([command, `${root}/a.sls`]);
    return stdout + stderr;
  };
  const key = (last) => `deadbeef-00000002-00000003-0000000${last}`;
  const runs = [
    ['check', key(1)],
    ['apply', key(1)],
    ['apply', key(2)],
    ['apply', 'deadbeef'],
  ];
  for (const text of runs.map((run) => output(...run))) {
    expect(text).toContain('(hidden)');
    expect(text).not.toContain('deadbeef');
  }
  expect(shown(name)).toBe(key(2));
});

test('a file that would have the last word at boot is named', async () => {
  const { one } = site();
  const later = '/run/sysctl.d/99-later.conf';
  fs.mkdirSync('/run/sysctl.d', { recursive: true });
  onTestFinished(() => fs.rmSync('/run/sysctl.d', { recursive: true }));
  fs.writeFileSync('/run/sysctl.d/10-earlier.conf', `${TTL} = 10\n`);
  const state = sysctl({
    name: TTL,
    value: 70,
    persist: true,
    config: '/run/sysctl.d/50-ours.conf',
  });
  for (const [line, warnings] of [
    ['# nothing', []],
    ['net/ipv4/ip_default_ttl=0x46', []],
    [`-${TTL} = 71\r`, [expect.stringContaining(later)]],
  ]) {
    fs.writeFileSync(later, `${line}\n`);
    expect((await one(state)).warnings).toEqual(warnings);
  }
});

const statuses = ({ results }) => results.map(({ status, error }) => error?.message ?? status);
const write = (settings) => sh('sysctl -qw "$@"', ...settings);
const declare = (settings, more) =>
  settings.map((setting) => {
    const [name, value] = setting.split('=');
    return sysctl({ name, value, ...more });
  });
const asShown = (settings) =>
  sh('sysctl "$@" | tr -d " "', ...settings.map((one) => one.split('=')[0]));

test.for([
  ['net.ipv4.icmp_ratelimit', '1000', '51'],
  ['net.ipv4.neigh.lo.locktime', '100', '7'],
  ['net.ipv4.ip_local_port_range', '20000 30000', '2000 3000 4000'],
  ['net.ipv4.ping_group_range', '0 5', '9 3'],
  ['net.ipv6.icmp.ratemask', '0-1', '3,0,1,2'],
])('%s holds as the kernel shows it, and is persisted', async ([name, first, value]) => {
  const { root, one } = site();
  write([`${name}=${value}`]);
  const judged = shown(name);
  write([`${name}=${first}`]);
  const state = sysctl({ name, value, persist: true, config: `${root}/conf` });
  const runs = [await one(state), await one(state, { dryRun: true }), await one(state)];
  // As after a boot, which leaves no record.
  runs.push(await one(state, { runDir: `${root}/other` }));
  expect(runs.map(({ status }) => status)).toEqual(['changed', ...Array(3).fill('unchanged')]);
  expect([shown(name), fs.readFileSync(`${root}/conf`, 'utf8')]).toEqual([
    judged,
    `${name} = ${value}\n`,
  ]);
  write([`${name}=${first}`]);
  expect([(await one(state, { dryRun: true })).status, (await one(state)).status]).toEqual([
    'would-change',
    'changed',
  ]);
});

test('a list that is longer than a page is set whole', async () => {
  const value = Array.from({ length: 2000 }, (_, index) => 10_000 + 2 * index).join();
  const state = sysctl({ name: 'net.ipv4.ip_local_reserved_ports', value });
  const { one } = site();
  const whole = () => sh('dd if=/proc/sys/net/ipv4/ip_local_reserved_ports bs=1M').trim();
  expect(await one(state)).toMatchObject({ status: 'changed', warnings: [] });
  expect([(await one(state)).status, whole()]).toEqual(['unchanged', value]);
});

test('a secret that has no value yet is set, and no record has it', async () => {
  const { root, one } = site();
  const state = sysctl({ name: 'net.ipv6.conf.lo.stable_secret', value: 'beef::1' });
  expect(await one(state)).toMatchObject({ status: 'changed', changes: [{ from: null }] });
  const second = await one(state);
  expect([second.status, shown(state.name)]).toEqual([
    'unchanged',
    `beef${':0000'.repeat(6)}:0001`,
  ]);
  expect(JSON.stringify(second) + sh('cat "$1"/run/sysctl/*', root)).not.toContain('beef:');
});

test('a write-only key is written once in each apply, and once under keep', async () => {
  const { root, run } = site();
  const states = declare(['net.ipv4.route.flush=1', 'net.ipv4.ping_group_range=9 3', `${TTL}=30`]);
  for (const _ of [1, 2]) expect(statuses(await run(states))[0]).toBe('changed');
  const seen = [];
  const keeper = await keep(states, { runDir: `${root}/run`, onResult: (one) => seen.push(one) });
  onTestFinished(() => keeper.close());
  write(['net.ipv4.route.flush=1', `${TTL}=31`]);
  await soon(() => shown(TTL)).toBe('30');
  await keeper.close();
  const changed = seen.filter(({ status }) => status !== 'unchanged').map(({ name }) => name);
  expect(changed.filter((name) => name !== TTL)).toEqual(['net.ipv4.route.flush']);
});

const ordersOf = (list) =>
  list.length < 2
    ? [list]
    : list.flatMap((one, at) => ordersOf(list.toSpliced(at, 1)).map((rest) => [one, ...rest]));

test.for([
  [['net.ipv4.ip_forward=1'], ['net.ipv4.conf.all.accept_redirects=0', 'net.ipv4.ip_forward=0']],
  [
    ['net.ipv4.ip_forward=0', 'net.ipv4.conf.all.accept_redirects=1'],
    [
      'net.ipv4.conf.all.accept_redirects=1',
      'net.ipv4.conf.lo.forwarding=0',
      'net.ipv4.conf.all.forwarding=1',
    ],
  ],
  [
    ['net.ipv6.conf.all.forwarding=0'],
    ['net.ipv6.conf.lo.forwarding=0', 'net.ipv6.conf.all.forwarding=1'],
  ],
])('after %j, all of %j hold in any order, also from their file', async ([start, settings]) => {
  const { root, run } = site();
  const config = `${root}/conf`;
  const all = `${settings.join('\n')}\n`;
  for (const order of ordersOf(settings)) {
    for (const concurrency of [1, undefined]) {
      write(start);
      fs.rmSync(config, { force: true });
      const states = declare(order, { persist: true, config });
      expect([(await run(states, { concurrency })).ok, asShown(settings)]).toEqual([true, all]);
      expect((await run(states)).changed).toBe(false);
      write(start);
      sh('sysctl -p "$1"', config);
      expect(asShown(settings)).toBe(all);
    }
  }
});

test('a bound that is refused until the other is set holds, also from the file', async () => {
  const { root, run } = site();
  const bounds = (high, low) => [
    `net.ipv4.ipfrag_high_thresh=${high}`,
    `net.ipv4.ipfrag_low_thresh=${low}`,
  ];
  const [start, settings] = [bounds(4194304, 3145728), bounds(262144, 196608)];
  write(start);
  const states = declare(settings, { persist: true, config: `${root}/conf` });
  expect(statuses(await run(states))).toEqual(['changed', 'changed']);
  write(start);
  sh('sysctl -p "$1"', `${root}/conf`);
  expect(asShown(settings)).toBe(`${settings.join('\n')}\n`);
});

test('of two names for one value, the second fails and the first holds', async () => {
  const { run } = site();
  write(['net.ipv4.ip_forward=0']);
  const states = declare(['net.ipv4.ip_forward=1', 'net.ipv4.conf.all.forwarding=0']);
  expect([statuses(await run(states, { concurrency: 1 })), shown(states[0].name)]).toEqual([
    ['changed', expect.stringContaining('contradict')],
    '1',
  ]);
});

test('by default, a line that a later file would override is repeated after that', async () => {
  const { one } = site();
  fs.mkdirSync('/run/sysctl.d', { recursive: true });
  onTestFinished(() => sh('rm -rf /run/sysctl.d /etc/sysctl.d/*-hoststate.conf'));
  fs.writeFileSync('/run/sysctl.d/99-protect.conf', `${TTL} = 10\n`);
  for (const value of ['70', '71', '10']) {
    const state = sysctl({ name: TTL, value, persist: true });
    expect(await one(state)).toMatchObject({ status: 'changed', warnings: [] });
    const files = '/etc/sysctl.d/99-hoststate.conf /run/sysctl.d/* /etc/sysctl.d/z*-hoststate.conf';
    sh(`sysctl -p ${files}`);
    expect([shown(TTL), (await one(state)).status]).toEqual([value, 'unchanged']);
  }
});
