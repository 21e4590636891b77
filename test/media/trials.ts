// node test/media/trials.ts: times the decoder alone in each way that PINRING_JPEG_TRY names, and checks its pixels.
//   cores-25, cores-50  that percentage of a group goes to the GPU's ordinary cores, beside its JPEG engine
//   cores-auto          the percentage follows which of the two finishes last, while the reader's stream is idle
//   overlap             the next group is decoded while this one is resized, which doubles the memory bound
//   host-codes          with no engine, batches are split with no regard to who reads their Huffman codes
import { imageDecoder, synchronize } from 'pinring';
import { runScript } from '../support/index.ts';
import { BYTES, meanDifference, onDevice, sharp } from './pictures.ts';

const CASES = {
  engine: ['', 'cores-25', 'cores-50', 'cores-auto', 'overlap', 'cores-auto,overlap'],
  cores: ['', 'host-codes'],
};
const BATCHES = [
  [256, 500, 375],
  [100, 800, 600],
  [16, 4000, 3000],
];

async function measure([count, width, height], hardware) {
  const noise = { type: 'gaussian', mean: 128, sigma: 40 };
  const grain = await sharp({ create: { width: 500, height: 375, channels: 3, background: 'grey', noise } })
    .png()
    .toBuffer();
  const kinds = await Promise.all(
    [0, 1, 2].map((i) =>
      sharp(grain)
        .resize(width, height)
        .linear(1, 40 * i - 40)
        .jpeg({ quality: 60 })
        .toBuffer(),
    ),
  );
  using decode = await imageDecoder({ width: 224, height: 224, ...BYTES, hardware });
  const files = onDevice(Array.from({ length: count }, (_, i) => kinds[i % 3]));
  const rate = async (calls) => {
    const start = performance.now();
    for (let i = 0; i < calls; i++) decode(files);
    await synchronize();
    return (calls * count * 1000) / (performance.now() - start);
  };
  const calls = Number(process.env.CALLS ?? 16);
  await rate(calls);
  const rates = [await rate(calls), await rate(calls), await rate(calls)].sort((a, b) => a - b);

  const [pixels, length] = [await decode(files).pixels.read(), 3 * 224 * 224];
  const resized = (file) =>
    sharp(file).resize(224, 224, { kernel: 'linear', fastShrinkOnLoad: false }).raw().toBuffer();
  const expected = await Promise.all(kinds.map(resized));
  const offBy = (_, i) => meanDifference(pixels.subarray(i * length, (i + 1) * length), expected[i % 3]);
  const worst = Math.max(...Array.from({ length: count }, offBy));
  return `${count} of ${width}x${height}: ${Math.round(rates[1])}/s${worst <= 3 ? '' : ` WRONG by ${worst.toFixed(1)}`}`;
}

if (process.argv[2]) {
  const figures = [];
  for (const batch of BATCHES) figures.push(await measure(batch, process.argv[2] === 'engine'));
  console.log(figures.join('; '));
} else {
  for (const [decoder, ways] of Object.entries(CASES)) {
    for (const way of ways) {
      const ran = await runScript(new URL(import.meta.url), [decoder], { env: { PINRING_JPEG_TRY: way } });
      console.log(
        `${decoder} ${way || 'default'}: ${ran.status === 0 ? ran.stdout.trim() : `FAILED ${ran.signal} ${ran.stderr}`}`,
      );
    }
  }
}
