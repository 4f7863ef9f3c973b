// The node side of a storage driver: volumes that are published to workloads, and stay so.
import { apply, directory, keep, mounted, unmounted } from 'hoststate';

function throwIfFailed(results) {
  const { error } = results.find((result) => result.status === 'failed') ?? {};
  if (error) throw Object.assign(new Error(error.message), error);
}

/** `volumeRoot` holds each volume's data. Every call can be repeated, as an orchestrator will. */
export async function startDriver(volumeRoot, log = console.log) {
  const published = new Map();
  const keeper = await keep([]);
  keeper.on('result', ({ status, name, comment }) => log(`${status} ${name} ${comment}`));

  // One change of the list at a time, so that each caller gets the report of its own.
  let turn = Promise.resolve();
  const inTurn = (work) => {
    const done = turn.then(work);
    turn = done.catch(() => {});
    return done;
  };
  const update = () => keeper.update([...published.values()].flat());

  async function publish(volume, target, { readOnly = false } = {}) {
    if (!/^\w[\w.-]*$/.test(volume)) throw new Error(`not a volume name: ${volume}`);
    const source = `${volumeRoot}/${volume}`;
    const options = ['bind', 'nosuid', 'nodev', readOnly ? 'ro' : 'rw'];
    const states = [
      directory({ id: `data for ${target}`, path: source, mode: 0o770, parents: true }),
      mounted({ id: target, target, source, options, createTarget: true }),
    ];
    const before = published.get(target);
    published.set(target, states);
    try {
      const { results } = await update();
      throwIfFailed(results.filter(({ id }) => states.some((state) => state.id === id)));
    } catch (error) {
      if (before) published.set(target, before);
      else published.delete(target);
      await update();
      throw error;
    }
  }

  async function unpublish(target) {
    // First stop keeping it, or it would be mounted again at once.
    published.delete(target);
    await update();
    // A busy volume fails with `holders`, which tells the operator whom to stop.
    throwIfFailed((await apply([unmounted({ target, removeTarget: true })])).results);
  }

  return {
    publish: (...args) => inTurn(() => publish(...args)),
    unpublish: (target) => inTurn(() => unpublish(target)),
    isHealthy: () => keeper.status().converged,
    /** The volumes stay mounted, so the driver can be upgraded under running workloads. */
    stop: () => keeper.close(),
  };
}
