// The addon's interface for models, as native/bindings/models.cc defines it.

export interface ModelSource extends Record<'cuda' | 'session' | 'dimensions', [string, string][]> {
  library: string;
  file: string | Uint8Array;
  threads: number;
  graphs: boolean;
}

/** An open dimension is negative. `type` is ONNX's number. */
export interface ModelPort {
  name: string;
  type: number;
  isOptional: boolean;
  shape: number[];
  dimensionNames: string[];
}

export interface LoadedModel {
  id: number;
  /** The thread lets go of the model when this is collected. */
  holder: object;
  inputs: ModelPort[];
  outputs: ModelPort[];
  nodesOnCpu: string[];
}

export type ModelArray = Record<'array' | 'offset' | 'bytes', number>;

export interface ModelRequest {
  /** An input is padded if its shape needs more than its bytes. */
  inputs: ({ port: number; shape: readonly number[] } & ModelArray)[];
  /** `expectedBytes` of an array are zeroed if the run fails. */
  outputs: ({ port: number; expectedBytes?: number } & Partial<ModelArray>)[];
  /** The batch is padded if these differ. */
  rows: number;
  paddedRows: number;
}

export interface NativeModels {
  openOnnxRuntime(library: string, needed: readonly string[], withCuda: boolean): Promise<string>;
  loadModel(device: number, source: ModelSource): Promise<LoadedModel>;
  releaseModel(model: number): void;
  modelStats(model: number): { runs: number; replayed: number; graphs: number; fused: number; whyNoGraphs: string };
  /** Both give the run's number among this thread's. */
  queueModel(stream: number, model: number, request: ModelRequest, writesChunk: boolean): number;
  runModel(
    stream: number,
    model: number,
    request: ModelRequest,
  ): { number: number; outputs: Promise<{ array: number; holder: object; shape: number[] }[]> };
  stopRun(number: number): void;
}
