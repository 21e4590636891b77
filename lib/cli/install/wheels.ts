// Which wheels suit a machine. The versions in one column have been tried together.
import { runsCuda13 } from '../../platform/cuda-libraries.ts';

export const GROUPS = ['kernels', 'models', 'images'] as const;
export type Group = (typeof GROUPS)[number];
/** Null stands for the CPU device. */
export type Cuda = 12 | 13 | null;

const FOR_CPU = 'onnxruntime==1.30.0';

// ONNX Runtime 1.26 is the last for CUDA 12, and cuDNN 9.10 the last for Pascal and Volta.
const FOR_GPU: [cuda12: string, cuda13: string, ...Group[]][] = [
  ['nvidia-cuda-nvrtc-cu12==12.9.86', 'nvidia-cuda-nvrtc==13.0.88', 'kernels', 'models', 'images'],
  ['nvidia-cuda-runtime-cu12==12.9.79', 'nvidia-cuda-runtime==13.0.96', 'kernels', 'models'],
  ['nvidia-cuda-nvcc-cu12==12.9.86', 'nvidia-cuda-crt==13.0.88', 'kernels'],
  ['nvidia-cuda-cccl-cu12==12.9.27', 'nvidia-cuda-cccl==13.0.85', 'kernels'],
  ['nvidia-cublas-cu12==12.9.1.4', 'nvidia-cublas==13.1.0.3', 'kernels', 'models'],
  ['nvidia-cufft-cu12==11.4.1.4', 'nvidia-cufft==12.0.0.61', 'kernels', 'models'],
  ['nvidia-nvjitlink-cu12==12.9.86', 'nvidia-nvjitlink==13.0.88', 'kernels', 'models'],
  ['nvidia-curand-cu12==10.3.10.19', 'nvidia-curand==10.4.0.35', 'kernels', 'models'],
  ['nvidia-cudnn-cu12==9.10.2.21', 'nvidia-cudnn-cu13==9.20.0.48', 'models'],
  ['onnxruntime-gpu==1.26.0', 'onnxruntime-gpu==1.30.0', 'models'],
  ['nvidia-nvjpeg-cu12==12.4.0.76', 'nvidia-nvjpeg==13.0.1.86', 'images'],
];

export function wheelsFor(cuda: Cuda, groups: readonly Group[]): string[] {
  if (!cuda) return groups.includes('models') ? [FOR_CPU] : [];
  if (cuda === 12 && process.arch === 'arm64' && groups.includes('models')) {
    throw new Error(
      'ONNX Runtime has no wheel for CUDA 12 on arm64. Use driver 580 and --cuda 13, or name only kernels and images.',
    );
  }
  return FOR_GPU.filter(([, , ...uses]) => uses.some((use) => groups.includes(use))).map((row) => row[cuda - 12]);
}

/** The newest CUDA that all these GPUs can use. `driver` is as cuDriverGetVersion gives it. */
export function cudaFor(driver: number, architectures: number[]): Cuda {
  if (architectures.length === 0) return null;
  // On x64, ONNX Runtime's wheel for CUDA 13 has no code for the B200. The one for CUDA 12 has PTX, which any later GPU runs.
  const hasCode = (architecture: number): boolean =>
    process.arch !== 'x64' || architecture < 100 || architecture >= 120;
  return architectures.every((it) => runsCuda13(driver, it) && hasCode(it)) ? 13 : 12;
}
