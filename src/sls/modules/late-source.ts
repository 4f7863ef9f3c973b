// Which source of a list exists, and what a local template says, can depend on a mount or a link
// of the same run. So both are asked again when the state runs.
import { ignoring } from '../../base/errors.js';
import { nearest } from '../../base/paths.js';
import type { State, StateContext } from '../../engine/state.js';
import { readFile } from '../../fs/contents.js';
import { inspect } from '../../fs/entries.js';
import { withDefinition } from '../../states/define.js';
import { contentsField } from '../../states/entries.js';
import { expectedSourceMountId } from '../../states/expected-mount.js';
import { MAX_FILE_BYTES } from '../text.js';

export interface Contents {
  contents?: string | Buffer;
  /** A path that is copied when the state runs. */
  source?: string;
  /** The local template that the contents were rendered from, and what it said. */
  template?: { path: string; bytes: Buffer };
  /** Whether any of it came from the pillar. */
  secret: boolean;
  /** The template depends on a function that is not supported. */
  isUnsupported?: boolean;
  late?: LateSource;
}

/** An item of the list. One without a `path` is a file that the tree has. */
export interface Candidate {
  source: string;
  path?: string | undefined;
}

/** Only its candidates count when two loads are compared. */
export class LateSource {
  readonly #load: (source: string) => Promise<Contents>;
  #last: { source: string; contents: Contents };

  constructor(
    readonly candidates: readonly Candidate[],
    loaded: { source: string; contents: Contents },
    load: (source: string) => Promise<Contents>,
  ) {
    this.#last = loaded;
    this.#load = load;
  }

  async #choose(context: StateContext): Promise<string | undefined> {
    for (const { source, path } of this.candidates) {
      if (path === undefined) return source;
      await expectedSourceMountId(path, context);
      const found = await inspect(path, context.limits).catch(
        ignoring('ENOTDIR', 'EACCES', 'ELOOP'),
      );
      if (found?.type === 'file') return source;
    }
    return undefined;
  }

  // A later edit is for a reload, which refuses a file that is broken or has become empty.
  async #hasOtherText({ repairing, limits }: StateContext): Promise<boolean> {
    const { template } = this.#last.contents;
    const now = template && !repairing && (await readFile(template.path, limits, MAX_FILE_BYTES));
    return !!now && !now.contents.equals(template.bytes);
  }

  /** A source that comes before the one in use, and that the run itself takes away. */
  takenSource(context: StateContext): string | undefined {
    const isTakenAway = (path: string): true | undefined =>
      context.statesOf(path).some(({ definition, wanted }) => {
        const claims = definition.claims?.(wanted);
        return claims?.exists === false || claims?.mounted === false;
      }) || undefined;
    const at = this.candidates.findIndex(({ source }) => source === this.#last.source);
    return this.candidates.slice(0, at).find(({ path }) => path && nearest(path, isTakenAway))
      ?.path;
  }

  async current(context: StateContext): Promise<Contents> {
    const source = await this.#choose(context);
    if (
      source !== undefined &&
      (source !== this.#last.source || (await this.#hasOtherText(context)))
    )
      this.#last = { source, contents: await this.#load(source) };
    return this.#last.contents;
  }
}

const lateOf = (wanted: unknown): LateSource => (wanted as { late: LateSource }).late;

const askingAgain = withDefinition((kind) => {
  const hooks: Partial<State['definition']> = {
    async observe(wanted, context) {
      const { contents, source, template, secret } = await lateOf(wanted).current(context);
      const now = {
        ...(wanted as object),
        contents: contents === undefined ? contents : contentsField(contents, 'contents'),
        source,
        template: template?.path,
        ...(secret && (wanted as { hidesSecrets: boolean }).hidesSecrets && { showChanges: false }),
      };
      const seen = (await kind.observe(now, context)) as {
        entry: { type: string };
        write?: unknown;
      };
      const gone = seen.write && seen.entry.type === 'file' && lateOf(wanted).takenSource(context);
      if (!gone) return seen;
      context.warn(
        `it is not replaced, since it may be the only copy of ${gone}, which this run takes away; drop that from its sources`,
      );
      return kind.observe({ ...now, replace: false }, context);
    },
    footprint: (wanted, run) => ({
      ...kind.footprint?.(wanted, run),
      reads: lateOf(wanted).candidates.map(({ path }) => path),
    }),
  };
  return Object.assign(Object.create(kind), hooks);
});

export function withLateSource(state: State, late: LateSource, hidesSecrets: boolean): State {
  Object.assign(state.wanted as object, { late, hidesSecrets });
  return askingAgain(state);
}
