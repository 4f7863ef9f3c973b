/** A set for each path. Most paths have one member, which is kept without a `Set` of its own. */
export class ByPath<T extends object> {
  readonly #members = new Map<string, T | Set<T>>();

  has(path: string): boolean {
    return this.#members.has(path);
  }

  at(path: string): Iterable<T> {
    const found = this.#members.get(path);
    return found instanceof Set ? found : found ? [found] : [];
  }

  add(path: string, member: T): void {
    const found = this.#members.get(path);
    if (found instanceof Set) found.add(member);
    else this.#members.set(path, found ? new Set([found, member]) : member);
  }

  /** Whether that was the last at `path`. */
  delete(path: string, member: T): boolean {
    const found = this.#members.get(path);
    const isLast =
      found instanceof Set ? found.delete(member) && found.size === 0 : found === member;
    return isLast && this.#members.delete(path);
  }
}
