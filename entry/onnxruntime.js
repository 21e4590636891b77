// See index.js.
export * from '#onnxruntime';
