"""Has sentence-transformers save tiny models with random weights, and answer with each: tiny.py FOLDER

FOLDER has vocab.txt and texts.json. Each model gets a folder of its own there, with its answers in expected.json.
"""
import json
import sys
import warnings
from pathlib import Path

import torch
import transformers as hf
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling, Transformer

warnings.simplefilter("ignore")
root = Path(sys.argv[1])
texts = json.loads((root / "texts.json").read_text())
words = {word: number for number, word in enumerate((root / "vocab.txt").read_text().split())}
COMMON = dict(vocab_size=len(words), max_position_embeddings=66, pad_token_id=0, initializer_range=0.2, num_labels=1)
SIZES = dict(hidden_size=32, num_attention_heads=2, num_hidden_layers=2, intermediate_size=64, **COMMON)
CONFIGS = {
    "bert": lambda **more: hf.BertConfig(**SIZES, **more),
    "roberta": lambda: hf.RobertaConfig(**SIZES, type_vocab_size=1),
    "distilbert": lambda: hf.DistilBertConfig(dim=32, n_heads=2, n_layers=2, hidden_dim=64, **COMMON),
    "electra": lambda: hf.ElectraConfig(**SIZES, embedding_size=16),
}


def save(name, kind, auto, dtype=torch.float32, **settings):
    net = auto.from_config(CONFIGS[kind](**settings)).eval()
    # Biases start as zeros, which would hide one that is misplaced.
    for parameter in net.parameters():
        parameter += torch.randn_like(parameter) * 0.1
    net.to(dtype).save_pretrained(root / name)
    tokenizer = hf.BertTokenizer if kind in ("bert", "electra") else hf.DistilBertTokenizer
    tokenizer(vocab=words, model_max_length=48).save_pretrained(root / name)
    if kind == "electra":
        export(net, root / name / "model.onnx", "last_hidden_state" if auto is hf.AutoModel else "logits")
    return str(root / name)


def export(net, path, output):
    class Plain(torch.nn.Module):
        def forward(self, ids, mask, types):
            return self.net(input_ids=ids, attention_mask=mask, token_type_ids=types)[0]

    plain = Plain()
    plain.net = net
    names, example = ["input_ids", "attention_mask", "token_type_ids"], torch.tensor([[1, 1, 1], [1, 1, 0]])
    axes = {name: {0: "batch", 1: "length"} for name in names}
    torch.onnx.export(plain.eval(), (example,) * 3, path, dynamo=False, input_names=names, output_names=[output], dynamic_axes=axes)


def embedder(name, kind="bert", pooling="mean", steps=(), include_prompt=True, saved={}, **settings):
    folder = save(name, kind, hf.AutoModel, **settings)
    modules = [Transformer(folder), Pooling(32, pooling, include_prompt), *steps]
    SentenceTransformer(modules=modules, device="cpu", **saved).save(folder, create_model_card=False)
    model = SentenceTransformer(folder, device="cpu", model_kwargs={"dtype": torch.float32})
    answers = {"plain": model.encode(texts).tolist(), "prompted": model.encode(texts, prompt="the cat sat ").tolist()}
    Path(folder, "expected.json").write_text(json.dumps(answers))


def reranker(name, kind, is_saved=False):
    folder = save(name, kind, hf.AutoModelForSequenceClassification)
    if is_saved:
        CrossEncoder(folder, device="cpu", activation_fn=torch.nn.Identity()).save(folder, create_model_card=False)
    scores = CrossEncoder(folder, device="cpu").predict([("the dog ran", text) for text in texts])
    Path(folder, "expected.json").write_text(json.dumps(scores.tolist()))


torch.manual_seed(0)
with torch.no_grad():
    for mode in Pooling.POOLING_MODES:
        embedder(mode, pooling=mode, include_prompt=False)
    embedder("dense", "distilbert", steps=[Dense(32, 24), Dense(24, 16, False, torch.nn.Identity()), Normalize()])
    embedder("roberta", "roberta", steps=[Normalize()], saved={"truncate_dim": 8})
    embedder("prompts", saved={"prompts": {"query": "a dog ", "passage": "the cat sat "}, "default_prompt_name": "query"})
    embedder("bfloat16", dtype=torch.bfloat16, hidden_act="gelu_new")
    embedder("float16", dtype=torch.float16, hidden_act="relu")
    embedder("exported", "electra", "max", steps=[Normalize()])
    for family in CONFIGS:
        reranker(f"{family}-reranker", family, is_saved=family == "bert")
