// Only net.*, which the bed's network namespace has for itself. sysctl(8) is the judge.
import fs from 'node:fs';
import { keep, sysctl } from 'hoststate';
import { loadStates } from 'hoststate/sls';
import { expect, onTestFinished, test } from 'vitest';
import { soon } from '../beds/agent.js';
import { hoststate, sh } from '../beds/kernel.js';
import { site } from '../beds/mounts.js';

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

test.for([
  [{ name: TTL, value: 999 }, /refuses the value 999/],
  [{ name: 'net.ipv4.nothing', value: 1 }, /no such sysctl/],
  [{ name: 'net.ipv4', value: 1 }, /group/],
  [{ name: 'net.ipv4.ip_local_port_range', value: '2000 3000 4000' }, /still differs/],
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
