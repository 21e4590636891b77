// Preloaded into a service's child process. On SIGUSR2 it makes a real fault on the device that the model is using.
import { isMainThread } from 'node:worker_threads';

if (isMainThread && process.env.PINRING_CHILD) {
  process.on('SIGUSR2', async () => {
    const { kernel } = await import('pinring');
    (await kernel('__global__ void fault() { __trap(); }', 'fault'))({ threads: 1 });
  });
}
