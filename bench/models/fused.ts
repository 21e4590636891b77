import { setTimeout as sleep } from 'node:timers/promises';
import { type Model, synchronize } from 'pinring';

const PATIENCE_MS = 20_000;

/** A model's convolutions are compiled once, some seconds into its life. Gives the seconds until then, or NaN. */
export async function runUntilFused(net: Model, run: () => void): Promise<number> {
  for (const start = performance.now(); performance.now() - start < PATIENCE_MS; await sleep(10)) {
    run();
    await synchronize();
    if (net.stats().fused) return (performance.now() - start) / 1000;
  }
  return NaN;
}
