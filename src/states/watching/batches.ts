// The paths that are armed in one turn share a request. Each mount has its own, since it may hang.

import { nextTurn } from '../../base/limits.js';
import type { Mount } from '../../host/table.js';

const PATHS_A_BATCH = 500;

export class Batches<T> {
  readonly #open = new Map<Mount | undefined, { paths: Set<string>; answer: Promise<T> }>();

  constructor(private readonly send: (paths: string[]) => Promise<T>) {}

  join(path: string, mount: Mount | undefined): Promise<T> {
    const open = this.#open.get(mount);
    if (open && open.paths.size < PATHS_A_BATCH) {
      open.paths.add(path);
      return open.answer;
    }
    const paths = new Set([path]);
    const answer = nextTurn().then(() => {
      if (this.#open.get(mount)?.paths === paths) this.#open.delete(mount);
      return this.send([...paths]);
    });
    this.#open.set(mount, { paths, answer });
    return answer;
  }
}
