// Builds dist/, with the packages that are installed already.
//   --unity     compiles each native folder as one unit, which is quicker for a fresh build and slower after an edit
//   --quick     does the same with less optimisation, which saves a third of the time
//   --portable  makes the tarball's prebuilt addons in place of one for this machine
//   --no-types  leaves out the declarations, and so needs no TypeScript
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import {
  bundleCommands,
  bundleLibrary,
  copyHeaders,
  copyLicenses,
  declareTypes,
  embedAddons,
} from './steps/bundle.mjs';
import { main, root } from './steps/common.mjs';
import { linkEntry } from './steps/entry.mjs';
import { buildForHost, buildPortable } from './steps/native.mjs';

await main(async () => {
  if (process.argv.includes('--portable')) {
    rmSync(join(root, 'dist'), { recursive: true, force: true });
    embedAddons(buildPortable());
  } else {
    buildForHost(process.argv);
    embedAddons({ [process.arch]: join(root, 'dist/pinring.node') });
  }
  await bundleLibrary();
  await bundleCommands();
  if (!process.argv.includes('--no-types')) declareTypes();
  copyHeaders();
  copyLicenses();
  linkEntry();
});
