// Builds dist/. With --portable, it holds the tarball's prebuilt addons in place of one for this machine.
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
    buildForHost();
    embedAddons({ [process.arch]: join(root, 'dist/pinring.node') });
  }
  await bundleLibrary();
  await bundleCommands();
  declareTypes();
  copyHeaders();
  copyLicenses();
  linkEntry();
});
