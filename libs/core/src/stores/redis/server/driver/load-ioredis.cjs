// An app on another store should not load ioredis, and a client is made synchronously, so `import()`
// will not do. This file is CommonJS because bundlers follow a plain `require`, and not `createRequire`.
let ioredis;
exports.loadIoredis = () => (ioredis ??= require('ioredis'));
