"""Models of many kinds for race.py, in the shapes of well-known ones and with seeded random weights."""

# mypy: allow-subclassing-any, allow-untyped-calls, no-warn-return-any
from collections.abc import Callable
from typing import Any

import models
import torch
import torchvision
import transformers
from torch import Tensor, nn
from torch.nn import functional

Built = tuple[nn.Module, tuple[Tensor, ...]]


class Wired(nn.Module):
    """Layers, and a function that takes them and the inputs."""

    def __init__(self, wiring: Callable[..., Tensor], *layers: nn.Module) -> None:
        super().__init__()
        self.wiring, self.layers = wiring, nn.ModuleList(layers)

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.wiring(self.layers, *inputs)


def conv(before: int, after: int, side: int = 3, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(before, after, side, stride, side // 2)


def normed_conv(before: int, after: int) -> nn.Module:
    return nn.Sequential(nn.GroupNorm(32, before), nn.SiLU(), conv(before, after))


def residual(before: int, after: int) -> nn.Module:
    shortcut = conv(before, after, 1) if before != after else nn.Identity()
    change = nn.Sequential(normed_conv(before, after), normed_conv(after, after))
    return Wired(lambda layers, x: layers[0](x) + layers[1](x), shortcut, change)


def doubling(channels: int) -> nn.Module:
    return nn.Sequential(nn.Upsample(scale_factor=2), conv(channels, channels))


def vae() -> nn.Module:
    """A diffusion model's decoder."""
    layers: list[nn.Module] = [conv(4, 512), residual(512, 512)]
    for before, after in [(512, 512), (512, 512), (512, 256)]:
        layers += [residual(before, after), doubling(after)]
    return nn.Sequential(*layers, residual(256, 128), residual(128, 128), normed_conv(128, 3))


def attention(width: int, source_width: int, heads: int) -> nn.Module:
    def wiring(layers: Any, x: Tensor, source: Tensor) -> Tensor:
        projected = [layers[0](x), layers[1](source), layers[2](source)]
        q, k, v = (each.unflatten(-1, (heads, -1)).transpose(1, 2) for each in projected)
        return layers[3](functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))

    projections = [nn.Linear(each, width, bias=False) for each in (width, source_width, source_width)]
    return Wired(wiring, *projections, nn.Linear(width, width))


def diffusion_block(width: int) -> nn.Module:
    """A residual block, and then attention to the image itself and to a prompt."""

    def wiring(layers: Any, image: Tensor, prompt: Tensor) -> Tensor:
        block, entry, norms, own, cross, widen, narrow, leave = layers
        image = block(image)
        x = entry(image).flatten(2).transpose(1, 2)
        normed = norms[0](x)
        x = x + own(normed, normed)
        x = x + cross(norms[1](x), prompt)
        value, gate = widen(norms[2](x)).chunk(2, -1)
        x = x + narrow(value * functional.gelu(gate))
        return image + leave(x.transpose(1, 2).reshape(image.shape))

    return Wired(
        wiring,
        residual(width, width),
        nn.Sequential(nn.GroupNorm(32, width), conv(width, width, 1)),
        nn.ModuleList(nn.LayerNorm(width) for _ in range(3)),
        attention(width, width, 8),
        attention(width, 768, 8),
        nn.Linear(width, 8 * width),
        nn.Linear(4 * width, width),
        conv(width, width, 1),
    )


def diffusion() -> nn.Module:
    """The way down of Stable Diffusion's U-Net."""

    def wiring(layers: Any, x: Tensor, prompt: Tensor) -> Tensor:
        for step, block in zip(layers[::2], layers[1::2], strict=True):
            x = block(step(x), prompt)
        return x

    steps = [conv(4, 320), conv(320, 640, stride=2), conv(640, 1280, stride=2)]
    return Wired(wiring, *(layer for step in steps for layer in (step, diffusion_block(step.out_channels))))


def dense_block() -> nn.Module:
    def wiring(layers: Any, x: Tensor) -> Tensor:
        features = [x]
        for layer in layers[:-1]:
            features.append(functional.leaky_relu(layer(torch.cat(features, 1)), 0.2))
        return x + 0.2 * layers[-1](torch.cat(features, 1))

    return Wired(wiring, *(conv(64 + 32 * grown, 32) for grown in range(4)), conv(192, 64))


def upscaler() -> nn.Module:
    """ESRGAN, with fewer blocks."""
    growing = [doubling(64), nn.LeakyReLU(0.2), doubling(64), nn.LeakyReLU(0.2)]
    return nn.Sequential(conv(3, 64), *(dense_block() for _ in range(9)), *growing, conv(64, 3))


def activated(before: int, after: int, side: int = 1, stride: int = 1) -> nn.Module:
    layer = conv(before, after, side, stride)
    nn.init.kaiming_normal_(layer.weight)
    return nn.Sequential(layer, nn.SiLU())


def partial_stage(before: int, after: int, depth: int) -> nn.Module:
    def wiring(layers: Any, x: Tensor) -> Tensor:
        parts = list(layers[0](x).chunk(2, 1))
        for layer in layers[2:]:
            parts.append(parts[-1] + layer(parts[-1]))
        return layers[1](torch.cat(parts, 1))

    half = after // 2
    pairs = (nn.Sequential(activated(half, half, 3), activated(half, half, 3)) for _ in range(depth))
    return Wired(wiring, activated(before, after), activated((2 + depth) * half, after), *pairs)


def detector() -> nn.Module:
    """YOLOv8s, with one way through its neck."""

    def wiring(layers: Any, x: Tensor) -> Tensor:
        early, middle, late, pyramid, upper, lower, *heads = layers
        fine = early(x)
        medium = middle(fine)
        pooled = [late(medium)]
        for _ in range(3):
            pooled.append(functional.max_pool2d(pooled[-1], 5, 1, 2))
        coarse = pyramid(torch.cat(pooled, 1))
        medium = upper(torch.cat([functional.interpolate(coarse, scale_factor=2), medium], 1))
        fine = lower(torch.cat([functional.interpolate(medium, scale_factor=2), fine], 1))
        scores = [head(each).flatten(2) for head, each in zip(heads, (fine, medium, coarse), strict=True)]
        return torch.cat(scores, 2).sigmoid()

    def halving(before: int, depth: int) -> nn.Module:
        return nn.Sequential(activated(before, 2 * before, 3, 2), partial_stage(2 * before, 2 * before, depth))

    return Wired(
        wiring,
        nn.Sequential(activated(3, 32, 3, 2), halving(32, 1), halving(64, 2)),
        halving(128, 2),
        nn.Sequential(halving(256, 1), activated(512, 256)),
        activated(1024, 512),
        partial_stage(768, 256, 1),
        partial_stage(384, 128, 1),
        *(nn.Sequential(activated(each, 128, 3), activated(128, 128, 3), conv(128, 84, 1)) for each in (128, 256, 512)),
    )


def last_state(model: nn.Module) -> nn.Module:
    return Wired(lambda layers, ids: layers[0](ids, use_cache=False).last_hidden_state[:, -1], model)


def llama() -> nn.Module:
    """Four layers of the 1b model."""
    sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_attention_heads": 32, "num_key_value_heads": 8}
    return last_state(transformers.LlamaModel(transformers.LlamaConfig(vocab_size=1000, num_hidden_layers=4, **sizes)))


def whisper() -> nn.Module:
    heads = {"encoder_attention_heads": 12, "decoder_attention_heads": 12}
    config = transformers.WhisperConfig(d_model=768, encoder_layers=12, encoder_ffn_dim=3072, decoder_layers=1, **heads)
    encoder = transformers.WhisperModel(config).encoder
    return Wired(lambda layers, x: layers[0](x).last_hidden_state[:, ::50], encoder)


def states(layer: nn.Module) -> nn.Module:
    return Wired(lambda layers, x: layers[0](x)[0], layer)


def images(batch: int, side: int = 224, channels: int = 3) -> Tensor:
    return torch.randn(batch, channels, side, side)


ZOO: dict[str, Callable[[], tuple[Any, ...]]] = {
    "convnext_b32": lambda: (torchvision.models.convnext_tiny(layer_scale=0.3), images(32)),
    "swin_b1": lambda: (torchvision.models.swin_t(), images(1)),
    "whisper_b1": lambda: (whisper(), torch.randn(1, 80, 3000)),
    "gpt2_b4": lambda: (last_state(transformers.GPT2Model(transformers.GPT2Config())), torch.randint(50000, (4, 1024))),
    "vae_b1": lambda: (vae(), images(1, 64, 4)),
    "lstm_b1": lambda: (states(nn.LSTM(256, 512, 2, bidirectional=True)), torch.randn(200, 1, 256)),
    "gru_b16": lambda: (states(nn.GRU(256, 512, 2)), torch.randn(100, 16, 256)),
    "upscaler_b1": lambda: (upscaler(), images(1, 128)),
    "detector_b1": lambda: (detector(), images(1, 640)),
    "detector_b8": lambda: (detector(), images(8, 640)),
    "diffusion_b2": lambda: (diffusion(), images(2, 64, 4), torch.randn(2, 77, 768)),
    "llama_b1": lambda: (llama(), torch.randint(1000, (1, 2048))),
    "efficientnet_b8": lambda: (models.calibrated(torchvision.models.efficientnet_b0()), images(8)),
    "densenet_b8": lambda: (models.calibrated(torchvision.models.densenet121()), images(8)),
}
NAMES = [*models.NAMES, *ZOO]


def build(name: str) -> Built:
    if name not in ZOO:
        return models.build(name)
    torch.manual_seed(0)
    model, *inputs = ZOO[name]()
    return model.eval(), tuple(inputs)
