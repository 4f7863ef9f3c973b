// Every state function that is supported, and the arguments that all of them take.
import { type Argument, NOT_NEEDED, number, refused, type SaltFunction, to } from './arguments.js';
import { fileFunctions } from './file.js';
import { mountFunctions } from './mount.js';
import { pkgFunctions } from './pkg.js';
import { serviceFunctions } from './service.js';

export const FUNCTIONS: ReadonlyMap<string, SaltFunction> = new Map(
  Object.entries({ ...mountFunctions, ...fileFunctions, ...pkgFunctions, ...serviceFunctions }),
);

const RUNS_A_COMMAND: Argument = { refusal: () => 'hoststate runs no commands' };

export const COMMON_ARGUMENTS: Record<string, Argument> = {
  // These are used before the function is called.
  name: {},
  names: {},
  order: {},
  failhard: {},
  timeout_ms: to('timeoutMs', number),
  onlyif: RUNS_A_COMMAND,
  unless: RUNS_A_COMMAND,
  check_cmd: RUNS_A_COMMAND,
  creates: refused("test for the path with salt['file.file_exists'] instead"),
  retry: refused('hoststate agent retries by itself'),
  runas: refused('states run as the caller', 'root'),
  umask: refused('give a mode instead'),
  test: refused('use --dry-run'),
  saltenv: refused('there is only the base environment', 'base'),
  fire_event: NOT_NEEDED,
  parallel: NOT_NEEDED,
  reload_modules: NOT_NEEDED,
  reload_grains: NOT_NEEDED,
  reload_pillar: NOT_NEEDED,
  aggregate: NOT_NEEDED,
};
