"""CuPy with threads. Each thread owns a source and a few pinned buffers, and each buffer a non-blocking stream."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import peer

cupy = peer.require("cupy", "cupy")
np = peer.require("cupy", "numpy")
runtime = cupy.cuda.runtime

SETTINGS = {
    f"{peer.counted(threads, 'thread')}, {threads * each} buffers": (threads, each)
    for threads, each in [(1, 4), (2, 2), (4, 2), (8, 1), (8, 2), (12, 1)]
}


class Producer:
    def __init__(self, source, fill, buffers, kernel, total):
        self.source, self.fill, self.kernel = source.copy(), fill, kernel
        self.slots = []
        for _ in range(buffers):
            host = np.frombuffer(cupy.cuda.alloc_pinned_memory(source.nbytes), np.uint32, source.size)
            host[:] = 0 if fill else source
            device = cupy.empty(source.size, np.uint32)
            stream = cupy.cuda.Stream(non_blocking=True)
            copy = (device.data.ptr, host.ctypes.data, source.nbytes, runtime.memcpyHostToDevice, stream.ptr)
            self.slots.append((host, stream, copy, (device, np.int32(source.size), total)))

    def produce(self, ready, stamps):
        """The threads share `stamps`; the GIL gives each stamp to just one of them."""
        source, fill, kernel = self.source, self.fill, self.kernel
        grid, block = peer.sum_shape(source.nbytes)
        ready.wait()
        for k, (host, stream, copy, arguments) in zip(stamps, itertools.cycle(self.slots)):
            stream.synchronize()
            if fill:
                np.copyto(host, source)  # releases the GIL
            host[0] = k
            runtime.memcpyAsync(*copy)
            stream.use()
            kernel(grid, block, arguments)


@contextmanager
def open_setting(kernel, size, fill, threads, buffers_each):
    source = peer.make_source(np, size)
    source_sum = int(source.sum(dtype=np.uint32))
    total = cupy.zeros(1, np.uint32)
    producers = [Producer(source, fill, buffers_each, kernel, total) for _ in range(threads)]

    def run(chunks):
        runtime.memset(total.data.ptr, 0, 4)
        runtime.deviceSynchronize()
        start = []
        ready = threading.Barrier(threads, lambda: start.append(time.perf_counter()), timeout=10)
        stamps = iter(range(chunks))
        for done in [pool.submit(producer.produce, ready, stamps) for producer in producers]:
            done.result()
        runtime.deviceSynchronize()
        seconds = time.perf_counter() - start[0]
        peer.check_total(int(total.get()[0]), source_sum, 0, chunks)
        return seconds

    with ThreadPoolExecutor(threads, initializer=runtime.setDevice, initargs=(0,)) as pool:
        yield run


if __name__ == "__main__":
    try:
        runtime.getDeviceCount()
    except runtime.CUDARuntimeError as error:
        peer.skip("cupy", f"no usable GPU: {error}")
    peer.main("cupy", SETTINGS, partial(open_setting, peer.load_sum(cupy)))
