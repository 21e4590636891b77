// scripts/build.mjs turns each of these imports into a string, so that bundlers have no file to miss.
declare module '*.cuh' {
  const text: string;
  export default text;
}
declare module '*.cu' {
  const text: string;
  export default text;
}
declare module 'worker:*' {
  const source: string;
  export default source;
}
declare module 'inline:*' {
  const module: import('./inlined.ts').Inlined;
  export default module;
}
