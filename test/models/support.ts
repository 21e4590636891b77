import { model } from 'pinring';
import { lacks } from '../support/gpu.ts';
import { linear } from './models.ts';

export * from './models.ts';

/** False where ONNX Runtime is missing, or on a GPU its CUDA provider. */
export const canRunModels = !(await lacks(async () => (await model(linear(1, 1, [1]))).dispose() ?? true));
