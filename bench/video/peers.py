"""peers.py opencv|pynv FILE: other ways to read a video. It prints the frames and the seconds, or why it cannot run."""

import json
import multiprocessing
import os
import sys
import time

SIDE = 224


def read_with_opencv(path):
    import cv2

    cv2.setNumThreads(1)
    video, frames = cv2.VideoCapture(path, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1]), 0
    while (frame := video.read()[1]) is not None:
        height, width, _ = frame.shape
        cv2.resize(frame[:, (width - height) // 2 : (width + height) // 2], (SIDE, SIDE))
        frames += 1
    return frames


def opencv(path):
    """FFmpeg's decoder, in a process for each core, which is faster than its own threads."""
    import cv2  # noqa: F401, so that the processes need not load it

    cores = len(os.sched_getaffinity(0))
    with multiprocessing.get_context("fork").Pool(cores) as pool:
        start = time.perf_counter()
        return sum(pool.map(read_with_opencv, [path] * cores, 1)), time.perf_counter() - start


def pynv(path):
    """It only decodes. The clock starts at the first frame, since until then it is starting CUDA."""
    import PyNvVideoCodec as nvc

    demuxer = nvc.CreateDemuxer(filename=path)
    decoder = nvc.CreateDecoder(gpuid=0, codec=demuxer.GetNvCodecId(), usedevicememory=True)
    moments = [time.perf_counter() for packet in demuxer for _ in decoder.Decode(packet)]
    return len(moments) - 1, moments[-1] - moments[0]


try:
    frames, seconds = {"opencv": opencv, "pynv": pynv}[sys.argv[1]](sys.argv[2])
    print(json.dumps({"frames": frames, "seconds": seconds}))
except ImportError as error:
    print(json.dumps({"skipped": str(error)}))
