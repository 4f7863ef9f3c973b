// Copies the lines of a log to a file, with a mark after each commit.
import { appendFileSync } from 'node:fs';
import { tail } from 'hoststate/watch';

const [log, checkpoint, output, olddir] = process.argv.slice(2);
const lines = await tail(log, { checkpoint, from: 'start', olddir });
lines.on('error', (error) => console.error(error));
appendFileSync(output, '\nstarted\n');
console.log('ready');
for await (const batch of lines) {
  appendFileSync(output, `${batch.map(({ line }) => line).join('\n')}\n`);
  await lines.commit();
  appendFileSync(output, 'committed\n');
}
