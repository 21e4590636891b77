// What a job module is written against. Types only.
import type { DeviceArray } from '../device/array.ts';
import type { ElementType, IntegerType, OwnView, View } from '../device/elements.ts';

type Flat = readonly [ElementType, number];
/** Named arrays, each a type and a length in elements. */
export type Fields = Readonly<Record<string, Flat>>;
/** Input fields, which may be ragged too. */
export type InputFields = Readonly<Record<string, Flat | Ragged>>;

/** An input field whose items differ in size, as `ragged()` describes it. */
export interface Ragged<T extends ElementType = ElementType> {
  /** Tells it from a flat field. */
  readonly kind: 'ragged';
  /** The type of the items' elements. */
  readonly type: T;
  /** The most elements that all items hold together. */
  readonly elements: number;
  /** The most items. */
  readonly items: number;
}

/** The items of a ragged field, as views of their slot. */
export interface RaggedItems<T extends ElementType = ElementType> extends Iterable<View<T>> {
  /** How many items there are. */
  readonly length: number;
  /** All items, one after another. */
  readonly values: View<T>;
  /** `length + 1` entries from 0. Item i is the values from `offsets[i]` up to `offsets[i + 1]`. */
  readonly offsets: Int32Array;
  /** One item. A negative index counts from the end, and one that names no item is a RangeError. */
  at(index: number): View<T>;
}

/** A ragged field of a slot. It is empty when claimed. An item that could never fit is a RangeError. */
export interface RaggedSlotField<T extends ElementType = ElementType> extends RaggedItems<T> {
  /** Copies an item in. False, with nothing changed, if it does not fit. */
  push(item: View<T> | readonly View<T>[number][]): boolean;
  /** Adds an item of this length, and gives it to read or decode into. Null if it does not fit. */
  append(length: number): View<T> | null;
  /** Takes back the last item. The next `append()` starts where it did, and finds what it held. */
  pop(): void;
}

/** A ragged field of a chunk, laid out as in Apache Arrow. */
export interface RaggedChunkField<T extends ElementType = ElementType> {
  /** How many items there are. */
  readonly length: number;
  /** All items, one after another. */
  readonly values: DeviceArray<T>;
  /** `length + 1` entries from 0. Item i is the values from `offsets[i]` up to `offsets[i + 1]`. */
  readonly offsets: DeviceArray<Int32ArrayConstructor>;
  /** The same items in the slot's own memory, to read until the chunk's work is done. */
  readonly host: RaggedItems<T>;
}

/** The arrays of one slot. A job exports one as `layout`, or a function from its params to one. */
export interface Layout {
  /** What producers fill, and the device gets. */
  readonly input: InputFields;
  /** What the device fills, and results hold. */
  readonly output?: Fields;
}

/** What `typeof layout` may be. */
export type LayoutSource = Layout | ((params: never) => Layout | Promise<Layout>);

type Resolved<L> = L extends (params: never) => infer R ? Awaited<R> : L;
/** The input fields of `typeof layout`. */
export type InputOf<L> = Resolved<L> extends { input: infer F extends InputFields } ? F : never;
/** The output fields of `typeof layout`. */
export type OutputOf<L> = 'output' extends keyof Resolved<L>
  ? Extract<Resolved<L>['output'], Fields>
  : Record<never, never>;

/** A typed array for each field, over a buffer of its own. */
export type OwnViews<F extends Fields> = { readonly [Name in keyof F]: OwnView<F[Name][0]> };
/** A typed array for each field, which may be a view of shared memory. */
export type Views<F extends Fields> = { readonly [Name in keyof F]: View<F[Name][0]> };
// The fields of a layout that is not known count as flat.
type FlatType<Field> = Extract<Field, Flat>[0];
/** What a producer fills: a typed array for each flat field. */
export type SlotInputs<F extends InputFields> = {
  readonly [Name in keyof F]: F[Name] extends Ragged<infer T> ? RaggedSlotField<T> : View<FlatType<F[Name]>>;
};
/** What a producer has filled. */
export type PublishedInputs<F extends InputFields> = {
  readonly [Name in keyof F]: F[Name] extends Ragged<infer T> ? RaggedItems<T> : View<FlatType<F[Name]>>;
};
/** A DeviceArray for each flat field. */
export type DeviceArrays<F extends InputFields> = {
  readonly [Name in keyof F]: F[Name] extends Ragged<infer T> ? RaggedChunkField<T> : DeviceArray<FlatType<F[Name]>>;
};
/** Lengths in elements, for some flat fields. */
export type Lengths<F extends InputFields, Length = number> = {
  readonly [Name in keyof F]?: F[Name] extends Ragged ? never : Length;
};

