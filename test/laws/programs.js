// The suite's C programs. The guest has no compiler, so the host runs this before booting it.
import { compile } from '../interference/processes.js';

compile(new URL('../interference/mounter.c', import.meta.url));
export const injector = compile(new URL('injector.c', import.meta.url));
