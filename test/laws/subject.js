// A program that runs lists through hoststate's public API, as its parent tells it.
//   subject.js PACKAGE
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';

const hoststate = await import(`${process.argv[2]}/lib/index.js`);
const { loadStates } = await import(`${process.argv[2]}/lib/sls.js`);
const { field } = hoststate;

/** A user's own kind: a private file that has a text, or the contents of another file. */
const note = hoststate.defineState({
  kind: 'note',
  fields: { path: field.absolutePath, text: field.text, from: field.optional(field.absolutePath) },
  place: ({ path, from }) => ({ path, role: 'entry', uses: from ? [from] : [] }),
  claims: ({ text, from }) => ({ exists: true, type: 'file', contents: from ?? text }),
  async observe({ path, text, from }, context) {
    const source = from && (await hoststate.readContents(from, context));
    if (source?.type === 'absent') throw new Error(`${from} does not exist`);
    const seen = await hoststate.readContents(path, context);
    return { seen, contents: Buffer.from(source ? source.contents : text) };
  },
  plan({ path }, { seen, contents }, { forecast }) {
    const isRight = seen.type === 'file' && contents.equals(seen.contents);
    if (isRight && !forecast.covers(path)) return [];
    const change = seen.type === 'absent' ? { field: 'exists', to: true } : { field: 'contents' };
    return [{ action: 'write', seen, contents, changes: [change] }];
  },
  act: (_, { seen, contents }, context) =>
    hoststate.writeContents(
      seen,
      { contents, mode: seen.type === 'absent' ? 0o600 : undefined },
      context,
    ),
  watch: ({ path }, context) => hoststate.watchEntry(path, context),
});

const kinds = { ...hoststate, note };
const scratch = mkdtempSync('/mnt/subject-');

function load(salt) {
  writeFileSync(`${scratch}/states.sls`, JSON.stringify(salt));
  return loadStates(`${scratch}/states.sls`);
}

/** An item is `{ kind, fields }`, or `{ salt }` with the contents of an SLS file. */
async function declare(list) {
  const states = [];
  for (const { kind, fields, salt } of list)
    states.push(...(salt ? await load(salt) : [kinds[kind](fields)]));
  return states;
}

const ways = {
  apply: hoststate.apply,
  async host(states, options) {
    const host = await hoststate.openHost({ pid: process.ppid });
    return hoststate.apply(states, { ...options, host }).finally(() => host.close());
  },
  /** The first pass and all that follows it, until the keeper is quiet. */
  async keep(states, options) {
    const emitted = [];
    const onResult = (result) => emitted.push(result);
    const keeper = await hoststate.keep(states, { ...options, retryMs: 60_000, onResult });
    for (let count = -1; count !== emitted.length && emitted.length < 100; ) {
      count = emitted.length;
      await new Promise((resolve) => setTimeout(resolve, 5));
    }
    await keeper.close();
    const results = keeper.report.results.map((first) => {
      const own = emitted.filter(({ id }) => id === first.id);
      return { ...(own.at(-1) ?? first), changes: own.flatMap(({ changes }) => changes) };
    });
    const ok = keeper.report.ok && results.every(({ status }) => status !== 'failed');
    return { ok, results, emitted };
  },
};

/** Whether it declares states: only those functions refuse a field in their own name. */
function isKind([name, exported]) {
  try {
    Promise.resolve(exported({ notAField: true })).catch(() => {});
    return false;
  } catch ({ code, message }) {
    return code === 'ERR_INVALID_STATE' && message.startsWith(`${name}:`);
  }
}

const calls = {
  kinds: () => Object.keys(Object.fromEntries(Object.entries(hoststate).filter(isKind))),
  async run({ list, way, options }) {
    let states;
    try {
      states = await declare(list);
      return await ways[way](states, options);
    } catch (error) {
      // A fault may also meet the reading of an SLS file, or of the mount table on the way to it.
      const isOfLoading =
        !states && (error.path?.startsWith(scratch) || error.path?.endsWith('/mountinfo'));
      if (error.code !== 'ERR_INVALID_STATE' && !isOfLoading) throw error;
      return { refused: error.message, results: [] };
    }
  },
};

// A rejection ends the process, which the parent reports.
process.on('message', async ({ id, call, request }) => {
  process.send({ id, answer: await calls[call](request) });
});
process.on('disconnect', () => {
  rmSync(scratch, { recursive: true });
  process.exit();
});
