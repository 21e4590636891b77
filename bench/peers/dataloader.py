"""PyTorch's DataLoader with pin_memory, non-blocking copies, and workers that last as long as their setting."""

import itertools
import shutil
import time
from contextlib import contextmanager
from functools import partial

import peer

torch = peer.require("dataloader", "torch")
np = peer.require("dataloader", "numpy")

# With no workers, the loop that feeds the GPU also makes the chunks. That is the default, and can be the fastest.
SETTINGS = {"0 workers": (0, None)} | {
    f"{workers} workers, prefetch {prefetch}": (workers, prefetch) for workers, prefetch in [(2, 4), (4, 2), (8, 2)]
}


class Chunks(torch.utils.data.IterableDataset):
    """Endless. The loader takes from its workers in turn, so chunk k arrives k-th."""

    def __init__(self, size, fill, buffers):
        self.size, self.fill, self.buffers = size, fill, buffers

    def __iter__(self):
        worker = torch.utils.data.get_worker_info()
        source = peer.make_source(np, self.size)
        slots = []
        for _ in range(self.buffers):
            tensor = torch.empty(source.size, dtype=torch.int32)
            if worker:
                tensor.share_memory_()  # once, which saves an allocation and a copy for each chunk
            words = tensor.numpy().view(np.uint32)
            words[:] = 0 if self.fill else source
            slots.append((tensor, words))
        stamps = itertools.count(worker.id, worker.num_workers) if worker else itertools.count()
        for k, (tensor, words) in zip(stamps, itertools.cycle(slots)):
            if self.fill:
                np.copyto(words, source)
            words[0] = k
            yield tensor


def find_kernel():
    try:
        import cupy

        return peer.load_sum(cupy)
    except Exception:  # CuPy is missing, or does not work beside this PyTorch; the setting's name says so
        return None


@contextmanager
def open_setting(kernel, size, fill, workers, prefetch):
    # A worker is at most `prefetch` chunks ahead of what has been pinned, so it can reuse one buffer more than that.
    buffers = prefetch + 1 if workers else 1
    needed, free = workers * buffers * size, shutil.disk_usage("/dev/shm").free
    if workers and needed + 2**20 > free:
        raise peer.Unusable(f"needs {needed} bytes of /dev/shm, which has {free} free")
    loader = torch.utils.data.DataLoader(
        Chunks(size, fill, buffers),
        batch_size=None,
        num_workers=workers,
        prefetch_factor=prefetch,
        pin_memory=True,
        timeout=20 if workers else 0,
    )
    arriving, taken = iter(loader), 0
    source_sum = int(peer.make_source(np, size).sum(dtype=np.uint32))
    device = torch.empty(size // 4, dtype=torch.int32, device="cuda")
    total = torch.zeros(1, dtype=torch.int64, device="cuda")  # the kernel adds to its low word
    grid, block = peer.sum_shape(size)
    arguments = (np.uint64(device.data_ptr()), np.int32(size // 4), np.uint64(total.data_ptr()))
    # Without a bound, a loop faster than the bus would pin new memory for every chunk.
    copied = [torch.cuda.Event() for _ in range(4)]

    def feed(chunks):
        nonlocal taken
        for _, event in zip(range(chunks), itertools.cycle(copied)):
            event.synchronize()
            device.copy_(next(arriving), non_blocking=True)
            event.record()
            if kernel is None:
                total.add_(device.sum())
            else:
                kernel(grid, block, arguments)  # both libraries use the default stream
        torch.cuda.synchronize()
        taken += chunks

    def run(chunks):
        # Chunks made ahead since the last run are not timed, so the loader is as full at the start as at the end.
        first = taken
        total.zero_()
        feed(workers * buffers)
        start = time.perf_counter()
        feed(chunks)
        seconds = time.perf_counter() - start
        peer.check_total(total.item(), source_sum, first, taken - first)
        return seconds

    try:
        yield run
    finally:
        arriving = None  # stops the workers


if __name__ == "__main__":
    if not torch.cuda.is_available():
        peer.skip("dataloader", "no usable GPU: torch.cuda.is_available() is false")
    torch.zeros(1, device="cuda")  # creates the context
    kernel = find_kernel()
    suffix = ", torch.sum" if kernel is None else ""
    settings = {name + suffix: setting for name, setting in SETTINGS.items()}
    peer.main("dataloader", settings, partial(open_setting, kernel))
