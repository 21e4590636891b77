import { copies } from './cuda-libraries.ts';
import { RUN_INSTALL } from './install-folder.ts';

export const NO_CUFFT = `cuFFT was not found, so fft and rfft use slower kernels. ${RUN_INSTALL}, or name it in PINRING_CUFFT.`;

/** The path of cuFFT, whose versions are one behind CUDA's. Throws if PINRING_CUFFT is wrong. Any thread. */
export function findCufft(): string | undefined {
  return copies('libcufft', 'PINRING_CUFFT', [12, 11])[0];
}
