"""The PyTorch programs on which `benchmarks.auditing` tries the audit's advice.

Each is ordinary eager code, built from `torch.nn` alone, with random weights and inputs. Tensors
are created on PyTorch's default device.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

KeysAndValues = tuple[Tensor, Tensor]


@dataclass
class Program:
    """A model, its optimizer if it is trained, and a function that runs one step with them."""

    model: Any
    optimizer: Any
    run: Callable[[Any, Any], object]
    matmul_precision: str = "highest"  # PyTorch keeps this setting for the whole process.

    def step(self) -> None:
        self.run(self.model, self.optimizer)

    def paste(self, code: str) -> None:
        """Run lines of code that may replace the variables `model` and `optimizer`."""
        variables = {"torch": torch, "model": self.model, "optimizer": self.optimizer}
        exec(code, variables)
        self.model = variables["model"]
        self.optimizer = variables["optimizer"]
        self.matmul_precision = torch.get_float32_matmul_precision()


def training(model: nn.Module, inputs: Tensor, labels: Tensor, autocast: bool = True) -> Program:
    """Train a classifier with AdamW, under bfloat16 autocast unless `autocast` is False."""

    def run(model: Any, optimizer: Any) -> None:
        optimizer.zero_grad()
        with torch.autocast(inputs.device.type, torch.bfloat16, enabled=autocast):
            loss = functional.cross_entropy(model(inputs), labels)
        torch.autograd.backward(loss)
        optimizer.step()

    return Program(model, torch.optim.AdamW(model.parameters()), run)


def _convolution_and_norm(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first = _convolution_and_norm(inputs, outputs, 3, stride)
        self.second = _convolution_and_norm(outputs, outputs, 3)
        self.shortcut: nn.Module = nn.Identity()
        if stride > 1:
            self.shortcut = _convolution_and_norm(inputs, outputs, 1, stride)

    def forward(self, images: Tensor) -> Tensor:
        return functional.relu(self.second(self.first(images).relu()) + self.shortcut(images))


def resnet_training(batch_size: int = 256, autocast: bool = True) -> Program:
    """Train ResNet-18 on 224 × 224 images."""
    widths = (64, 64, 64, 128, 128, 256, 256, 512, 512)
    model = nn.Sequential(
        _convolution_and_norm(3, 64, 7, 2),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
        *map(ResidualBlock, widths, widths[1:]),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(512, 1000),
    )
    images = torch.randn(batch_size, 3, 224, 224)
    return training(model, images, torch.randint(1000, (batch_size,)), autocast)


class TransformerBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(width)
        self.projections = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, states: Tensor) -> Tensor:
        heads = self.projections(self.attention_norm(states)).unflatten(-1, (3, -1, 64))
        queries, keys, values = heads.permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(queries, keys, values, is_causal=True)
        states = states + self.output(attended.transpose(1, 2).flatten(2))
        result: Tensor = states + self.mlp(states)
        return result


def gpt_training(
    batch_size: int = 4, length: int = 256, width: int = 768, autocast: bool = True
) -> Program:
    """Train a GPT of six layers."""
    vocabulary = 8192
    model = nn.Sequential(
        nn.Embedding(vocabulary, width),
        *(TransformerBlock(width) for _ in range(6)),
        nn.LayerNorm(width),
        nn.Linear(width, vocabulary),
        nn.Flatten(0, 1),
    )
    tokens = torch.randint(vocabulary, (batch_size, length))
    return training(model, tokens, tokens.roll(-1).flatten(), autocast)


def _rms_norm(states: Tensor) -> Tensor:
    wide = states.float()
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(states.dtype)


def _rotate(heads: Tensor, angles: Tensor) -> Tensor:
    first, second = heads.chunk(2, -1)
    return heads * angles.cos() + torch.cat([-second, first], -1) * angles.sin()


class DecoderBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.projections = nn.Linear(width, 3 * width, bias=False)
        self.output = nn.Linear(width, width, bias=False)
        self.gate_and_up = nn.Linear(width, 6 * width, bias=False)
        self.down = nn.Linear(3 * width, width, bias=False)

    def forward(
        self, states: Tensor, angles: Tensor, cache: KeysAndValues
    ) -> tuple[Tensor, KeysAndValues]:
        heads = self.projections(_rms_norm(states)).unflatten(-1, (3, -1, 128))
        queries, keys, values = heads.permute(2, 0, 3, 1, 4)
        keys = torch.cat([cache[0], _rotate(keys, angles)], 2)
        values = torch.cat([cache[1], values], 2)
        attended = functional.scaled_dot_product_attention(_rotate(queries, angles), keys, values)
        states = states + self.output(attended.transpose(1, 2).flatten(2))
        gate, up = self.gate_and_up(_rms_norm(states)).chunk(2, -1)
        return states + self.down(functional.silu(gate) * up), (keys, values)


class Decoder(nn.Module):
    def __init__(self, width: int, layers: int, vocabulary: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, width)
        self.blocks = nn.ModuleList(DecoderBlock(width) for _ in range(layers))
        self.head = nn.Linear(width, vocabulary, bias=False)

    def forward(
        self, tokens: Tensor, angles: Tensor, caches: list[KeysAndValues]
    ) -> tuple[Tensor, list[KeysAndValues]]:
        states = self.embedding(tokens)
        new_caches = []
        for block, cache in zip(self.blocks, caches, strict=True):
            states, new_cache = block(states, angles, cache)
            new_caches.append(new_cache)
        return self.head(_rms_norm(states)), new_caches


def llama_generation(batch_size: int = 8, width: int = 2048) -> Program:
    """Generate eight tokens with a Llama of four layers, whose key-value cache grows each time."""
    layers = 4
    model = Decoder(width, layers, 32_000).bfloat16().eval()
    shape = (batch_size, width // 128, 128, 128)
    prompt_caches = [tuple(torch.randn(shape).bfloat16() for _ in "kv") for _ in range(layers)]
    angles_by_position = [torch.randn(128).bfloat16() for _ in range(8)]
    first_tokens = torch.randint(32_000, (batch_size, 1))

    def run(model: Any, optimizer: None) -> None:
        tokens = first_tokens
        caches = prompt_caches
        with torch.no_grad():
            for angles in angles_by_position:
                logits, caches = model(tokens, angles, caches)
                tokens = logits.argmax(-1)

    return Program(model, None, run)


def _unet_block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1),
        nn.GroupNorm(8, outputs),
        nn.SiLU(),
        nn.Conv2d(outputs, outputs, 3, padding=1),
        nn.GroupNorm(8, outputs),
        nn.SiLU(),
    )


class UNet(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(map(_unet_block, (3, 64), (64, 128)))
        self.middle = _unet_block(128, 256)
        self.decoders = nn.ModuleList(map(_unet_block, (384, 192), (128, 64)))
        self.head = nn.Conv2d(64, classes, 1)

    def forward(self, images: Tensor) -> Tensor:
        skipped = []
        for encoder in self.encoders:
            skipped.append(encoder(images))
            images = functional.max_pool2d(skipped[-1], 2)
        images = self.middle(images)
        for decoder in self.decoders:
            enlarged = functional.interpolate(images, scale_factor=2)
            images = decoder(torch.cat([enlarged, skipped.pop()], 1))
        return self.head(images)


def unet_training(batch_size: int = 16, size: int = 256) -> Program:
    """Train a U-Net with group norm to segment images."""
    images = torch.randn(batch_size, 3, size, size)
    return training(UNet(16), images, torch.randint(16, (batch_size, size, size)))


class LstmLanguageModel(nn.Module):
    def __init__(self, vocabulary: int, width: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, width)
        self.lstm = nn.LSTM(width, width, 2, batch_first=True)
        self.head = nn.Linear(width, vocabulary)

    def forward(self, tokens: Tensor) -> Tensor:
        states, _ = self.lstm(self.embedding(tokens))
        return self.head(states).flatten(0, 1)


def lstm_training(batch_size: int = 64, width: int = 1024) -> Program:
    """Train a language model of two LSTM layers in float32, on sequences of 70 words."""
    vocabulary = 32_000
    tokens = torch.randint(vocabulary, (batch_size, 70))
    model = LstmLanguageModel(vocabulary, width)
    return training(model, tokens, tokens.roll(-1).flatten(), autocast=False)


PROGRAMS: dict[str, Callable[[], Program]] = {
    "ResNet-18, training": resnet_training,
    "GPT, training": gpt_training,
    "Llama, generating": llama_generation,
    # These two were chosen after the audit's rules had been written.
    "U-Net, training": unet_training,
    "LSTM, training": lstm_training,
}
