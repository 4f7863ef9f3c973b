// A web server as a Type=notify service: systemd hands it its socket, learns when it is ready, and
// restarts it if its event loop stops turning. hello.service says how to install it.
import { createServer } from 'node:http';
import { listenFds, notify, watchdog } from 'hoststate/systemd';

let served = 0;

const server = createServer((request, response) => {
  if (request.method === 'POST' && request.url === '/hang') {
    // The bug that a watchdog is for: the process lives on, and serves nobody.
    for (;;);
  }
  response.end(`hello from process ${process.pid}\n`);
  notify({ status: `requests served: ${++served}` });
});

// Started by hand, it has no socket from systemd, and `notify` and `watchdog` do nothing.
const socket = listenFds().find(({ name }) => name === 'http');
server.listen(socket ? { fd: socket.fd } : { host: '127.0.0.1', port: 8080 }, () => {
  watchdog();
  notify({ ready: true, status: 'waiting for the first request' });
});

process.once('SIGTERM', () => {
  notify({ stopping: true });
  server.close();
});
