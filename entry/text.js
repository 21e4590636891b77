// See index.js.
export * from '#text';