/** A one-element integer array that holds a length. */
export type DeviceLength = DeviceArray<IntegerType>;

/** Page-locked memory to fill. End it with exactly one of `publish`, `skip` and `fail`; else its task fails. */
export interface Slot<L extends LayoutSource = Layout, Task = number, Meta = unknown, Published = void>
  extends Disposable {
  /** The chunk's place in the pipeline's order, from 0. */
  readonly index: number;
  /** What to fill it with. Undefined in a run without tasks. */
  readonly task: Task;
  /** The arrays to fill. They hold the slot's last data, or zeros behind a batcher, and are yours until the slot ends. */
  readonly input: SlotInputs<InputOf<L>>;
  /** Sends it to the device. A field that `lengths` does not name is full. `meta` is a value of up to 64 KiB. */
  publish(lengths?: Lengths<InputOf<L>>, meta?: Meta): Published;
  /** Ends it with no result. */
  skip(): void;
  /** Fails this one chunk, with `error` as the cause. */
  fail(error: unknown): void;
}

/** A producer's slots. The loop over them ends when the pipeline closes. */
export interface Slots<L extends LayoutSource = Layout, Task = number, Meta = unknown>
  extends AsyncIterable<Slot<L, Task, Meta>> {
  /** The next slot; several may be held. Rejects with `CLOSED` when the pipeline closes. */
  claim(options?: { signal?: AbortSignal }): Promise<Slot<L, Task, Meta>>;
  /** A slot if one is free now, else null: for a live source that drops rather than waits. */
  tryClaim(): Slot<L, Task, Meta> | null;
}

/** A published slot, on the device. Its arrays die with the iteration. */
export interface Chunk<L extends LayoutSource = Layout, Meta = unknown> {
  /** Its place in the pipeline's order, from 0. */
  readonly index: number;
  /** What its producer published with it. */
  readonly meta: Meta;
  /** Cut to the published lengths. */
  readonly input: DeviceArrays<InputOf<L>>;
  /** Zeroed, unless `zeroOutput` is false, and copied back after the work that this iteration queues. */
  readonly output: DeviceArrays<OutputOf<L>>;
  /** Copies back less. A length that a kernel fills is cut to the field's own, if it is larger. */
  trim(lengths: Lengths<OutputOf<L>, number | DeviceLength>): void;
  /** Fails this one chunk, with `error` as the cause. */
  fail(error: unknown): void;
}

/** A consumer's chunks. The loop over them ends when the pipeline closes, and must not be left before. */
export interface Chunks<L extends LayoutSource = Layout, Meta = unknown> extends AsyncIterable<Chunk<L, Meta>> {
  /**
   * Takes the place of the loop, for a body that only queues the same work for every chunk. pinring then queues that work
   * itself for most small chunks, without calling the body. So the body must not count its calls.
   */
  repeat(body: (chunk: Chunk<L, Meta>) => unknown): Promise<void>;
}

/** What a finisher gets. Its arrays are views of the slot, and are not yours once the finisher has ended. */
export interface FinisherResult<L extends LayoutSource = Layout, Task = number, Meta = unknown> {
  /** The chunk's place in the pipeline's order, from 0. */
  readonly index: number;
  /** The task that it was filled for. */
  readonly task: Task;
  /** What its producer published with it. */
  readonly meta: Meta;
  /** What the producer wrote. */
  readonly input: PublishedInputs<InputOf<L>>;
  /** What the device wrote. */
  readonly output: Views<OutputOf<L>>;
}

/** The third argument of `producer`, `consumer` and `finisher`. */
export interface WorkerInfo {
  /** Which worker of its kind this is, from 0. */
  readonly index: number;
  /** How many there are. */
  readonly count: number;
  /** Aborts when the pipeline is aborted or fails; for a producer or a finisher, also when it closes. */
  readonly signal: AbortSignal;
}

/** A job module. Its other exports can be called in each worker. */
export interface Job {
  /** The arrays of one slot, or a function from the params to them. */
  readonly layout: LayoutSource;
  /** Runs in each producer, and fills slots. Without it, the application fills them through `claim()`. */
  readonly producer?: (slots: never, params: never, info: WorkerInfo) => unknown;
  /** Runs in each consumer, and queues the device's work for each chunk. `close()` gives its value. */
  readonly consumer: (chunks: never, params: never, info: WorkerInfo) => unknown;
}
