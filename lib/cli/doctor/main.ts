// `pinring doctor`: prints the report, and exits with 1 if any problem is an error.
import type { DeviceInfo } from '../../device/devices.ts';
import { parseFlags } from '../flags.ts';
import { examine, type Report, type Trial } from './report.ts';

/** Defined by the build. */
declare const VERSION: string;

type Row = [label: string, text: string | null | undefined];

function gpuRow({ id, name, memoryBytes, computeCapability }: DeviceInfo): Row {
  return ['GPU', `${id}, ${name}, ${(memoryBytes / 2 ** 30).toFixed(0)} GiB, compute capability ${computeCapability}`];
}

function trialRow({ device, pinnedGBps: speed, kernelRuns, modelRuns }: Trial): Row {
  const copies = speed ? `${speed.toDevice} GB/s in, ${speed.toHost} GB/s out` : 'failed';
  const outcome = (ran: boolean | null): string => (ran === null ? 'not tried' : ran ? 'ran' : 'failed');
  return [device, `pinned copies: ${copies}; test kernel: ${outcome(kernelRuns)}; test model: ${outcome(modelRuns)}`];
}

function videoRows({ device, videoEngines }: Trial): Row[] {
  if (!videoEngines) return [];
  const engines = Math.max(0, ...Object.values(videoEngines));
  return [
    ['Video', `${device}, ${engines} engine${engines === 1 ? '' : 's'}: ${Object.keys(videoEngines).join(', ')}`],
  ];
}

function format(report: Report): string {
  const { runtime, driver, gpus, nvrtc, onnxruntime: onnx } = report;
  const rows: Row[] = [
    ['pinring', VERSION],
    ['Runtime', `${runtime.name} ${runtime.version}, ${runtime.platform}`],
    ['Addon', report.addon],
    ['Driver', driver && `${driver.version ?? 'unknown version'}, ${driver.path}`],
    ...(gpus.length > 0 ? gpus.map(gpuRow) : [['GPU', null] satisfies Row]),
    ['NVRTC', nvrtc && `${nvrtc.version}, ${nvrtc.path}`],
    ['CUDA headers', nvrtc?.headers],
    ['cuBLAS', report.cublas?.path],
    ['cuFFT', report.cufft?.path],
    ['nvJPEG', report.nvjpeg?.path],
    ['libjpeg-turbo', report.turbojpeg?.path],
    ['ONNX Runtime', onnx && `${onnx.version}, ${onnx.path}, ${onnx.cudaProvider ? 'with' : 'no'} CUDA provider`],
    ['CPU compiler', report.cpuCompiler?.path],
    ['ffmpeg', report.ffmpeg?.version],
    ...report.trials.flatMap(videoRows),
    ...report.trials.map(trialRow),
  ];
  const table = rows.map(([label, text]) => `${label.padEnd(14)}${text ?? 'not found'}`);
  const problems = report.problems.map(({ severity, message }) => `${severity}: ${message}`);
  return [...table, '', ...(problems.length > 0 ? problems : ['No problems found.'])].join('\n');
}

const { json } = parseFlags('Usage: pinring doctor [--json]', { json: { type: 'boolean' } }).values;
const report = await examine();
console.log(json ? JSON.stringify({ version: VERSION, ...report }, null, 2) : format(report));
process.exitCode = report.ok ? 0 : 1;
