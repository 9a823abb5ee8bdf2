"""DETR with a ResNet-50 (Carion et al., 2020) in plain torch, for inference only.

It computes the same as transformers' model from the same weights, and starts far sooner: it loads
in 0.2 CPU-seconds, where importing transformers takes 4. A cached trace of that model is no help.
With torch 2.14, ``torch.jit`` is deprecated, and loading what ``torch.export`` saved takes 5
CPU-seconds and imports torch's compiler.

In shapes, S is the number of cells in the feature map, Q the number of queries and D their size.
"""

import math
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

# What a config.json must say for Detr to be the network that it describes.
ARCHITECTURE = {
    "model_type": "detr",
    "backbone": "resnet50",
    "dilation": False,
    "position_embedding_type": "sine",
    "activation_function": "relu",
    "auxiliary_loss": False,
}

# The published sizes, under their names in config.json.
SIZES = {
    "d_model": 256,
    "num_queries": 100,
    "encoder_layers": 6,
    "encoder_attention_heads": 8,
    "encoder_ffn_dim": 2048,
    "decoder_layers": 6,
    "decoder_attention_heads": 8,
    "decoder_ffn_dim": 2048,
}

# How the names in the weights' file begin, and how they begin here.
PREFIXES = {
    "model.backbone.conv_encoder.model.": "backbone.",
    "model.input_projection.": "input_projection.",
    "model.encoder.layers.": "encoder.",
    "model.query_position_embeddings.weight": "queries",
    "model.decoder.layers.": "decoder.",
    "model.decoder.layernorm.": "norm.",
    "bbox_predictor.layers.0.": "bbox_predictor.0.",
    "bbox_predictor.layers.1.": "bbox_predictor.2.",
    "bbox_predictor.layers.2.": "bbox_predictor.4.",
}


