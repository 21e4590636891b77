// See index.js.
module.exports = require('#library');
