"""sentence-transformers behind aiohttp, with a batcher: peer.py MODEL DEVICE FILE GATHERED.

It encodes GATHERED texts at a time, and warms up on those in FILE. Prints its URL when it is ready.
"""
import asyncio
import base64
import json
import signal
import sys
from pathlib import Path

# The slow imports go on while others are measured. The GPU is left alone until SIGUSR1.
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})

import numpy as np
import torch
from aiohttp import web
from sentence_transformers import SentenceTransformer

BATCH = 256

signal.sigwait({signal.SIGUSR1})
name, device, file, gathered = *sys.argv[1:4], int(sys.argv[4])
# cuDNN's attention makes a plan for each new shape, and nearly every batch has one.
torch.backends.cuda.enable_cudnn_sdp(False)
model = SentenceTransformer(name, device=device)
if device != "cpu":
    model.half()


async def encode(texts):
    return (await asyncio.to_thread(model.encode, texts, batch_size=BATCH)).astype(np.float32)


async def batcher(waiting):
    while True:
        calls = [await waiting.get()]
        while not waiting.empty() and sum(len(texts) for texts, _ in calls) < gathered:
            calls.append(waiting.get_nowait())
        vectors = await encode([text for each, _ in calls for text in each])
        for each, answer in calls:
            if not answer.done():
                answer.set_result(vectors[: len(each)])
            vectors = vectors[len(each) :]


async def main():
    texts = json.loads(Path(file).read_bytes())["texts"]
    for lap in range(3):
        await encode(texts[lap * gathered : (lap + 1) * gathered])
    waiting = asyncio.Queue()

    async def embeddings(request):
        answer = asyncio.get_running_loop().create_future()
        waiting.put_nowait(((await request.json())["input"], answer))
        encoded = [base64.b64encode(vector).decode() for vector in await answer]
        data = [{"object": "embedding", "index": at, "embedding": it} for at, it in enumerate(encoded)]
        return web.json_response({"object": "list", "data": data, "model": name})

    app = web.Application()
    app.router.add_post("/v1/embeddings", embeddings)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    print(f"http://127.0.0.1:{runner.addresses[0][1]}", flush=True)
    await batcher(waiting)


asyncio.run(main())
