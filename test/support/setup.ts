// Runs before the tests, under vitest (vitest.config.ts) and under `bun test` (bunfig.toml).
import { requiresGpu } from './gpu.ts';

process.env.ORT_DISABLE_TELEMETRY ??= '1';

if (requiresGpu) {
  const { device } = (await import('pinring')).Stream.current;
  if (!device.startsWith('cuda')) throw new Error(`PINRING_REQUIRE_GPU is 1, and the default device is ${device}.`);
}
