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
  shape: number[];
  dimensionNames: string[];
}

export interface LoadedModel {
  id: number;
  inputs: ModelPort[];
  outputs: ModelPort[];
  nodesOnCpu: string[];
}

type ModelArray = Record<'array' | 'offset' | 'bytes', number>;

export interface ModelRequest {
  inputs: ({ port: number; shape: readonly number[] } & ModelArray)[];
  outputs: ({ port: number } & Partial<ModelArray>)[];
  /** The batch is padded if these differ. */
  rows: number;
  paddedRows: number;
}

export interface NativeModels {
  openOnnxRuntime(library: string, needed: readonly string[], withCuda: boolean): Promise<string>;
  loadModel(device: number, source: ModelSource): Promise<LoadedModel>;
  releaseModel(model: number): void;
  modelStats(model: number): { runs: number; replayed: number; graphs: number; whyNoGraphs: string };
  queueModel(stream: number, model: number, request: ModelRequest): void;
  runModel(
    stream: number,
    model: number,
    request: ModelRequest,
  ): Promise<{ array: number; holder: object; shape: number[] }[]>;
}
