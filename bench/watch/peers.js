// Each entry loads a watcher, and gives a function that arms it and reports every path it hears of.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import { createInterface } from 'node:readline';

export const peers = {
  async hoststate() {
    const { watch } = await import('hoststate/watch');
    return async (root, report) => {
      const watcher = await watch(root);
      watcher.on('events', (events) => {
        for (const event of events) report(event.path);
      });
    };
  },

  async '@parcel/watcher'() {
    const { subscribe } = (await import('@parcel/watcher')).default;
    return async (root, report) => {
      const onEvents = (_, events) => {
        for (const event of events) report(event.path);
      };
      await subscribe(root, onEvents, { backend: 'inotify' });
    };
  },

  async nsfw() {
    const nsfw = createRequire(import.meta.url)(process.env.NSFW_DIRECTORY);
    return async (root, report) => {
      const onEvents = (events) => {
        for (const event of events) report(`${event.directory}/${event.file}`);
      };
      // Its shortest delay; the default is half a second.
      globalThis.keptAlive = await nsfw(root, onEvents, { debounceMS: 1, errorCallback() {} });
      await globalThis.keptAlive.start();
    };
  },

  async chokidar() {
    const { watch } = await import('chokidar');
    return async (root, report) => {
      const watcher = watch(root, { ignoreInitial: true }).on('all', (_, path) => report(path));
      await new Promise((resolve) => watcher.on('error', () => {}).once('ready', resolve));
    };
  },

  async 'fs.watch'() {
    return async (root, report) => {
      fs.watch(root, { recursive: true }, (_, name) => report(`${root}/${name}`)).on(
        'error',
        () => {},
      );
    };
  },

  async inotifywait() {
    return async (root, report) => {
      const events = 'create,delete,modify,close_write,attrib,move';
      const child = spawn('inotifywait', ['-m', '-r', '-e', events, '--format', '%w%f', root]);
      process.on('exit', () => child.kill('SIGKILL'));
      createInterface(child.stdout).on('line', report);
      for (let said = ''; !said.includes('established'); ) said += await once(child.stderr, 'data');
      return child.pid;
    };
  },
};
