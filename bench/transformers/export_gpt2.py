"""Exports a GPT-2 for transformers.js, with the inputs and outputs that Optimum gives one: export_gpt2.py MODEL FOLDER."""
import sys
from pathlib import Path

import onnx  # the exporter needs it, and would say so only after the download
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

KINDS = ("key", "value")


class Step(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids, mask, positions, *past):
        cache = DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
            cache.layers[layer].keys, cache.layers[layer].values = past[2 * layer], past[2 * layer + 1]
        # The library's own way to make this mask cannot be traced.
        places = torch.arange(mask.shape[1])
        is_seen = (places[None] <= places[past[0].shape[2] :, None]) & mask[:, None, None].bool()
        bias = torch.where(is_seen, 0.0, -1e9)
        logits = self.model(ids, attention_mask=bias, position_ids=positions, past_key_values=cache).logits
        return logits, *(it for layer in cache.layers for it in (layer.keys, layer.values))


def main(name, folder):
    model = AutoModelForCausalLM.from_pretrained(name, attn_implementation="eager", dtype=torch.float32).eval()
    config = model.config
    parts = [f"{layer}.{kind}" for layer in range(config.n_layer) for kind in KINDS]
    steps = {0: "batch_size", 1: "sequence_length"}
    total = "past_sequence_length + 1"
    inputs = {"input_ids": steps, "attention_mask": {0: "batch_size", 1: total}, "position_ids": steps}
    inputs |= {f"past_key_values.{it}": {0: "batch_size", 2: "past_sequence_length"} for it in parts}
    outputs = {"logits": steps} | {f"present.{it}": {0: "batch_size", 2: total} for it in parts}
    ones = lambda length: torch.ones(2, length, dtype=torch.int64)
    past = [torch.zeros(2, config.n_head, 5, config.n_embd // config.n_head) for _ in parts]
    AutoTokenizer.from_pretrained(name).save_pretrained(folder)
    config.save_pretrained(folder)
    model.generation_config.save_pretrained(folder)
    partial = Path(folder, "onnx", "partial.onnx")
    partial.parent.mkdir(exist_ok=True)
    torch.onnx.export(
        Step(model).eval(),
        (ones(3), ones(8), ones(3), *past),
        partial,
        input_names=list(inputs),
        output_names=list(outputs),
        dynamic_axes=inputs | outputs,
        opset_version=17,
        dynamo=False,
        do_constant_folding=False,  # it would store the embeddings twice
    )
    partial.rename(partial.with_name("model.onnx"))


with torch.no_grad():
    main(*sys.argv[1:])
