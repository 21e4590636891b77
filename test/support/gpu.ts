// PINRING_REQUIRE_GPU=1 keeps a run that was meant for a GPU from passing by skipping. See also setup.ts.
export const requiresGpu = process.env.PINRING_REQUIRE_GPU === '1';

/**
 * For `skipIf`: whether to skip a test because it lacks a library. `find` may return nothing, or throw
 * DEVICE_UNAVAILABLE. With PINRING_REQUIRE_GPU=1 the test runs anyway, and so fails with the library's own error.
 */
export async function lacks(find) {
  if (requiresGpu) return false;
  try {
    return !(await find());
  } catch (error) {
    if (error.code === 'DEVICE_UNAVAILABLE') return true;
    throw error;
  }
}
