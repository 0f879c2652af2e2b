"""The benchmark models, with seeded random weights so that they can be built with no network.

Usage: models.py OUT_DIR [NAME ...]
Writes NAME.{f32,f16}.onnx, their inputs NAME.{f32,f16}.npz, and NAME.want.npy: the f32 result on the CPU.
"""

import pathlib
import sys

import numpy as np
import torch
import torchvision
import transformers

NAMES = ["resnet50_b1", "resnet50_b32", "mobilenetv2_b1", "bert_b1", "bert_b32", "vit_b1"]


class Encoder(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """BERT-base, 128 tokens, with a padding mask; gives the first token's state."""

    def __init__(self) -> None:
        super().__init__()
        self.bert = transformers.BertModel(transformers.BertConfig(), add_pooling_layer=False)

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        states = self.bert.embeddings(input_ids=ids)
        bias = (1.0 - mask[:, None, None, :].to(states.dtype)) * -1e4
        return self.bert.encoder(states, attention_mask=bias).last_hidden_state[:, 0]


def calibrated(model: torch.nn.Module) -> torch.nn.Module:
    """Real batch statistics keep activations in range; without them they vanish or overflow."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        model.train()(torch.randn(4, 3, 224, 224))
    return model


def build(name: str) -> tuple[torch.nn.Module, tuple[torch.Tensor, ...]]:
    family, batch = name.rsplit("_b", 1)
    torch.manual_seed(0)
    if family == "bert":
        mask = torch.ones(int(batch), 128, dtype=torch.int64)
        mask[:, 120:] = 0
        return Encoder().eval(), (torch.randint(1000, 30000, mask.shape), mask)
    makers = {"resnet50": "resnet50", "mobilenetv2": "mobilenet_v2", "vit": "vit_b_16"}
    model = torchvision.models.get_model(makers[family])
    for block in model.modules():
        if isinstance(block, torchvision.models.resnet.Bottleneck):
            torch.nn.init.constant_(block.bn3.weight, 0.2)  # at 1.0 a random ResNet amplifies rounding
    if family == "vit":
        torch.nn.init.normal_(model.heads.head.weight, std=0.02)  # torchvision zeroes it
    else:
        calibrated(model)
    return model.eval(), (torch.randn(int(batch), 3, 224, 224),)


def halved(inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
    return tuple(x.half() if x.is_floating_point() else x for x in inputs)


def export(name: str, out: pathlib.Path) -> None:
    model, inputs = build(name)
    names = [f"x{i}" for i in range(len(inputs))]
    with torch.no_grad():
        np.save(out / f"{name}.want.npy", model(*inputs).numpy())
    for precision in ("f32", "f16"):
        if precision == "f16":
            model, inputs = model.half(), halved(inputs)
        np.savez(out / f"{name}.{precision}.npz", **{n: x.numpy() for n, x in zip(names, inputs)})
        torch.onnx.export(
            model,
            inputs,
            out / f"{name}.{precision}.onnx",
            input_names=names,
            output_names=["y"],
            opset_version=20,
            external_data=False,
            verbose=False,
        )


if __name__ == "__main__":
    folder = pathlib.Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for model_name in sys.argv[2:] or NAMES:
        export(model_name, folder)
