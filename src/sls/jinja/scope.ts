import type { Value } from '../values.js';

/** The variables of a template, a macro's call or one turn of a loop. */
export class Scope {
  constructor(
    readonly parent?: Scope,
    readonly variables: Map<string, Value> = new Map(),
  ) {}

  get(name: string): Value | undefined {
    const own = this.variables.get(name);
    return own === undefined ? this.parent?.get(name) : own;
  }

  set(name: string, value: Value): void {
    this.variables.set(name, value);
  }

  /** A copy that later assignments don't reach. The outermost scope never changes. */
  snapshot(): Scope {
    return this.parent ? new Scope(this.parent.snapshot(), new Map(this.variables)) : this;
  }

  names(): string[] {
    return [...this.variables.keys(), ...(this.parent?.names() ?? [])];
  }
}
