// A build writes a package.json into this folder, which makes '#library' mean dist/. Until then (that is, only in a
// copy from git) the package's own package.json decides, and it means unbuilt.js. Both are static, for bundlers.
export * from '#library';
