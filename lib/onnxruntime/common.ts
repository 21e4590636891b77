// The parts of onnxruntime-common that a backend meets. The application brings that package, in any version.

export interface OrtTensor {
  readonly type: string;
  readonly dims: readonly number[];
  /** Missing before version 1.17, where all tensors are on the host. */
  readonly location?: string;
  readonly data: ArrayBufferView & { length: number };
  readonly gpuBuffer: unknown;
}

export interface TensorClass {
  new (type: string, data: ArrayBufferView, dims: readonly number[]): OrtTensor;
  fromGpuBuffer?(
    buffer: unknown,
    options: { dataType: string; dims: readonly number[]; download(): Promise<unknown>; dispose(): void },
  ): OrtTensor;
}

export interface Common {
  Tensor: TensorClass;
  registerBackend(name: string, backend: object, priority: number): void;
}

export type Options = Record<string, unknown>;
