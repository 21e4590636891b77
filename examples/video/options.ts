// The command line.
import { commandLine, fail, integer } from '../support/cli.ts';
import type { Size } from './files.ts';

const USAGE = `Usage: video [OPTIONS] INPUT [OUTPUT]
       video --make N [--size WxH] FILE

Blurs each frame, draws its edges in white, and draws what has moved in red. A file named .rgba or .raw holds raw RGBA
frames, and needs no ffmpeg; any other is decoded or encoded by ffmpeg 5.1 or later. OUTPUT is replaced.
It keeps the shape of INPUT's pixels. If INPUT's frame rate varies, OUTPUT has every frame once, at the mean rate.

  --size WxH        of raw frames; a video is scaled to it
  --fps N           pace the input like a camera (default: as fast as it goes)
  --drop            when every slot is taken, drop frames rather than wait
  --deadline MS     how long after its due time a frame's result may come (default 100)
  --frames N        stop after N frames; a raw file is looped to get there
  --seconds S       the same, for S seconds at --fps
  --slots N         frames under way at once (default: 100 ms of them, from 12 to 128)
  --producers N     threads that read a raw file (default: from the cores; up to --fps 120, one that reads in parts)
  --check N         afterwards, filter up to N different frames in plain JavaScript, and compare about 2,000 pixels
                    of every result that they stand for (default 24; 0 for none)
  --trace FILE      write a Chrome trace of the decoding, copies and kernels, which Perfetto opens
  --json            print the figures as JSON
  --make N          write N made-up frames (default size 1920x1080) to a new FILE, and stop

Exits with 3 if it misses the target: a frame was dropped, or over 1% of them missed the deadline.`;

function positive(flag: string, text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  if (Number(text) > 0 && Number(text) < Infinity) return Number(text);
  return fail(`--${flag} takes a number above 0, not '${text}'.`, 2);
}

function sizeOf(text: string | undefined): Size | undefined {
  if (text === undefined) return undefined;
  const [width, height] = /^(\d+)[x×](\d+)$/i.exec(text)?.slice(1).map(Number) ?? [0, 0];
  if (Math.min(width, height) > 0 && Math.max(width, height) <= 16_384) return { width, height };
  return fail(`--size takes a width and a height of up to 16384, such as 1920x1080, not '${text}'.`, 2);
}

export function readOptions() {
  const [text, flag] = [{ type: 'string' }, { type: 'boolean' }] as const;
  const { values, positionals } = commandLine(USAGE, {
    ...{ size: text, fps: text, drop: flag, deadline: text, frames: text, seconds: text },
    ...{ slots: text, producers: text, check: text, trace: text, json: flag, make: text },
  });
  if (positionals.length < 1 || positionals.length > 2) fail('Give one INPUT and at most one OUTPUT. Try --help.', 2);
  const [fps, seconds] = [positive('fps', values.fps), positive('seconds', values.seconds)];
  for (const name of ['drop', 'deadline', 'seconds'] as const) {
    if (values[name] && !fps) fail(`--${name} needs --fps.`, 2);
  }
  if (seconds && values.frames) fail('Give --seconds or --frames, not both.', 2);
  return {
    inputPath: positionals[0],
    outputPath: positionals.at(1),
    size: sizeOf(values.size),
    fps,
    drop: values.drop,
    deadlineMs: positive('deadline', values.deadline) ?? 100,
    frames: seconds && fps ? Math.max(1, Math.round(seconds * fps)) : integer('frames', values.frames),
    slots: integer('slots', values.slots),
    producers: integer('producers', values.producers),
    check: integer('check', values.check ?? '24', 0),
    trace: values.trace,
    json: values.json,
    make: integer('make', values.make),
  };
}
