// Opens the input and the output: raw RGBA frames as they are, and all else through ffmpeg.
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { closeSync, constants, fstatSync, mkdtempSync, openSync, rmSync, writeFile } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';

export interface Size {
  width: number;
  height: number;
}

export interface Input extends Size {
  descriptor: number;
  /** Known only for a raw file. */
  count?: number;
  /** The rate that a video was made for. */
  fps?: number;
  /** Call it at the end of the frames. Rejects with ffmpeg's message if they ended too soon. */
  ended(): Promise<void>;
  /** Call it to read no further. */
  stop(): void;
}

const isRaw = (path: string): boolean => /\.(rgba|raw)$/i.test(path);
const RAW = ['-f', 'rawvideo', '-pix_fmt', 'rgba'];
const MISSING = 'is not on the PATH. Install ffmpeg, or use files of raw frames (.rgba).';

/** Starts ffmpeg with a real pipe as its input or output. A child's stream would cost a copy of every frame. */
function ffmpeg(side: 'stdin' | 'stdout', args: string[]): Pick<Input, 'descriptor' | 'ended' | 'stop'> {
  const folder = mkdtempSync(join(tmpdir(), 'pinring-video-'));
  const path = join(folder, 'frames');
  execFileSync('mkfifo', [path]);
  // With the first one open, the others need not wait for a peer.
  const [both, reading, writing] = [constants.O_RDWR, constants.O_RDONLY, constants.O_WRONLY].map((flags) =>
    openSync(path, flags),
  );
  rmSync(folder, { recursive: true });
  const child = spawn('ffmpeg', ['-nostdin', '-v', 'error', '-xerror', ...args], {
    stdio: side === 'stdin' ? [reading, 'ignore', 'pipe'] : ['ignore', writing, 'pipe'],
  });
  for (const descriptor of [both, side === 'stdin' ? reading : writing]) closeSync(descriptor);
  // Before pinring's own listener, which would wait for a producer that waits for ffmpeg.
  const stop = (): void => void child.kill('SIGKILL');
  process.prependListener('exit', stop);

  let log = '';
  child.stderr?.on('data', (data) => {
    log = `${log}${data}`.slice(-2000);
  });
  // Some damage is only logged, and the status stays 0.
  const problem = new Promise<string>((resolve) => {
    child.on('error', () => resolve(`ffmpeg ${MISSING}`));
    child.on('close', (status, signal) =>
      resolve(status === 0 && !log ? '' : `ffmpeg: ${log.trim() || `ended with ${signal ?? status}`}`),
    );
  });
  const ended = async (): Promise<void> => {
    if (await problem) throw new Error(await problem);
  };
  return { descriptor: side === 'stdin' ? writing : reading, ended, stop };
}

function probe(path: string): Size & { fps: number } {
  const entries = 'stream=width,height,avg_frame_rate:stream_side_data=rotation';
  const args = ['-v', 'error', '-select_streams', 'V:0', '-show_entries', entries, '-of', 'json', `file:${path}`];
  const { error, status, stdout, stderr } = spawnSync('ffprobe', args, { encoding: 'utf8' });
  if (error) throw new Error(`ffprobe ${MISSING}`);
  if (status !== 0) throw new Error(`ffprobe: ${stderr.trim()}`);
  const [stream] = JSON.parse(stdout).streams;
  if (!stream?.width) throw new Error(`${path} has no video. ${stderr}`.trim());
  const [frames, seconds] = stream.avg_frame_rate.split('/');
  // ffmpeg turns a phone's upright video for us.
  const turned = stream.side_data_list?.some(({ rotation = 0 }) => Math.abs(rotation) % 180 === 90);
  const [width, height] = turned ? [stream.height, stream.width] : [stream.width, stream.height];
  return { width, height, fps: frames / seconds };
}

export function openInput(path: string, size: Size | undefined): Input {
  if (!isRaw(path)) {
    const { width, height, fps } = { ...probe(path), ...size };
    const each = ['-map', '0:V:0', '-fps_mode', 'passthrough', '-s', `${width}x${height}`];
    return { width, height, fps, ...ffmpeg('stdout', ['-i', `file:${path}`, ...each, ...RAW, '-']) };
  }
  if (!size) throw new Error(`${path} holds raw frames, which do not tell their size. Add --size, such as 1920x1080.`);
  const descriptor = openSync(path, 'r');
  const bytes = fstatSync(descriptor).size;
  const count = bytes / (size.width * size.height * 4);
  if (count === 0 || !Number.isInteger(count)) {
    throw new Error(
      `${path} has ${bytes} bytes, which is ${count.toFixed(2)} RGBA frames of ${size.width}x${size.height}. ` +
        'It is truncated, or --size is wrong.',
    );
  }
  return { ...size, descriptor, count, ended: async () => {}, stop() {} };
}

export interface Output {
  /** Resolves when `frame` may be reused. */
  write(frame: Uint32Array): Promise<void>;
  close(): Promise<void>;
}

export function openOutput(path: string, { width, height }: Size, fps: number): Output {
  // Players expect 4:2:0, which needs even sides.
  const format = width % 2 === 0 && height % 2 === 0 && /\.(mp4|mov)$/i.test(path) ? ['-pix_fmt', 'yuv420p'] : [];
  const args = [...RAW, '-s', `${width}x${height}`, '-r', `${fps}`, '-i', '-', ...format, '-y', `file:${path}`];
  const encoder = isRaw(path) ? undefined : ffmpeg('stdin', args);
  const descriptor = encoder?.descriptor ?? openSync(path, 'w');
  return {
    async write({ buffer, byteOffset, byteLength }) {
      try {
        await promisify(writeFile)(descriptor, new Uint8Array(buffer, byteOffset, byteLength));
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code === 'EPIPE') await encoder?.ended(); // its message says why
        throw error;
      }
    },
    async close() {
      closeSync(descriptor);
      await encoder?.ended();
    },
  };
}
