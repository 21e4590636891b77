import { imageDecoder } from 'pinring';
import { onDevice, picture } from './pictures.ts';

const decode = await imageDecoder({ width: 8, height: 8 });
const files = onDevice(Array(64).fill(await picture(500, 375).jpeg().toBuffer()));
const first = decode(files).ok.read();
for (let i = 0; i < 100; i++) decode(files);
await first;
process.exit(7);
