"""export.py MODEL.onnx: exports facebook/detr-resnet-50 (Apache License 2.0), and writes its labels to MODEL.txt.

It needs torch, transformers, timm and onnx. The scaling of the pixels and the choice of labels go into the graph.
"""
import sys
from pathlib import Path

import torch
from transformers import DetrForObjectDetection

SIDE = 800
MEAN, STD = (torch.tensor(each).view(3, 1, 1) for each in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))


class Detector(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.net = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50", attn_implementation="eager")

    def forward(self, pixels):
        found = self.net(pixel_values=(pixels - MEAN) / STD)
        scores, labels = found.logits.softmax(-1)[..., :-1].max(-1)  # the last class stands for no object
        centres, sizes = (SIDE * found.pred_boxes).split(2, -1)
        return scores, labels.int(), torch.cat([centres - sizes / 2, centres + sizes / 2], -1)


path, detector, outputs = Path(sys.argv[1]), Detector().eval(), ["scores", "labels", "boxes"]
with torch.no_grad():
    torch.onnx.export(detector, (torch.zeros(1, 3, SIDE, SIDE),), str(path), dynamo=False, opset_version=17,
                      input_names=["pixels"], output_names=outputs,
                      dynamic_axes={name: {0: "batch"} for name in ["pixels", *outputs]})
names = detector.net.config.id2label
path.with_suffix(".txt").write_text("".join(f"{names.get(i, i)}\n" for i in range(max(names) + 1)))
