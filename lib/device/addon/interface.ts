// The addon's interface, as native/bindings defines it. Numbers name its objects; each is valid in one thread.
import type { NativeMedia } from './media.ts';
import type { NativeModels } from './models.ts';

/** An array's id, or the bytes of a typed array. */
export type Memory = number | Uint8Array;

type ArrayPart = Readonly<Record<'handle' | 'byteOffset' | 'byteLength', number>>;

export interface NativeDevice {
  name: string;
  memoryBytes: number;
  architecture: number;
  multiprocessors: number;
  maxSharedBytes: number;
  waitValue64: boolean;
  waitValueNor: boolean;
}

export interface KernelLimits {
  maxThreadsPerBlock: number;
  maxSharedBytes: number;
}

interface NvrtcRequest {
  source: string;
  fileName: string;
  options: readonly string[];
  nameExpressions: readonly string[];
  headerNames: readonly string[];
  headerSources: readonly string[];
}

type Product = Record<'a' | 'b' | 'c' | 'aOffset' | 'bOffset' | 'cOffset' | 'm' | 'n' | 'k', number> &
  Record<'transposeA' | 'transposeB', boolean> & { cName: string };

export interface DeviceSlotsOptions {
  /** Each slot's page-locked memory. */
  input: Uint8Array[];
  output: Uint8Array[];
  /** Whether some bursts may be released by a host function. */
  callbacks: boolean;
  copyStreams: boolean;
  graphs: boolean;
  /** Called on this thread after the release that follows `arm()`. */
  wake(): void;
}

export interface Native extends NativeMedia, NativeModels {
  readonly path: string;
  attach(
    makeError: (code: string, message: string, cudaName: string) => Error,
    scratch: Uint8Array,
    threadId: number,
    parentId?: number,
  ): void;
  exiting(status: number): void;
  isFirstTime(key: string): boolean;
  monotonicMs(): number;

  listDevices(cuda: boolean): NativeDevice[];
  setDriverVariables(...namesAndValues: string[]): void;
  warmUp(cuda: boolean, ordinal: number): Promise<void>;
  checkFault(device: number): void;
  /** Calls back once, from the event loop, when any thread has seen the device fault. Keeps no thread alive. */
  onFault(device: number, callback: () => void): number;
  offFault(id: number): void;
  noteRawAddress(device: number): void;
  synchronizeDevice(device: number): Promise<void>;
  flushOutput(device: number): Promise<void> | undefined;

  takeStream(device: number, priority: number, blocking: boolean, track: boolean): number;
  legacyStream(device: number): number;
  streamNumber(stream: number): number;
  releaseStream(stream: number): void;
  synchronizeStream(stream: number): Promise<void>;
  record(stream: number): number;
  waitEvent(stream: number, event: number): void;
  synchronizeEvent(event: number): Promise<void>;
  isEventDone(event: number): boolean;
  elapsedMs(earlier: number, later: number): number;
  releaseEvent(event: number): void;
  wordOps(stream: number, targets: Memory[], packed: Uint8Array): void;

  allocate(stream: number, bytes: number, holder: object, contents: Uint8Array | boolean): number;
  retain(array: number, holder: object): number;
  release(array: number, wasCollected?: boolean): void;
  collectV8Garbage(): void;
  reclaim(device: number): void;
  share(array: number, token: string): void;
  openShare(token: string, holder: object): { id: number; bytes: number; device: string } | undefined;
  copy(
    stream: number,
    to: Memory,
    toOffset: number,
    from: Memory,
    fromOffset: number,
    bytes: number,
    notify: boolean,
  ): Promise<void> | undefined;
  fill(stream: number, array: number, offset: number, count: number, element: Uint8Array): void;
  pointer(stream: number, array: number): bigint;
  writeCount(array: number): number;
  external(
    stream: number,
    reads: readonly ArrayPart[],
    writes: readonly ArrayPart[],
    isShared: boolean,
    callback: (stream: bigint, context: bigint) => void,
  ): Promise<void> | undefined;
  adopt(stream: number, address: bigint, bytes: number, holder: object, release?: () => void): number;
  copyOnHost(toAndFrom: [Uint8Array, Uint8Array]): Promise<void>;

