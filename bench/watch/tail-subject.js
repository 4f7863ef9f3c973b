// Follows all files in a directory with one peer, and prints what it took to get so many lines.
//   tail-subject.js PEER DIRECTORY start|end LINES
import { spawn } from 'node:child_process';
import fs from 'node:fs';

const [name, directory, from, wanted] = process.argv.slice(2);
const paths = fs.readdirSync(directory).map((file) => `${directory}/${file}`);
let child;

/** Each loads its code, and gives a function that resolves once the files are followed. */
const PEERS = {
  async hoststate() {
    const { tail } = await import('hoststate/watch');
    await (await tail(`${directory}/none`)).close();
    return async (onLine) => {
      (await tail(paths, { from })).on('lines', (batch) => {
        for (const { line } of batch) onLine(line);
      });
    };
  },
  async tail() {
    const { Tail } = (await import('tail')).default;
    return (onLine) => {
      for (const path of paths)
        new Tail(path, { fromBeginning: from === 'start' }).on('line', onLine);
    };
  },
  'tail -F': () => async (onLine) => {
    child = spawn('tail', ['-q', '-F', '-n', from === 'start' ? '+1' : '0', ...paths]);
    let rest = '';
    child.stdout.setEncoding('utf8').on('data', (text) => {
      const lines = (rest + text).split('\n');
      rest = lines.pop();
      for (const line of lines) onLine(line);
    });
    // It gives no sign of being ready.
    if (from === 'end') await new Promise((resolve) => setTimeout(resolve, 500));
  },
};

function cpuMs() {
  const { user, system } = process.cpuUsage();
  const childNs = child ? fs.readFileSync(`/proc/${child.pid}/schedstat`, 'utf8').split(' ')[0] : 0;
  return (user + system) / 1000 + childNs / 1e6;
}

const follow = await PEERS[name]();
const [startMs, startCpuMs] = [performance.now(), cpuMs()];
let left = Number(wanted);
await follow((line) => {
  if (line.length === 0 || --left > 0) return;
  const figures = { ms: performance.now() - startMs, cpuMs: cpuMs() - startCpuMs };
  console.log(JSON.stringify({ ...figures, bytes: process.resourceUsage().maxRSS * 1024 }));
  child?.kill();
  process.exit();
});
console.log('ready');
