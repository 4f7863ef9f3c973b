// All of the service states that needs systemd, as one module to load late.
export { act } from './act.js';
export { observe } from './observe.js';
export { recordPendingRestart } from './pending-restarts.js';
export { plan } from './plan.js';
export { reloadIfUnread } from './reload.js';
export { watch } from './watch.js';