  /** A file of zeros that takes memory only where it is written. Gives its descriptor. */
  createMemoryFile(bytes: number): number;
  mapMemoryFile(descriptor: number, offset: number, bytes: number): ArrayBuffer;
  /** Frees the memory of that part, which then reads as zeros. */
  clearMemoryFile(descriptor: number, offset: number, bytes: number): void;
  closeMemoryFile(descriptor: number): void;
  endWithParent(): void;
  /** Signals from the terminal no longer reach this process. */
  leaveProcessGroup(): void;

  fillSlot(to: Uint8Array, from: Uint8Array): void;
  hold(wholeBuffer: Uint8Array): number;
  lockPages(pin: number, device: number, populate: boolean): void;
  lockPagesLater(pin: number, cuda: boolean, ordinal: number): Promise<void>;
  unpin(pin: number, discard: boolean, done?: () => void): void;
  isPageLocked(view: Uint8Array, device: number): boolean;
  isPinned(view: Uint8Array): boolean;
  misalignment(view: Uint8Array, alignment: number): number;

  /** 12040 for a driver that runs CUDA up to 12.4, and 0 for none. */
  driverVersion(): number;
  nvrtcVersion(libraries: readonly string[]): Promise<{ major: number; minor: number; architectures: number[] }>;
  nvrtcCompile(
    libraries: readonly string[],
    request: NvrtcRequest,
  ): Promise<{ ok: boolean; log: string; image: Uint8Array; ptx: string; loweredNames: string[] }>;
  createKernel(device: number, launchEarly: boolean): number;
  loadKernels(
    image: Uint8Array,
    kernels: readonly { handle: number; entry: string; offsets: readonly number[]; hasHiddenState: boolean }[],
    symbols: readonly { entry: string; access: number }[],
    isPrivate: boolean,
  ): Promise<KernelLimits[]>;
  openSymbol(kernel: number, index: number, holder: object): { id: number; bytes: number };
  maxBlocks(kernel: number, threads: number, sharedBytes: number): number | undefined;
  releaseKernel(kernel: number, reason?: string): void;
  launch(...pinnedViews: Uint8Array[]): void;
  /** `sign` is that of the exponent. */
  fft(
    stream: number,
    from: number,
    fromOffset: number,
    to: number,
    toOffset: number,
    size: number,
    rows: number,
    isReal: boolean,
    sign: number,
    library: string,
  ): void;
  matmul(stream: number, product: Product, library: string): void;

  createDeviceSlots(
    stream: number,
    options: DeviceSlotsOptions,
  ): { deviceSlots: number; input: number; output: number };
  releaseDeviceSlots(deviceSlots: number): void;
  copyIn(deviceSlots: number, copies: number, zeros: number, burst: number, firstSlot: number): void;
  copyOut(deviceSlots: number, copies: number): number;
  setRecording(deviceSlots: number, on: boolean): void;
  beginBody(deviceSlots: number, slot: number): void;
  endBody(): boolean;
  repeatBody(deviceSlots: number, slots: number): void;
  forgetBody(): void;
  copyLate(deviceSlots: number, copies: number): void;
  keepVerdicts(deviceSlots: number, slot: number, runsBefore: number): void;
  judgeChunk(deviceSlots: number, slot: number): [offset: number, bytes: number, rows: number][];
  released(deviceSlots: number, track: 0 | 1): number;
  arm(deviceSlots: number): void;
  takeTiming(deviceSlots: number): boolean;
  yieldCore(): void;

  nameThread(library: string, name: string): void;
  pushRange(name: string): void;
  popRange(): void;
  startRange(name: string): bigint;
  endRange(range: bigint): void;
}
