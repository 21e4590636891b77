"""sentence-transformers behind aiohttp, with a batcher: peer.py MODEL DEVICE. Prints its URL when it is ready."""
import asyncio
import base64
import signal
import sys

# The slow imports go on while others are measured. The GPU is left alone until SIGUSR1.
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})

import numpy as np
from aiohttp import web
from sentence_transformers import SentenceTransformer

# encode() sorts what it is given by length, so gathering several batches at once spares padding.
GATHERED, BATCH = 1024, 256

signal.sigwait({signal.SIGUSR1})
name, device = sys.argv[1:]
model = SentenceTransformer(name, device=device)
if device != "cpu":
    model.half()
model.encode(["warm"] * BATCH)


async def batcher(waiting):
    while True:
        calls = [await waiting.get()]
        while not waiting.empty() and sum(len(texts) for texts, _ in calls) < GATHERED:
            calls.append(waiting.get_nowait())
        texts = [text for each, _ in calls for text in each]
        vectors = (await asyncio.to_thread(model.encode, texts, batch_size=BATCH)).astype(np.float32)
        for each, answer in calls:
            if not answer.done():
                answer.set_result(vectors[: len(each)])
            vectors = vectors[len(each) :]


async def main():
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
