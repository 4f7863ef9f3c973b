// Merges `added`, `removed` and `changed` events, so that a slow consumer costs no memory.

type Difference<Field extends string, Thing> = Record<Field, Thing> & {
  type: 'added' | 'removed' | 'changed';
  previous?: Thing;
};

/** One batch with the net events of each thing, removals first, or no batch if none is left. */
export function netEvents<Field extends string, Thing>(
  batches: Difference<Field, Thing>[][],
  field: Field,
  keyOf: (thing: Thing) => unknown,
): Difference<Field, Thing>[][] {
  type Event = Difference<Field, Thing>;
  const removed: Event[] = [];
  const others = new Map<unknown, Event>();
  for (const event of batches.flat()) {
    const thing: Thing = event[field];
    const key = keyOf(thing);
    const earlier = others.get(key);
    others.delete(key);
    if (event.type === 'removed') {
      if (earlier?.type !== 'added')
        removed.push({ ...event, [field]: earlier?.previous ?? thing });
    } else if (!earlier) {
      others.set(key, event);
    } else if (JSON.stringify(earlier.previous) !== JSON.stringify(thing)) {
      others.set(key, { ...earlier, [field]: thing });
    }
  }
  const events = removed.concat([...others.values()]);
  return events.length > 0 ? [events] : [];
}
