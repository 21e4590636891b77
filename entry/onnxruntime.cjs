// The first line builds a copy from git. See index.js.
require('./index.cjs');
module.exports = require('../dist/onnxruntime.cjs');
