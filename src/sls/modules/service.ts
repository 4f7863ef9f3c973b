// service.*. With `watches: true`, `call.triggers` holds what `watch` or `listen` names;
// `call.listening` marks the extra state of a `listen`, and `call.scope` follows `--user`.
import type { SaltFunction } from './arguments.js';

export const serviceFunctions: Record<string, SaltFunction> = {};
