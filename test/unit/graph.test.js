// A graph that was built by adds and removes is the graph that the same list gives at once.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Graph } from '../../src/engine/graph.js';
import { defineKind, relate } from '../../src/engine/state.js';
import { Placement } from '../../src/placement/index.js';
import { runs, seed } from '../beds/seeds.js';

const thing = defineKind({
  kind: 'thing',
  place: ({ path, role, uses }) => path && { path, role, uses },
  subject: ({ subject }) => subject,
  claims: ({ colour }) => ({ colour }),
  triggers: ({ on }) => on,
  recovers: ({ recovers }) => recovers,
  observe() {},
  plan: () => [],
  act() {},
});

const rarely = (arbitrary, otherwise) =>
  fc.oneof({ arbitrary: fc.constant(otherwise), weight: 4 }, { arbitrary, weight: 1 });
const path = fc
  .array(fc.constantFrom('a', 'b'), { maxLength: 3 })
  .map((names) => `/${names.join('/')}`);
const picks = fc.array(fc.nat(99), { minLength: 1, maxLength: 2 });
const spec = fc.record({
  path: fc.option(path, { nil: undefined, freq: 10 }),
  role: fc.constantFrom('entry', 'mount', 'unmount'),
  uses: rarely(fc.array(path, { maxLength: 2 }), []),
  subject: rarely(fc.constant('shared')),
  colour: rarely(fc.constantFrom('red', 'blue')),
  recovers: rarely(fc.constant(true)),
  requires: fc.oneof(fc.constant([]), picks),
  on: rarely(picks, []),
  onFail: rarely(picks, []),
  isTwin: rarely(fc.boolean()),
});
const operation = fc.oneof(
  {
    arbitrary: fc.record({ add: fc.array(spec, { minLength: 1, maxLength: 3 }) }),
    weight: 2,
  },
  { arbitrary: fc.record({ remove: picks }), weight: 1 },
);

const newGraph = () => new Graph(new Placement({ preflight: true, fstab: '/fstab' }));
const nameOf = ({ state, main }) => `${state.id}${main ? ' early' : ''}`;

function describeGraph(graph) {
  const nodes = [...graph.nodes].flatMap((node) => [node, node.recovery ?? []].flat());
  const lines = (edges) =>
    edges.map(({ from, to, kind }) => `${nameOf(from)} ${kind} ${nameOf(to)}`).sort();
  const outgoing = nodes.flatMap(({ after }) => [...after]);
  return {
    nodes: nodes.map(nameOf),
    outgoing: lines(outgoing),
    incoming: lines(nodes.flatMap(({ before }) => [...before])),
    overruled: lines(nodes.flatMap(({ overruled }) => [...overruled])),
    againstRank: lines(outgoing.filter(({ from, to }) => from.rank >= to.rank)),
    within: ['/', '/a', '/a/b'].map((at) =>
      graph.plugin.tree
        .actsWithin(at)
        .map(({ owner }) => nameOf(owner.node))
        .sort(),
    ),
  };
}

function isAccepted(work) {
  try {
    work();
    return true;
  } catch (error) {
    if (error.code !== 'ERR_INVALID_STATE') throw error;
    return false;
  }
}

test('adds and removes give the graph of the whole list, and refuse what it would refuse', () => {
  const seen = { refused: 0, removed: 0, overruled: 0 };
  const property = fc.property(
    fc.array(operation, { maxLength: 20, size: 'max' }),
    (operations) => {
      const graph = newGraph();
      let [list, count] = [[], 0];
      for (const { add, remove } of operations) {
        const kept = list.map(({ id }) => id);
        let [next, change] = [];
        if (add) {
          const fresh = add.map(({ isTwin }) => (isTwin && kept[0]) || `${count++}`);
          const known = [...kept, ...kept, ...fresh];
          const refs = (numbers) => numbers.map((number) => known[number % known.length]);
          const states = add.map(({ requires, on, onFail, ...fields }, at) =>
            relate(thing({ ...fields, id: fresh[at], requires: refs(requires), on: refs(on) }), {
              onFail: refs(onFail),
            }),
          );
          [next, change] = [[...list, ...states], () => graph.add(states)];
        } else {
          const gone = remove.flatMap((number) => kept[number % kept.length] ?? []);
          next = list.filter(({ id }) => !gone.includes(id));
          change = () => graph.remove(new Set(gone.map((id) => graph.find(id))));
        }
        const isValid = isAccepted(() => newGraph().add(next));
        expect(isAccepted(change)).toBe(isValid);
        if (isValid) list = next;

        const whole = newGraph();
        whole.add(list);
        const found = describeGraph(graph);
        expect(JSON.stringify(found)).toBe(JSON.stringify(describeGraph(whole)));
        expect([found.incoming, found.againstRank]).toEqual([found.outgoing, []]);
        seen.refused += !isValid;
        seen.removed += isValid && !add;
        seen.overruled += found.overruled.length > 0;
      }
    },
  );
  fc.assert(property, { seed, numRuns: runs(300) });
  expect(Math.min(...Object.values(seen))).toBeGreaterThan(0);
});

test("a file's states run one at a time, in an order that respects their paths", () => {
  const listed = fc.array(fc.record({ path, role: fc.constantFrom('entry', 'mount') }), {
    maxLength: 12,
  });
  const property = fc.property(listed, (specs) => {
    const states = specs.map((fields, at) =>
      relate(thing({ ...fields, id: `${at}`, on: [] }), { after: at > 0 ? [`${at - 1}`] : [] }),
    );
    const graph = newGraph();
    graph.add(states);
    const order = [...graph.nodes].sort((a, b) => a.rank - b.rank);
    for (const [at, node] of order.entries()) {
      if (at > 0) expect([...node.before].map(({ from }) => from)).toContain(order[at - 1]);
      const { path: own } = node.state.wanted;
      const isAbove = ({ state: { wanted } }) =>
        wanted.role === 'mount' &&
        own !== wanted.path &&
        `${own}/`.startsWith(wanted.path.replace(/\/?$/, '/'));
      expect(order.slice(at).filter(isAbove)).toEqual([]);
    }
    const isApart = specs.every((one) => one.path.length === 6 && one.role === 'entry');
    if (isApart) expect(order.map(({ index }) => index)).toEqual([...specs.keys()]);
  });
  fc.assert(property, { seed, numRuns: runs(300) });
});
