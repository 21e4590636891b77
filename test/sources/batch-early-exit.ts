// Ends by itself, and with status 0, only if batches() leaves nothing behind.
import { batches } from 'pinring';

for await (const _ of batches([1, 2, 3], { size: 2, delayMs: 3_600_000 })) break;

let breakSource: (error: Error) => void;
async function* source() {
  yield 1;
  await new Promise((_, reject) => {
    breakSource = reject;
  });
}
for await (const _ of batches(source(), { size: 2, delayMs: 1 })) break;
breakSource(new Error('too late'));
setImmediate(() => console.log('left'));
