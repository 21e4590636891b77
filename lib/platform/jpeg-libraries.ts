// Finds the library that decodes JPEG files on each kind of device. Any thread.
import { PinringError } from '../errors.ts';
import { copies } from './cuda-libraries.ts';
import { RUN_INSTALL } from './install-folder.ts';

const LIBRARIES = {
  cuda: {
    name: 'nvJPEG, which decodes images on a GPU,',
    stem: 'libnvjpeg',
    versions: [13, 12],
    variable: 'PINRING_NVJPEG',
    remedy: RUN_INSTALL,
  },
  cpu: {
    name: 'libjpeg-turbo, which decodes images on the CPU device,',
    stem: 'libturbojpeg',
    versions: [0],
    variable: 'PINRING_TURBOJPEG',
    remedy: 'Run `apt install libturbojpeg0` (libturbojpeg on Ubuntu) or `conda install libjpeg-turbo`',
  },
};
type Kind = keyof typeof LIBRARIES;

/** Its path. Throws if its variable is wrong. */
export function findJpegLibrary(kind: Kind): string | undefined {
  const { stem, variable, versions } = LIBRARIES[kind];
  return copies(stem, variable, versions)[0];
}

export function jpegLibraryMissing(kind: Kind): string {
  const { name, remedy, variable } = LIBRARIES[kind];
  return `${name} was not found. ${remedy}, or set ${variable} to its folder.`;
}

/** The same as findJpegLibrary(), for a caller that cannot do without it. */
export function jpegLibraryFor(kind: Kind): string {
  const path = findJpegLibrary(kind);
  if (path) return path;
  throw new PinringError('DEVICE_UNAVAILABLE', jpegLibraryMissing(kind));
}
