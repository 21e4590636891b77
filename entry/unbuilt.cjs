// The first use of a copy from git. See index.js.
require('./ensure-built.cjs')();
module.exports = require('../dist/index.cjs');