class Detr(nn.Module):
    """Maps images ``[B, 3, H, W]`` to the class and the box of Q objects in each.

    It returns logits ``[B, Q, classes + 1]``, of which the last is for no object, and boxes
    ``[B, Q, 4]``, each a centre and a size in fractions of the image.
    """

    def __init__(self, config: dict[str, Any], classes: int) -> None:
        super().__init__()
        size = config["d_model"]
        self.backbone: nn.Module = ResNet50()
        self.input_projection = nn.Conv2d(2048, size, kernel_size=1)
        self.encoder = _layers(config, "encoder")
        self.queries = nn.Parameter(torch.zeros(config["num_queries"], size))
        self.decoder = _layers(config, "decoder")
        self.norm = nn.LayerNorm(size)
        self.class_labels_classifier = nn.Linear(size, classes + 1)
        self.bbox_predictor = nn.Sequential(
            nn.Linear(size, size), nn.ReLU(), nn.Linear(size, size), nn.ReLU(), nn.Linear(size, 4)
        )

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        (features,) = self.backbone(pixels)
        features = self.input_projection(features)
        _, size, height, width = features.shape
        rows = _waves(height, size // 2, like=features)[:, None]
        columns = _waves(width, size // 2, like=features)[None]
        positions = torch.cat(torch.broadcast_tensors(rows, columns), dim=2).flatten(0, 1)

        cells = features.flatten(2).transpose(1, 2)  # [B, S, D]
        for layer in self.encoder:
            cells = layer(cells, positions)

        keys = cells + positions
        queries = self.queries.repeat(len(pixels), 1, 1)
        objects = torch.zeros_like(queries)  # [B, Q, D]
        for layer in self.decoder:
            objects = layer(objects, queries, keys, cells)
        objects = self.norm(objects)
        return self.class_labels_classifier(objects), self.bbox_predictor(objects).sigmoid()


def load_detr(config: dict[str, Any], weights_file: Path) -> Detr:
    """Read the network of a ``config.json``. It is an error if that describes another."""
    if any(config[key] != value for key, value in ARCHITECTURE.items()):
        raise ValueError("this is not a DETR with a plain ResNet-50")
    with torch.device("meta"):  # so that no random weights are drawn, only to be replaced
        network = Detr(config, classes=len(config["id2label"]))

    weights = {}
    for name, tensor in load_file(weights_file).items():
        for stored, own in PREFIXES.items():
            if name.startswith(stored):
                name = own + name.removeprefix(stored)
        weights[name] = tensor
    network.load_state_dict(weights, assign=True)
    return network.float().eval().requires_grad_(False)


def _waves(length: int, size: int, like: Tensor) -> Tensor:
    """Encode each of ``length`` places along one side as sines and cosines, ``[length, size]``."""
    places = torch.arange(1, length + 1).to(like)
    angles = places / (places[-1:] + 1e-6) * (2 * math.pi)
    exponents = torch.arange(0, size, 2).to(like) / size
    phases = angles[:, None] / 10_000**exponents
    return torch.stack([phases.sin(), phases.cos()], dim=2).flatten(1)


def _layers(config: dict[str, Any], part: str) -> nn.ModuleList:
    return nn.ModuleList(Layer(config, part) for _ in range(config[f"{part}_layers"]))


class Attention(nn.Module):
    def __init__(self, size: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.q_proj = nn.Linear(size, size)
        self.k_proj = nn.Linear(size, size)
        self.v_proj = nn.Linear(size, size)
        self.out_proj = nn.Linear(size, size)

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        projected = (self.q_proj(query), self.k_proj(key), self.v_proj(value))
        query, key, value = (x.unflatten(2, (self.heads, -1)).transpose(1, 2) for x in projected)
        attended = functional.scaled_dot_product_attention(query, key, value)
        return self.out_proj(attended.transpose(1, 2).flatten(2))


class Layer(nn.Module):
    """Self-attention, attention to the image if this is the decoder, and an MLP.

    Positions steer the attention but are not passed on.
    """

    def __init__(self, config: dict[str, Any], part: str) -> None:
        super().__init__()
        size = config["d_model"]
        heads = config[f"{part}_attention_heads"]
        self.self_attn = Attention(size, heads)
        self.self_attn_layer_norm = nn.LayerNorm(size)
        self.fc1 = nn.Linear(size, config[f"{part}_ffn_dim"])
        self.fc2 = nn.Linear(config[f"{part}_ffn_dim"], size)
        self.final_layer_norm = nn.LayerNorm(size)
        if part == "decoder":
            self.encoder_attn = Attention(size, heads)
            self.encoder_attn_layer_norm = nn.LayerNorm(size)

    def forward(
        self, x: Tensor, positions: Tensor, keys: Tensor | None = None, cells: Tensor | None = None
    ) -> Tensor:
        placed = x + positions
        x = self.self_attn_layer_norm(x + self.self_attn(placed, placed, x))
        if cells is not None:
            x = self.encoder_attn_layer_norm(x + self.encoder_attn(x + positions, keys, cells))
        hidden = self.fc1(x).relu_()
        return self.final_layer_norm(x + self.fc2(hidden))


class ResNet50(nn.Module):
    """Maps images to a list of one map ``[B, 2048, H / 32, W / 32]``. The names are timm's."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, kernel_size=7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.maxpool = nn.MaxPool2d(kernel_size=3, stride=2, padding=1)
        self.layer1 = _stage(inputs=64, hidden=64, blocks=3, stride=1)
        self.layer2 = _stage(inputs=256, hidden=128, blocks=4, stride=2)
        self.layer3 = _stage(inputs=512, hidden=256, blocks=6, stride=2)
        self.layer4 = _stage(inputs=1024, hidden=512, blocks=3, stride=2)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        x = self.maxpool(self.bn1(self.conv1(pixels)).relu_())
        for stage in (self.layer1, self.layer2, self.layer3, self.layer4):
            x = stage(x)
        return [x]


def _stage(inputs: int, hidden: int, blocks: int, stride: int) -> nn.Sequential:
    first = Bottleneck(inputs, hidden, stride)
    others = [Bottleneck(4 * hidden, hidden) for _ in range(blocks - 1)]
    return nn.Sequential(first, *others)


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, hidden: int, stride: int = 1) -> None:
        super().__init__()
        outputs = 4 * hidden
        self.conv1 = nn.Conv2d(inputs, hidden, kernel_size=1, bias=False)
        self.bn1 = nn.BatchNorm2d(hidden)
        self.conv2 = nn.Conv2d(hidden, hidden, kernel_size=3, stride=stride, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(hidden)
        self.conv3 = nn.Conv2d(hidden, outputs, kernel_size=1, bias=False)
        self.bn3 = nn.BatchNorm2d(outputs)
        self.downsample = None
        if inputs != outputs:
            projection = nn.Conv2d(inputs, outputs, kernel_size=1, stride=stride, bias=False)
            self.downsample = nn.Sequential(projection, nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        shortcut = x if self.downsample is None else self.downsample(x)
        x = self.bn1(self.conv1(x)).relu_()
        x = self.bn2(self.conv2(x)).relu_()
        return self.bn3(self.conv3(x)).add_(shortcut).relu_()
