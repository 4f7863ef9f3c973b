// The addon's sources, for every build system: each .cc file under native/.
const { readdirSync } = require('node:fs');
const { join } = require('node:path');

const sources = readdirSync(join(__dirname, '..', 'native'), { recursive: true })
  .filter((name) => name.endsWith('.cc'))
  .map((name) => `native/${name}`)
  .sort();

module.exports = sources;
if (require.main === module) console.log(sources.join('\n'));
