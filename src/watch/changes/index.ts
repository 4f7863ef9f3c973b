export { scanOnce } from './one-scan.js';
export { ChangeWatcher } from './watcher.js';
