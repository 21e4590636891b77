// Decodes COUNT progressive files of SIDE x SIDE with COMPONENTS, and prints their levels and the memory that they took.
import { readFileSync } from 'node:fs';
import { array, imageDecoder } from 'pinring';
import { blank, join } from './segments.ts';

const [count, side, components] = process.argv.slice(2).map(Number);
const peakMiB = () => Number(readFileSync('/proc/self/status', 'utf8').match(/VmHWM:\s+(\d+)/)[1]) / 1024;
const file = blank(side, components);
const offsets = Int32Array.from({ length: count + 1 }, (_, i) => i * file.length);
const files = { length: count, values: array(join(...Array(count).fill(file))), offsets: array(offsets) };
const decode = await imageDecoder({ width: 8, height: 8, type: Uint8Array });
const before = peakMiB();
const levels = [...new Set(await decode(files).pixels.read())];
console.log(JSON.stringify({ levels, grownMiB: peakMiB() - before }));
