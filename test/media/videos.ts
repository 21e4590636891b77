// The test videos, each with its frames and times as ffmpeg gives them. For a machine without ffmpeg, make them elsewhere
// with `node test/media/videos.ts FOLDER`, and name that folder in PINRING_TEST_VIDEOS.
import { execFile, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

export const SIZE = { width: 32, height: 24 };
export const hasFfmpeg = spawnSync('ffmpeg', ['-version']).status === 0;

// The hue turns, so that no frame looks like those near it.
const source = (frames, size = '256x160', more = '') =>
  `-f lavfi -i testsrc2=256x160:r=30,hue=h=n*47,scale=${size}${more} -frames:v ${frames}`;
const X264 = '-c:v libx264 -preset veryfast -crf 30 -pix_fmt yuv420p -sc_threshold 0';
const B_FRAMES = '-bf 3 -b_strategy 0';
const X265 = '-c:v libx265 -preset ultrafast -x265-params log-level=none:scenecut=0:bframes=3:keyint=18:min-keyint=18';
const VP9 = '-c:v libvpx-vp9 -cpu-used 5 -b:v 200k -g 30';
const colours = (matrix, range) => `,scale=out_color_matrix=${matrix}:out_range=${range}`;
const tags = (matrix, range) => `-colorspace ${matrix} -color_range ${range}`;

/** Each name's arguments for ffmpeg. Those of the second group read files of the first. */
const RECIPES = [
  {
    'b-frames.mp4': `${source(240)} ${X264} ${B_FRAMES} -g 30 -movflags faststart`,
    'open-groups.mp4': `${source(120)} ${X264} ${B_FRAMES} -g 18 -x264-params open-gop=1`,
    'one-key.mkv': `${source(150)} ${X264} ${B_FRAMES} -g 999`,
    'all-keys.mov': `${source(60)} ${X264} -g 1`,
    'variable-rate.mp4': `${source(50, '256x160', ',setpts=N+floor(N/7)*5+floor(N/3)')} ${X264} ${B_FRAMES} -g 20`,
    'wide-pixels.mp4': `${source(6, '256x160', ',setsar=3/2')} ${X264}`,
    'cropped.mp4': `${source(6, '250x150', ',setsar=1')} ${X264}`,
    'bt601-full.mp4': `${source(6, '256x160', colours('bt601', 'pc'))} ${X264} ${tags('smpte170m', 'pc')}`,
    'bt709.mp4': `${source(6, '256x160', colours('bt709', 'tv'))} ${X264} ${tags('bt709', 'tv')}`,
    'bt709-full.mp4': `${source(6, '320x192', `${colours('bt709', 'pc')},setsar=1`)} ${X264} ${tags('bt709', 'pc')}`,
    'hevc-open-groups.mp4': `${source(130)} ${X265}:open-gop=1 -pix_fmt yuv420p`,
    'hevc-10-bit.mkv': `${source(20, '256x160', colours('bt709', 'tv'))} ${X265} -pix_fmt yuv420p10le ${tags('bt709', 'tv')}`,
    'hevc-444.mp4': `${source(6)} ${X265} -pix_fmt yuv444p`,
    'hdr.mp4': `${source(2)} ${X265} -pix_fmt yuv420p10le -color_trc smpte2084 -colorspace bt2020nc`,
    'vp9-hidden-frames.webm': `${source(64)} ${VP9} -auto-alt-ref 1 -lag-in-frames 16 -pix_fmt yuv420p -pass 2`,
    'vp9-odd-size.webm': `${source(6, '255x161', `${colours('bt709', 'pc')},setsar=1`)} ${VP9} -pix_fmt yuv420p ${tags('bt709', 'pc')}`,
    'vp9-odd-10-bit.mp4': `${source(6, '255x161', `${colours('bt709', 'pc')},setsar=1`)} ${VP9} -pix_fmt yuv420p10le ${tags('bt709', 'pc')}`,
    'av1.mp4': `${source(12)} -c:v libaom-av1 -cpu-used 8 -g 8 -pix_fmt yuv420p`,
    'mpeg4.mp4': `${source(2)} -c:v mpeg4`,
  },
  {
    'cut.mp4': '-ss 1.4 -i b-frames.mp4 -t 2 -c copy',
    'cut-open-groups.mp4': '-ss 1.4 -i hevc-open-groups.mp4 -c copy',
    'fragments.mp4': '-i b-frames.mp4 -frames:v 90 -c copy -movflags frag_keyframe+empty_moov',
    'b-frames.mkv': '-i b-frames.mp4 -c copy -cluster_time_limit 900',
    'size-change.mkv': '-f concat -i parts.txt -c copy',
  },
];

// ffmpeg's options for these differ among its versions, so they are written into the files.
function withBox(bytes, type, change) {
  const copy = Buffer.from(bytes);
  change(copy.subarray(copy.lastIndexOf(type) + 4));
  return copy;
}
const turned = (a, b, c, d) => (box) => {
  for (const [i, value] of [a, b, 0, c, d].entries()) box.writeInt32BE(value << 16, 40 + 4 * i);
};
const EDITS = {
  'turned-90.mp4': ['wide-pixels.mp4', 'tkhd', turned(0, 1, -1, 0)],
  'turned-180.mp4': ['cropped.mp4', 'tkhd', turned(-1, 0, 0, -1)],
  'turned-270.mp4': ['cropped.mp4', 'tkhd', turned(0, -1, 1, 0)],
  'mirrored.mp4': ['cropped.mp4', 'tkhd', turned(0, 1, 1, 0)],
  'trimmed.mp4': ['open-groups.mp4', 'elst', (box) => box.writeUInt32BE(1490, 8)],
};

export async function makeVideos(folder) {
  mkdirSync(folder, { recursive: true });
  const ffmpeg = (line) => promisify(execFile)('ffmpeg', `-nostdin -y ${line}`.split(' '), { cwd: folder });
  const exact = '-vsync passthrough';
  async function describe(name) {
    const scale = `scale=${SIZE.width}:${SIZE.height}:flags=bilinear+accurate_rnd+full_chroma_int`;
    const { stderr } = await ffmpeg(`-i ${name} ${exact} -vf showinfo,${scale} -pix_fmt rgb24 -f rawvideo ${name}.rgb`);
    const times = [...stderr.matchAll(/pts_time:(\S+)/g)].map(([, time]) => Number(time));
    writeFileSync(join(folder, `${name}.json`), JSON.stringify(times.map((time) => time - times[0])));
  }
  async function make([name, recipe]) {
    if (recipe.endsWith('-pass 2')) await ffmpeg(`${recipe.replace(/2$/, '1')} -f null -`);
    await ffmpeg(`${recipe} ${exact} ${name}`);
    await describe(name);
  }
  writeFileSync(join(folder, 'parts.txt'), 'file bt601-full.mp4\nfile bt709-full.mp4\nfile bt709.mp4\n');
  for (const group of RECIPES) await Promise.all(Object.entries(group).map(make));
  for (const [name, [from, type, change]] of Object.entries(EDITS)) {
    writeFileSync(join(folder, name), withBox(readFileSync(join(folder, from)), type, change));
  }
  await Promise.all(Object.keys(EDITS).map(describe));
}

/** What ffmpeg gives: for each frame, its time and its pixels as RGB bytes. */
export function referenceOf(path) {
  const [bytes, length] = [readFileSync(`${path}.rgb`), 3 * SIZE.width * SIZE.height];
  const times = JSON.parse(readFileSync(`${path}.json`, 'utf8'));
  return times.map((time, i) => ({ time, pixels: bytes.subarray(i * length, (i + 1) * length) }));
}

export const canMock = ['/usr/include/ffnvcodec', '/usr/share/doc/libavcodec-dev'].every((path) => existsSync(path));

/** Builds nvcuvid.cc in the folder, and gives the library's path. */
export async function buildMock(folder) {
  const here = (path) => fileURLToPath(new URL(path, import.meta.url));
  const path = join(folder, 'libnvcuvid.so');
  const flags = ['-std=c++17', '-O1', '-shared', '-fPIC', `-I${here('../../native')}`];
  await promisify(execFile)('g++', [...flags, here('nvcuvid.cc'), '-o', path, '-lavcodec', '-lavutil']);
  return path;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) await makeVideos(process.argv[2]);
