// Handles each file once its writer has finished, also those that arrived while this was down.
//
// - A crash repeats one batch. For an effect that must happen exactly once, record the file's name
//   or hash in the same transaction as the effect.
// - A changed file is handled again, also after a chmod. One that is only renamed is skipped.
// - The first run handles all that is already in the inbox.
// - A writer that closes the file between writes should use a `.part` name, and then rename it.
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { pathToBytes, watchChanges } from 'hoststate/watch';

const [inbox, data] = process.argv.slice(2);
if (!inbox || !data) throw new Error('usage: inbox.mjs INBOX DATA_DIRECTORY');
const copies = join(data, 'copies');
await mkdir(copies, { recursive: true });

// Put your own work here. It must be safe to repeat, and be stored before it resolves.
async function handle(path, contents) {
  await writeFile(pathToBytes(join(copies, basename(path))), contents, { flush: true });
  console.log('handled', path);
}

const changes = await watchChanges(inbox, {
  snapshot: join(data, 'snapshot'),
  settleMs: 500,
  depth: 0,
  ignore: ['*.part'],
});

// A closed watcher can't commit, so finish the current batch before closing.
let busy = false;
let stopping = false;
process.once('SIGTERM', () => {
  stopping = true;
  if (!busy) changes.close();
});

for await (const batch of changes) {
  busy = true;
  for (const { type, kind, path } of batch) {
    if (kind !== 'file' || (type !== 'added' && type !== 'changed')) continue;
    const contents = await readFile(pathToBytes(path)).catch((error) => {
      if (error.code !== 'ENOENT') throw error;
    });
    if (contents) await handle(path, contents);
    else changes.retry(path); // It was moved or deleted after this batch was made.
  }
  await changes.commit();
  busy = false;
  if (stopping) break;
}
await changes.close();
