// The folder that holds this Node's own headers, if they are installed: that spares a download.
const { existsSync } = require('node:fs');
const { join } = require('node:path');

const prefix = join(process.execPath, '../..');
const isInstalled = ['node_api.h', 'common.gypi'].every((name) =>
  existsSync(join(prefix, 'include/node', name)),
);

/** Variables for node-gyp's environment. A `nodedir` that the user has set wins. */
exports.headerEnv =
  isInstalled && !process.env.npm_config_nodedir ? { npm_config_nodedir: prefix } : {};
