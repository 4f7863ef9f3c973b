// Sets every sysctl that is safe to set, with `sysctl -w` as the judge. Only in the guest:
//   test/beds/guest run node test/sweep/sysctl.js [EVERY [FIRST]]
// takes every EVERY-th key, from the FIRST on.
import { execFileSync, spawn } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { apply, sysctl } from 'hoststate';
import { attempt } from '../interference/files.js';

// They can't be undone, may stop the machine, change by themselves, or take minutes under emulation.
const UNSAFE =
  /panic|(warn|oops)_limit|(modules|kexec_load)_disabled|tainted|usermodehelper|binfmt_misc|ns_last_pid|stack_tracer|ftrace_enabled/;

const TEXTS = [
  [/stable_secret/, ['fe80::1']],
  [/tcp_fastopen_key/, ['1-2-3-A']],
  [/reserved_ports|ratemask/, ['90,80-85,86', '']],
  [/congestion_control/, ['reno', 'cubic reno']],
  [/core_pattern|hostname|domainname/, ['a  b', 'x'.repeat(200)]],
];

const read = (file) => attempt(() => readFileSync(file, 'utf8'));

function valuesFor(file, shown) {
  const texts = TEXTS.find(([pattern]) => pattern.test(file))?.[1];
  if (texts) return texts;
  if (shown === undefined) return ['1'];
  const words = shown.trim().split(/\s+/);
  if (!words.every((word) => /^-?\d+$/.test(word))) return [shown.trim()];
  const next = words.map((word) => (word === '1' ? 0n : BigInt(word) + 1n));
  const inHex = next.map((number) => `0x${number.toString(16)}`);
  return [next.join(' '), `${inHex.join('\t')} 1`];
}

/** Runs `sysctl -w` from a shell, since a fork of Node is slow under emulation. It gives the error, if any. */
function startJudge() {
  const script = 'while IFS= read -r setting; do sysctl -qw "$setting" 2>&1; echo "=$?"; done';
  const shell = spawn('sh', ['-c', script]);
  const lines = createInterface({ input: shell.stdout })[Symbol.asyncIterator]();
  async function set(setting) {
    shell.stdin.write(`${setting}\n`);
    let said = '';
    while (!/=\d+$/.test(said)) said += (await lines.next()).value;
    return said === '=0' ? undefined : said;
  }
  return { set, close: () => shell.stdin.end() };
}

/** What we did otherwise than the judge, if anything. */
async function compare(file, value, original, { judge, counts }) {
  const name = file.slice('/proc/sys/'.length);
  const restore = () => original !== undefined && attempt(() => writeFileSync(file, original));
  const refusal = await judge.set(`${name}=${value}`);
  const isTaken = refusal === undefined;
  const judged = read(file);
  restore();
  const state = sysctl({ name, value });
  const run = async () => (await apply([state], { timeoutMs: 90_000 })).results[0];
  const first = await run();
  const shown = read(file);
  const second = isTaken ? await run() : undefined;
  restore();
  counts[isTaken ? 'taken' : 'refused']++;
  if (first.warnings.length > 0) counts.respelled++;
  if (isTaken === (first.status === 'failed'))
    return `we: ${first.comment || first.status}; sysctl: ${refusal ?? 'took it'}`;
  if (shown !== judged) return `we left ${shown}, and sysctl ${judged}`;
  const again = shown === undefined ? 'changed' : 'unchanged';
  if (second && second.status !== again) return `a second run is ${second.status}`;
}

/** Gives the counts, and each difference from the judge. */
export async function sweep(isChosen) {
  if (process.env.HOSTSTATE_BED !== 'guest') throw new Error('this changes the whole machine');
  const found = execFileSync('find', ['/proc/sys', '-xdev', '-type', 'f', '-perm', '/200']);
  const writable = `${found}`.trim().split('\n').sort();
  const files = writable.filter((file) => !UNSAFE.test(file)).filter(isChosen);
  const counts = {
    writable: writable.length,
    keys: files.length,
    taken: 0,
    refused: 0,
    respelled: 0,
  };
  const differences = [];
  const judge = startJudge();
  for (const file of files) {
    const original = read(file);
    for (const value of valuesFor(file, original)) {
      const difference = await compare(file, value, original, { judge, counts });
      if (difference) differences.push(`${file} = ${value}: ${difference}`);
    }
  }
  judge.close();
  return { counts, differences };
}

if (process.argv[1] === new URL(import.meta.url).pathname) {
  const [every = 1, first = 0] = process.argv.slice(2).map(Number);
  const { counts, differences } = await sweep((_, index) => index % every === first);
  console.log([...differences, JSON.stringify(counts)].join('\n'));
  process.exitCode = differences.length > 0 ? 1 : 0;
}
