"""What sentence-transformers gives for a model.

Usage: reference.py vectors|scores MODEL INPUTS.json OUTPUT [--max-tokens N] [--prompt TEXT]
       reference.py ids - JOBS.json OUTPUT

INPUTS.json is a list of texts or of [query, passage] pairs. Vectors and scores are written as raw float32, in order.
JOBS.json is a list of { model, maxTokens, lowerCase, inputs }. Ids are written as JSON, one [ids, types, wasCut] for
each input of each job. They need only transformers, without torch.
"""

import argparse
import json


def ids(job):
    from tokenizers import normalizers
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(job["model"], model_max_length=job["maxTokens"])
    backend = tokenizer.backend_tokenizer
    if job.get("lowerCase"):
        # What sentence-transformers does for do_lower_case.
        backend.normalizer = normalizers.Sequence([normalizers.Lowercase(), *filter(None, [backend.normalizer])])
    rows = []
    for item in job["inputs"]:
        batch = tokenizer([item], truncation="longest_first")
        row = batch["input_ids"][0]
        whole = tokenizer([item], verbose=False)["input_ids"][0] if len(row) == job["maxTokens"] else row
        rows.append([row, batch.get("token_type_ids", [[0] * len(row)])[0], len(whole) > len(row)])
    return rows


def floats(arguments, inputs):
    import torch
    from sentence_transformers import CrossEncoder, SentenceTransformer

    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    kind = SentenceTransformer if arguments.kind == "vectors" else CrossEncoder
    model = kind(arguments.model, model_kwargs={"dtype": torch.float32})
    if arguments.max_tokens:
        model.max_seq_length = arguments.max_tokens
    run = model.encode if arguments.kind == "vectors" else model.predict
    # Small batches waste little on padding.
    return run(inputs, prompt=arguments.prompt, batch_size=16, show_progress_bar=False).astype("<f4").tobytes()


parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("kind", choices=["vectors", "scores", "ids"])
parser.add_argument("model")
parser.add_argument("inputs")
parser.add_argument("output")
parser.add_argument("--max-tokens", type=int)
parser.add_argument("--prompt")
arguments = parser.parse_args()

with open(arguments.inputs, encoding="utf-8") as file:
    # Python's tokenizers refuse half of a surrogate pair. pinring reads one as U+FFFD.
    text = json.dumps(json.load(file), ensure_ascii=False)
    inputs = json.loads(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
result = json.dumps([ids(job) for job in inputs]).encode() if arguments.kind == "ids" else floats(arguments, inputs)
with open(arguments.output, "wb") as file:
    file.write(result)
