// What each of the two tasks does, on whichever thread it runs.
import { type DeviceArray, elementwise, matmul, Stream } from 'pinring';

export type Matrix = DeviceArray<Float32ArrayConstructor>;

/** When the device began and ended one task's work, on a clock that all threads share. */
export interface Span {
  startMs: number;
  endMs: number;
}

const sine = await elementwise('x = sinf(x)', { x: Float32Array });

// Events cannot go to another thread, so each thread ties the device's clock to the host's by its quickest round trip.
function tieClocks() {
  using stream = new Stream();
  const trips = Array.from({ length: 8 }, () => {
    const sentMs = performance.now();
    const event = stream.record();
    while (!event.done);
    const tripMs = performance.now() - sentMs;
    return { event, tripMs, atMs: performance.timeOrigin + sentMs + tripMs / 2 };
  });
  return trips.sort((a, b) => a.tripMs - b.tripMs)[0];
}
const origin = tieClocks();

/** Reads sin(a b) into `result`. */
export async function sineOfProduct(a: Matrix, b: Matrix, size: number, result: Float32Array): Promise<Span> {
  const start = Stream.current.record();
  using x = matmul(a, b, { m: size, n: size, k: size });
  sine({ x });
  const reading = x.read(result);
  const end = Stream.current.record();
  await Promise.all([reading, end.synchronize()]);
  const startMs = origin.atMs + start.elapsedMs(origin.event);
  return { startMs, endMs: startMs + end.elapsedMs(start) };
}
