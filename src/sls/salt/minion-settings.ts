// The settings of a minion that change what Salt makes of a tree. Each is honoured, or else refused
// at the point where Salt would use it.
import { merged } from '../data.js';
import type { Trimming } from '../jinja/lexer.js';
import { type Origin, UnsupportedError } from '../problems.js';
import { type Dict, isDict, type Value } from '../values.js';

type Use = 'states' | 'top' | 'pillar' | 'pillar top';

/** By what they bear on: the settings that are refused, each with the values that change nothing. */
const REFUSED: Record<Use, Record<string, Value[]>> = {
  states: { state_auto_order: [true], disabled_requisites: [] },
  top: { state_top: ['top.sls'], saltenv: ['base'], environment: ['base'] },
  pillar: { decrypt_pillar: [] },
  'pillar top': { state_top: ['top.sls'], pillarenv: ['base'], ext_pillar: [] },
};

const JINJA_DEFAULTS: Record<string, Value> = {
  block_start_string: '{%',
  block_end_string: '%}',
  variable_start_string: '{{',
  variable_end_string: '}}',
  comment_start_string: '{#',
  comment_end_string: '#}',
  line_statement_prefix: '',
  line_comment_prefix: '',
  newline_sequence: '\n',
  keep_trailing_newline: false,
  autoescape: false,
};

function isEmpty(value: Value): boolean {
  if (Array.isArray(value)) return value.length === 0;
  return isDict(value) ? value.size === 0 : value === null || value === '';
}

export class MinionSettings {
  readonly values: Dict = new Map();
  readonly #origins = new Map<Value, Origin>();

  set(key: Value, value: Value, origin: Origin): void {
    this.values.set(key, value);
    this.#origins.set(key, origin);
  }

  isOn(key: string): boolean {
    return Boolean(this.values.get(key));
  }

  isSet(key: string): boolean {
    return !isEmpty(this.values.get(key) ?? null);
  }

  refusal(key: string, name = key, advice = ''): UnsupportedError {
    const { file, line } = this.#origins.get(key) as Origin;
    const message = `the minion's setting ${name} is not supported, and would change the result${advice}`;
    return new UnsupportedError([{ file, line, name, kind: 'argument', message }]);
  }

  /** Throws if a setting that hoststate lacks bears on this. */
  check(use: Use): void {
    for (const [key, harmless] of Object.entries(REFUSED[use])) {
      if (this.isSet(key) && !harmless.includes(this.values.get(key) ?? null))
        throw this.refusal(key);
    }
  }

  /** Salt has one Jinja environment for SLS files, and one for every other template. */
  trimming(isSls: boolean): Trimming {
    const key = isSls ? 'jinja_sls_env' : 'jinja_env';
    const given = this.values.get(key);
    const options: Dict = isDict(given) ? given : new Map();
    for (const [name, usual] of Object.entries(JINJA_DEFAULTS)) {
      if ((options.get(name) ?? usual) !== usual) throw this.refusal(key, `${key}:${name}`);
    }
    const isOn = (name: string): boolean =>
      Boolean(options.get(name)) || this.isOn(`jinja_${name}`);
    return { trimBlocks: isOn('trim_blocks'), lstripBlocks: isOn('lstrip_blocks') };
  }

  mergePillars(base: Dict, over: Dict): Dict {
    const key = 'pillar_source_merging_strategy';
    const strategy = this.values.get(key) ?? 'smart';
    if (strategy === 'overwrite') return new Map([...base, ...over]);
    const isRecursive = strategy === 'smart' || strategy === 'recurse' || strategy === 'none';
    if (!isRecursive && [...over.keys()].some((one) => base.has(one))) throw this.refusal(key);
    return merged(base, over, this.isOn('pillar_merge_lists'));
  }
}
