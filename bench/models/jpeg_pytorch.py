"""jpeg_pytorch.py WEIGHTS FOLDER SAMPLES: the same files into PyTorch's own ResNet-50, in float16 and channels last.

Prints microseconds for each file, by route, and for the model alone.
Every route's first batch must have the same pixels, within three levels.
"""

import itertools
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
import torchvision
from PIL import Image
from torchvision.io import decode_jpeg, read_file
from torchvision.transforms import v2

BATCH, PART, SIDE = 256, 64, 224  # workers hand over parts of a batch, which needs less shared memory
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
WORKERS = max(1, len(os.sched_getaffinity(0)) - 1)
PATHS = sorted(str(path) for path in Path(sys.argv[2]).glob("*.jpg"))

fit = v2.Compose([v2.Resize(SIDE), v2.CenterCrop(SIDE)])
normalize = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)])


class Files(torch.utils.data.Dataset):
    def __init__(self, load):
        self.load = load

    def __len__(self):
        return 1 << 24

    def __getitem__(self, index):
        return self.load(PATHS[index % len(PATHS)])


def loader(load):
    parts = iter(
        torch.utils.data.DataLoader(
            Files(load), PART, num_workers=WORKERS, pin_memory=True, timeout=60, multiprocessing_context="fork"
        )
    )
    while True:
        yield torch.cat([next(parts).cuda(non_blocking=True) for _ in range(BATCH // PART)])


def on_gpu():
    """One thread reads ahead, and another decodes on its own stream. Equal sizes let it resize a batch in one call."""
    stream, paths = torch.cuda.Stream(), itertools.cycle(PATHS)

    def read():
        return [read_file(next(paths)) for _ in range(BATCH)]

    def decode(files):
        with torch.cuda.stream(stream):
            pixels = fit(torch.stack(decode_jpeg(files.result(), device="cuda")))
            stream.synchronize()
            return pixels

    with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as decoder:
        ahead = [decoder.submit(decode, reader.submit(read)) for _ in range(2)]
        while True:
            ahead.append(decoder.submit(decode, reader.submit(read)))
            pixels = ahead.pop(0).result()
            pixels.record_stream(torch.cuda.current_stream())
            yield pixels


ROUTES = {
    "usual": lambda: loader(lambda path: normalize(fit(Image.open(path).convert("RGB")))),
    "tuned": lambda: loader(lambda path: fit(decode_jpeg(read_file(path)))),
    "gpu": on_gpu,
}


@torch.inference_mode()
def main():
    torch.backends.cudnn.benchmark = True
    net = torchvision.models.resnet50().eval()
    net.load_state_dict(torch.load(sys.argv[1]))
    net.to("cuda", torch.float16, memory_format=torch.channels_last)
    mean, std = (255 * torch.tensor(each, device="cuda").view(3, 1, 1).half() for each in (MEAN, STD))

    def scale(pixels):
        scaled = (pixels - mean) / std if pixels.dtype == torch.uint8 else pixels
        return scaled.to(torch.float16, memory_format=torch.channels_last)

    def sample(batches):
        start = time.perf_counter()
        for pixels in itertools.islice(batches, WORKERS):
            net(scale(pixels))
        torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1e6 / (WORKERS * BATCH)

    times, expected = {}, None
    for name, route in ROUTES.items():
        batches = route()
        levels = (scale(next(batches)) * std).float()
        expected = levels if expected is None else expected
        if not (levels - expected).abs().mean() <= 3:
            sys.exit(f"the route '{name}' gives other pixels")
        sample(batches)  # uses up what was made ahead
        times[name] = [sample(batches) for _ in range(int(sys.argv[3]))]
        batches.close()
    ready = itertools.repeat(scale(levels / std))  # scale() passes these through
    times["alone"] = [sample(ready) for _ in range(int(sys.argv[3]))]
    print(json.dumps({"workers": WORKERS, **times}))


main()
