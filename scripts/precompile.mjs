// Compiles the addons that the sanitizers and the tarball use, so that CI can do it while the tests wait for things.
import { main } from './steps/common.mjs';
import { makePortable, makeSanitized } from './steps/native.mjs';

await main(() => {
  for (const name of ['address', 'thread']) makeSanitized(name);
  for (const arch of ['x64', 'arm64']) makePortable(arch);
});
