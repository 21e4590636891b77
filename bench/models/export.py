"""Exports the benchmark's models, in float16 and with random weights: export.py FOLDER [NAME...]

Beside each NAME.onnx it writes NAME.pt, the float32 weights, and for the encoder PyTorch's own answers.
"""
import json
import sys
import warnings
from pathlib import Path

import torch
from torch import nn

TOKENS, WIDTH, HEADS, LAYERS, VOCABULARY, SAMPLES = 128, 384, 12, 6, 30522, 67


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.query, self.key, self.value, self.mix = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.feed = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH))
        self.first, self.second = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)

    def forward(self, x, bias, tokens=TOKENS):
        q, k, v = (part(x).view(-1, tokens, HEADS, WIDTH // HEADS) for part in (self.query, self.key, self.value))
        scores = q.permute(0, 2, 1, 3) @ k.permute(0, 2, 3, 1) / (WIDTH // HEADS) ** 0.5 + bias
        heard = (scores.softmax(-1) @ v.permute(0, 2, 1, 3)).permute(0, 2, 1, 3).reshape(-1, tokens, WIDTH)
        x = self.first(x + self.mix(heard))
        return self.second(x + self.feed(x))


class Encoder(nn.Module):
    """A BERT of MiniLM's size. It gives the first token's vector, and the token 0 is padding."""

    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(VOCABULARY, WIDTH), nn.Parameter(torch.randn(TOKENS, WIDTH))
        self.norm, self.layers = nn.LayerNorm(WIDTH), nn.ModuleList(Layer() for _ in range(LAYERS))

    def forward(self, ids):
        x = self.norm(self.words(ids) + self.places)
        bias = (ids == 0).to(x.dtype)[:, None, None, :] * -1e4
        for layer in self.layers:
            x = layer(x, bias)
        return x[:, 0].float()


class Bert(Encoder):
    """The same for texts of up to 512 tokens, with a mask."""

    def __init__(self):
        super().__init__()
        self.places = nn.Parameter(torch.randn(512, WIDTH))

    def forward(self, ids, mask):
        x = self.norm(self.words(ids) + self.places[: ids.shape[1]])
        bias = (1 - mask).to(x.dtype)[:, None, None, :] * -1e4
        for layer in self.layers:
            x = layer(x, bias, ids.shape[1])
        return x[:, 0].float()


class Floats(nn.Module):
    """A float16 model that takes and gives float32."""

    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, x):
        return self.net(x.half()).float()


def encoder(folder):
    net = Encoder().eval()
    ids = torch.randint(1, VOCABULARY, (SAMPLES, TOKENS), dtype=torch.int32)
    for row in range(SAMPLES):
        ids[row, TOKENS - row :] = 0
    (folder / "encoder.json").write_text(json.dumps({"ids": ids.tolist(), "vectors": net(ids).tolist()}))
    return net, {"ids": ids[:2]}, "vector"


def bert(_):
    ids = torch.ones(2, 16, dtype=torch.int64)
    return Bert().eval(), {"ids": ids, "mask": ids.clone()}, "vector"


def resnet50(_):
    import torchvision

    net = torchvision.models.resnet50()
    # One pass sets the batch norms' statistics, without which the values outgrow float16.
    for module in net.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1
    net(torch.randn(4, 3, 224, 224) + nn.functional.interpolate(torch.randn(4, 3, 7, 7), 224))
    return net.eval(), {"x": torch.zeros(1, 3, 224, 224).half()}, "y"


def resnet50_floats(folder):
    return Floats(resnet50(folder)[0]).eval(), {"x": torch.zeros(1, 3, 224, 224)}, "y"


MODELS = {"encoder": encoder, "bert": bert, "resnet50": resnet50, "resnet50_floats": resnet50_floats}


def export(folder, name):
    torch.manual_seed(0)
    net, examples, gives = MODELS[name](folder)
    torch.save(net.state_dict(), folder / f"{name}.pt")
    partial = folder / f"{name}.partial"
    device = "cuda" if torch.cuda.is_available() else "cpu"
    axes = {each: {0: "batch", 1: "length"} if name == "bert" else {0: "batch"} for each in examples}
    torch.onnx.export(net.half().to(device), tuple(it.to(device) for it in examples.values()), str(partial),
                      dynamo=False, opset_version=17, input_names=list(examples), output_names=[gives],
                      dynamic_axes={**axes, gives: {0: "batch"}})
    partial.rename(folder / f"{name}.onnx")


warnings.simplefilter("ignore")
torch.set_num_threads(2)
target = Path(sys.argv[1])
target.mkdir(parents=True, exist_ok=True)
with torch.no_grad():
    for each in sys.argv[2:] or MODELS:
        export(target, each)
