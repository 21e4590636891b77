#!/usr/bin/env node
// The `pinring` command. It is committed as JavaScript, since `pinring build` must run before anything is built.
import { main, manifest } from '../scripts/steps/common.mjs';
import ensureBuilt from './ensure-built.cjs';

// Each is built from lib/cli/NAME/main.ts.
const BUNDLED = ['install', 'doctor', 'demo', 'serve'];
const USAGE = `Usage: pinring COMMAND

  install [--help] Fetch the libraries that suit this machine's GPU
  doctor [--json]  Check the runtime, driver, GPUs and libraries, and try them out
  demo [--help]    Show a pipeline hiding its copies and kernels behind its CPU work
  serve [--help]   Serve ONNX files and text models over HTTP
  build            Build the addon for this machine, or a copy that came from git
  --version        Print the version
  --help           Print this`;

// The command's own arguments then come first, as in a program of its own.
const [command] = process.argv.splice(2, 1);

await main(async () => {
  if (command === '--version' || command === '-v') {
    console.log(manifest.version);
  } else if (command === '--help' || command === '-h' || (command === 'build' && process.argv[2] === '--help')) {
    console.log(USAGE);
  } else if (command === 'build') {
    await import('../scripts/build-installed.mjs');
  } else if (BUNDLED.includes(command)) {
    ensureBuilt();
    await import(`../dist/${command}.js`);
  } else {
    console.error(command ? `There is no command '${command}'. Try pinring --help.` : USAGE);
    process.exitCode = 2;
  }
});
