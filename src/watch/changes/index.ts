export { lookOnce } from './one-look.js';
export { ChangeWatcher } from './watcher.js';
