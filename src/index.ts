export { pathFromBytes, pathToBytes } from './bytes.js';
export { defineState } from './engine/state.js';
export { HostStateError, SystemError } from './errors.js';
export * from './states/services.js';
