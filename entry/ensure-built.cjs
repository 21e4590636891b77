const { spawnSync } = require('node:child_process');
const { existsSync } = require('node:fs');
const { join } = require('node:path');

/** Builds a copy that came from git. A tarball is built already. */
module.exports = function ensureBuilt() {
  if (existsSync(join(__dirname, '../dist/index.cjs'))) return;
  const { status } = spawnSync(process.execPath, [join(__dirname, '../scripts/build-installed.mjs')], {
    stdio: ['ignore', 2, 2],
  });
  if (status !== 0) throw new Error('pinring could not be built. Mend what is named above, and run: npx pinring build');
};
