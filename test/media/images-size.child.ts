// Prints `ok` for a small file whose size is damaged, and for the emptiest file that is whole.
import { imageDecoder } from 'pinring';
import { onDevice, picture, sharp } from './pictures.ts';

const damaged = await picture(160, 120).jpeg().toBuffer();
damaged.set([0x2b, 0, 0x2b, 0], damaged.indexOf(Uint8Array.of(0xff, 0xc0)) + 5); // 121 million pixels
const create = { width: 2000, height: 2000, channels: 3, background: 'grey' };
const blank = await sharp({ create }).toColourspace('b-w').jpeg({ mozjpeg: true }).toBuffer();
const decode = await imageDecoder({ width: 4, height: 4 });
console.log(String(await decode(onDevice([damaged, blank])).ok.read()));
