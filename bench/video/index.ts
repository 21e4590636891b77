// The section on video files, against a bare decoding loop and FFmpeg. Times are us for each frame.
import { execFile, spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { Stream } from 'pinring';
import { exported } from '../models/exported.ts';
import { digits, type Report } from '../report.ts';
import type { Clip } from './files.ts';
import type { Figures, Run } from './probe.ts';

type Timed = Pick<Run, 'frames' | 'seconds'>;

const here = (path: string): string => fileURLToPath(new URL(path, import.meta.url));
const execute = (program: string, ...args: string[]) => promisify(execFile)(program, args, { timeout: 120_000 });
const has = (program: string): boolean => !spawnSync(program, ['-version']).error;

function add(report: Report, name: string, { frames, seconds }: Timed, note = ''): number {
  return report.add(name, 0, [(seconds * 1e6) / frames], `${Math.round(frames / seconds)} a second${note}`);
}

async function python(report: Report, name: string, peer: string, path: string): Promise<number> {
  const answer = await execute('python3', '-B', here('./peers.py'), peer, path).then(
    ({ stdout }) => JSON.parse(/^\{".*/m.exec(stdout)?.[0] ?? '{"skipped":"it printed nothing"}'),
    (error) => ({
      skipped: String(error.stderr || error)
        .trim()
        .split('\n')
        .at(-1),
    }),
  );
  if (!answer.skipped) return add(report, name, answer);
  report.skip(`${name}: ${answer.skipped}`);
  return NaN;
}

/** A process for each core, which is faster than its own threads. */
async function ffmpeg(report: Report, clip: Clip): Promise<number> {
  if (!has('ffmpeg')) return python(report, "OpenCV's FFmpeg on all cores", 'opencv', clip.path);
  const rest = '-vf crop=ih:ih,scale=224:224:flags=bilinear -pix_fmt rgb24 -f null -'.split(' ');
  const [cores, start] = [availableParallelism(), performance.now()];
  const one = () => execute('ffmpeg', '-nostdin', '-v', 'error', '-threads', '1', '-i', clip.path, ...rest);
  await Promise.all(Array.from({ length: cores }, one));
  const seconds = (performance.now() - start) / 1000;
  return add(report, 'ffmpeg on all cores', { frames: cores * clip.packets.length, seconds });
}

/** On one engine, and at its best on all. The latter decodes as many frames as the seven files have. */
async function bare(report: Report, clip: Clip, folder: string, repeats: number): Promise<[number, number]> {
  if (!has('g++')) {
    report.skip('the bare loop: g++ is not in PATH');
    return [NaN, NaN];
  }
  const [program, file] = [join(folder, 'bare'), join(folder, 'clip.bin')];
  (await import('./files.ts')).writeAnnexB(clip, file);
  await execute('g++', '-std=c++17', '-O2', '-pthread', here('./bare.cc'), '-o', program, '-ldl');
  async function run(threads: number, each: number): Promise<number> {
    const timed: Run = JSON.parse((await execute(program, file, `${threads}`, `${each}`)).stdout);
    if (timed.frames !== threads * each * clip.packets.length)
      throw new Error(`The bare loop gave ${timed.frames} frames.`);
    return add(
      report,
      `a bare loop, ${threads} decoder${threads > 1 ? 's' : ''}`,
      timed,
      `; ${digits(timed.cores)} cores`,
    );
  }
  return [await run(1, 2), Math.min(await run(7, repeats), await run(14, repeats / 2))];
}

async function measure(report: Report, folder: string): Promise<void> {
  const { readClip, writeRepeated } = await import('./files.ts');
  const clip = await readClip();
  const repeats = report.quick ? { part: 2, long: 8 } : { part: 4, long: 24 };
  const [part, long] = [join(folder, 'part.mp4'), join(folder, 'long.mp4')];
  await writeRepeated(clip, repeats.part, part);
  await writeRepeated(clip, repeats.long, long);
  const model = await exported(report, 'resnet50');

  const [oneEngine, allEngines] = report.peers ? await bare(report, clip, folder, repeats.part) : [NaN, NaN];
  const onCores = report.peers ? await ffmpeg(report, clip) : NaN;
  const pynv = report.peers ? await python(report, 'PyNvVideoCodec, one file', 'pynv', clip.path) : NaN;

  for (const runtime of report.runtimes) {
    const { name } = runtime;
    const args = [`${clip.packets.length}`, part, long, model ?? ''];
    const figures = await report.run<Figures>(runtime, './video/probe.ts', args);
    function ours(what: string, run: Run, clips: number, more = ''): number {
      if (run.frames !== clips * clip.packets.length) throw new Error(`${what} gave ${run.frames} frames.`);
      const note = `; first step after ${Math.round(run.firstMs)} ms; ${digits(run.cores)} cores${more}`;
      return add(report, `pinring ${name}, ${what}`, run, note);
    }
    const seven = ours('seven files', figures.seven, 7 * repeats.part);
    report.ratio(`share of the bare loop, ${name}`, allEngines, seven, 'at least', 0.85);
    report.ratio(`speed-up over FFmpeg, ${name}`, onCores, seven, 'at least', 2);
    report.target(`cores in use, ${name}`, figures.seven.cores, 'at most', 3);
    const alone = ours('one long file', figures.long, repeats.long);
    report.ratio(`speed-up over one engine, ${name}`, oneEngine, alone, 'at least', 4);
    report.compare(`speed-up over PyNvVideoCodec, ${name}`, pynv, alone);
    if (figures.intoModel) {
      const us = ours(
        'that file into ResNet-50',
        figures.intoModel,
        repeats.long,
        figures.isFused ? '' : '; not fused',
      );
      report.ratio(`share of the decoding alone, ${name}`, alone, us, 'at least', 0.9);
    }
    const delayMs = Math.max(figures.seven.delayMs, figures.long.delayMs, figures.intoModel?.delayMs ?? 0);
    report.target(`the event loop's p99 delay in ms, ${name}`, delayMs, 'at most', 2);
  }
}

export async function video(report: Report): Promise<void> {
  if (!Stream.current.device.startsWith('cuda')) return report.skip('video: no NVIDIA GPU');
  if (!process.env.PINRING_BENCH_VIDEO && !has('ffmpeg')) {
    return report.skip('video: ffmpeg makes its clip. Install it, or name a 1080p H.264 MP4 in PINRING_BENCH_VIDEO');
  }
  const folder = mkdtempSync(join(tmpdir(), 'pinring-video-'));
  await measure(report, folder).finally(() => rmSync(folder, { recursive: true }));
}
