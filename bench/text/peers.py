"""The peers of the text benchmark: peers.py MODEL FOLDER [BASE]. Prints a JSON list, with microseconds for each text.

FOLDER has texts.json, whose first text is a short one. With BASE, it saves there a BERT of base size, with random
weights and MODEL's tokenizer, and measures that too.
"""
import json
import sys
import time
from pathlib import Path

import torch
import triton
import triton.language as tl
from sentence_transformers import SentenceTransformer
from torch.nn.functional import cosine_similarity, linear
from transformers import AutoTokenizer, BertConfig, BertModel

CHECKED, TIMED = 64, 8192


@triton.jit
def add_norm_kernel(x, skip, scale, shift, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    inside, at = columns < width, tl.program_id(0) * width + columns
    values = tl.load(x + at, inside, 0).to(tl.float32) + tl.load(skip + at, inside, 0).to(tl.float32)
    centred = tl.where(inside, values - tl.sum(values) / width, 0)
    normal = centred * tl.rsqrt(tl.sum(centred * centred) / width + 1e-12)
    tl.store(x + at, normal * tl.load(scale + columns, inside) + tl.load(shift + columns, inside), inside)


def add_norm(x, skip, norm):
    rows, width = x.shape
    add_norm_kernel[(rows,)](x, skip, norm.weight, norm.bias, width, triton.next_power_of_2(width), num_warps=2)
    return x


def unpadded(bert):
    """With flash attention, one product for queries, keys and values, GELU fused into a product, and no pooling."""
    first, heads = bert.embeddings, bert.config.num_attention_heads
    table = first.position_embeddings.weight + first.token_type_embeddings.weight[0]
    parts = [(it.attention.self.query, it.attention.self.key, it.attention.self.value) for it in bert.encoder.layer]
    joined = [(torch.cat([it.weight for it in three]), torch.cat([it.bias for it in three])) for three in parts]

    def run(ids, places, offsets, longest):
        x = add_norm(first.word_embeddings(ids), table[places], first.LayerNorm)
        for layer, weights in zip(bert.encoder.layer, joined):
            q, k, v = linear(x, *weights).view(len(x), 3, heads, -1).unbind(1)
            heard = torch.ops.aten._flash_attention_forward(q, k, v, offsets, offsets, longest, longest, 0.0, False, False)
            x = add_norm(layer.attention.output.dense(heard[0].view(x.shape)), x, layer.attention.output.LayerNorm)
            up = layer.intermediate.dense
            inner = torch._addmm_activation(up.bias, x, up.weight.T, use_gelu=True)
            x = add_norm(layer.output.dense(inner), x, layer.output.LayerNorm)
        return x

    return run


def pack(rows):
    lengths = [len(row) for row in rows]
    on_gpu = lambda values: torch.tensor(values, dtype=torch.int32, device="cuda")
    ids, places = [it for row in rows for it in row], [at for length in lengths for at in range(length)]
    return on_gpu(ids), on_gpu(places), on_gpu([0, *lengths]).cumsum(0, dtype=torch.int32), max(lengths)


def timed(work, count, samples=3):
    times = []
    for _ in range(samples):
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1e6 / count)
    return times


def best(work_for, sizes, count):
    work_for(sizes[0])()
    size = min(sizes, key=lambda it: timed(work_for(it), count, 1))
    return {"us": timed(work_for(size), count), "note": f"batches of {size}"}


def measure(name, folder):
    short, *texts = json.loads(Path(folder, "texts.json").read_text())
    model = SentenceTransformer(name, device="cuda")
    expected = model.encode(texts[:CHECKED], convert_to_tensor=True)
    model.half()
    rows = model.tokenizer(texts[:TIMED], truncation=True, max_length=model.max_seq_length)["input_ids"]
    run = unpadded(model[0].auto_model)
    parts = run(*pack(rows[:CHECKED])).float().split([len(row) for row in rows[:CHECKED]])
    assert cosine_similarity(torch.stack([it.mean(0) for it in parts]), expected).min() > 0.999

    def from_tokens(size):
        batches = [pack(rows[at : at + size]) for at in range(0, TIMED, size)]
        return lambda: [run(*batch) is None for batch in batches]

    def from_strings(size):
        return lambda: model.encode(texts[: TIMED // 4], batch_size=size)

    return {
        "expected": expected.tolist(),
        "tokens": sum(map(len, rows)) / len(rows),
        "unpadded": best(from_tokens, [256, 512, 1024, 2048], TIMED),
        "strings": best(from_strings, [128, 256, 512], TIMED // 4),
        "single": {"us": timed(lambda: model.encode(short), 1, 100), "note": ""},
    }


def main(name, folder, base=None):
    if base and not Path(base, "model.safetensors").exists():
        torch.manual_seed(0)
        AutoTokenizer.from_pretrained(name).save_pretrained(base)
        BertModel(BertConfig()).save_pretrained(base)
    print(json.dumps([measure(each, folder) for each in (name, base) if each]))


with torch.inference_mode():
    main(*sys.argv[1:])
