// All of the service states that needs systemd, as one module to load late.
export { act } from './act.js';
export { recordDebt } from './debts.js';
export { observe } from './observe.js';
export { plan } from './plan.js';
export { watch } from './watch.js';
