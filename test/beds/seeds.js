// Property tests are seeded and quick. SEED and FUZZ_RUNS make them neither.
export const seed = Number(process.env.SEED ?? 20_260_101);
export const runs = (usual) => Number(process.env.FUZZ_RUNS ?? usual);

/** A small seeded generator of whole numbers below `limit`. */
export function randomFrom(start) {
  let state = start >>> 0 || 1;
  return (limit) => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) % limit;
  };
}
