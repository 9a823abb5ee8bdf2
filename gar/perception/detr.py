"""DETR with a ResNet-50 (Carion et al., 2020) in plain torch, for inference only.

Importing transformers and timm takes longer than detecting in dozens of frames. So gar runs its
default detector with this network, which computes the same from the same published weights. The
layers have the names that they have in the weights' file.

In shapes, S is the number of cells in the feature map, Q the number of queries and D their size.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

# DETR's ResNet-50 in plain torch. Its layers have the names that they have in timm.


STEM_CHANNELS = 64
EXPANSION = 4  # a block's output has this many times the channels of its hidden layers
FEATURE_CHANNELS = 2048


class _Bottleneck(nn.Module):
    """Three convolutions beside a shortcut. The middle one has the stride."""

    def __init__(self, inputs: int, hidden: int, stride: int = 1) -> None:
        super().__init__()
        outputs = hidden * EXPANSION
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
        x = self.bn3(self.conv3(x))
        return x.add_(shortcut).relu_()


def _stage(inputs: int, hidden: int, blocks: int, stride: int) -> nn.Sequential:
    first = _Bottleneck(inputs, hidden, stride)
    others = [_Bottleneck(hidden * EXPANSION, hidden) for _ in range(blocks - 1)]
    return nn.Sequential(first, *others)


class ResNet50(nn.Module):
    """Maps images ``[B, 3, H, W]`` to a list of one map ``[B, 2048, H / 32, W / 32]``."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, STEM_CHANNELS, kernel_size=7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(STEM_CHANNELS)
        self.maxpool = nn.MaxPool2d(kernel_size=3, stride=2, padding=1)
        self.layer1 = _stage(inputs=STEM_CHANNELS, hidden=64, blocks=3, stride=1)
        self.layer2 = _stage(inputs=256, hidden=128, blocks=4, stride=2)
        self.layer3 = _stage(inputs=512, hidden=256, blocks=6, stride=2)
        self.layer4 = _stage(inputs=1024, hidden=512, blocks=3, stride=2)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        x = self.bn1(self.conv1(pixels)).relu_()
        x = self.maxpool(x)
        for stage in (self.layer1, self.layer2, self.layer3, self.layer4):
            x = stage(x)
        return [x]


LONGEST_PERIOD = 10_000  # of the waves that encode a position, in lengths of the image's side
SIDE_EPS = 1e-6  # DETR was trained with this added to each side of the feature map


@dataclass(frozen=True)
class DetrSizes:
    """The sizes of a DETR, under the names that its ``config.json`` gives them."""

    d_model: int = 256
    num_queries: int = 100
    encoder_layers: int = 6
    encoder_attention_heads: int = 8
    encoder_ffn_dim: int = 2048
    decoder_layers: int = 6
    decoder_attention_heads: int = 8
    decoder_ffn_dim: int = 2048


class _Attention(nn.Module):
    """Multi-head attention between sequences ``[B, L, D]``."""

    def __init__(self, size: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.q_proj = nn.Linear(size, size)
        self.k_proj = nn.Linear(size, size)
        self.v_proj = nn.Linear(size, size)
        self.out_proj = nn.Linear(size, size)

    def _split_heads(self, x: Tensor) -> Tensor:
        return x.unflatten(2, (self.heads, -1)).transpose(1, 2)

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        query = self._split_heads(self.q_proj(query))
        key = self._split_heads(self.k_proj(key))
        value = self._split_heads(self.v_proj(value))
        attended = functional.scaled_dot_product_attention(query, key, value)
        return self.out_proj(attended.transpose(1, 2).flatten(2))


class _EncoderLayer(nn.Module):
    """Self-attention and then an MLP. Positions steer the attention but are not passed on."""

    def __init__(self, size: int, heads: int, hidden_size: int) -> None:
        super().__init__()
        self.self_attn = _Attention(size, heads)
        self.self_attn_layer_norm = nn.LayerNorm(size)
        self.fc1 = nn.Linear(size, hidden_size)
        self.fc2 = nn.Linear(hidden_size, size)
        self.final_layer_norm = nn.LayerNorm(size)

    def attend_to_self(self, x: Tensor, positions: Tensor) -> Tensor:
        placed = x + positions
        return self.self_attn_layer_norm(x + self.self_attn(placed, placed, x))

    def feed_forward(self, x: Tensor) -> Tensor:
        hidden = self.fc1(x).relu_()
        return self.final_layer_norm(x + self.fc2(hidden))


class _DecoderLayer(_EncoderLayer):
    """The same, with attention to the image between the two."""

    def __init__(self, size: int, heads: int, hidden_size: int) -> None:
        super().__init__(size, heads, hidden_size)
        self.encoder_attn = _Attention(size, heads)
        self.encoder_attn_layer_norm = nn.LayerNorm(size)

    def attend_to_image(self, x: Tensor, positions: Tensor, keys: Tensor, cells: Tensor) -> Tensor:
        return self.encoder_attn_layer_norm(x + self.encoder_attn(x + positions, keys, cells))


class _Encoder(nn.Module):
    """Lets the image's cells ``[B, S, D]`` inform each other."""

    def __init__(self, sizes: DetrSizes) -> None:
        super().__init__()
        layer_sizes = (sizes.d_model, sizes.encoder_attention_heads, sizes.encoder_ffn_dim)
        self.layers = nn.ModuleList(
            _EncoderLayer(*layer_sizes) for _ in range(sizes.encoder_layers)
        )

    def forward(self, cells: Tensor, positions: Tensor) -> Tensor:
        for layer in self.layers:
            assert isinstance(layer, _EncoderLayer)
            cells = layer.attend_to_self(cells, positions)
            cells = layer.feed_forward(cells)
        return cells


class _Decoder(nn.Module):
    """Lets each of the ``queries [B, Q, D]`` describe one object among the image's cells."""

    def __init__(self, sizes: DetrSizes) -> None:
        super().__init__()
        layer_sizes = (sizes.d_model, sizes.decoder_attention_heads, sizes.decoder_ffn_dim)
        self.layers = nn.ModuleList(
            _DecoderLayer(*layer_sizes) for _ in range(sizes.decoder_layers)
        )
        self.layernorm = nn.LayerNorm(sizes.d_model)

    def forward(self, queries: Tensor, cells: Tensor, cell_positions: Tensor) -> Tensor:
        keys = cells + cell_positions
        objects = torch.zeros_like(queries)
        for layer in self.layers:
            assert isinstance(layer, _DecoderLayer)
            objects = layer.attend_to_self(objects, queries)
            objects = layer.attend_to_image(objects, queries, keys, cells)
            objects = layer.feed_forward(objects)
        return self.layernorm(objects)


class _BoxHead(nn.Module):
    """An MLP from each object's description to the logits of its box."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(size, outputs) for outputs in (size, size, 4))

    def forward(self, x: Tensor) -> Tensor:
        *hidden_layers, last_layer = self.layers
        for layer in hidden_layers:
            x = layer(x).relu_()
        return last_layer(x)


def _waves(length: int, size: int, like: Tensor) -> Tensor:
    """Encode each of ``length`` places along one side as sines and cosines, ``[length, size]``."""
    places = torch.arange(1, length + 1).to(like)
    angles = places / (places[-1:] + SIDE_EPS) * (2 * math.pi)
    exponents = torch.arange(0, size, 2).to(like) / size
    phases = angles[:, None] / LONGEST_PERIOD**exponents
    return torch.stack([phases.sin(), phases.cos()], dim=2).flatten(1)


def _cell_positions(features: Tensor) -> Tensor:
    """Encode the row and the column of each cell of ``features [B, D, H, W]``, as ``[S, D]``."""
    _, size, height, width = features.shape
    rows = _waves(height, size // 2, like=features)
    columns = _waves(width, size // 2, like=features)
    grids = torch.broadcast_tensors(rows[:, None], columns[None])
    return torch.cat(grids, dim=2).flatten(0, 1)


class Detr(nn.Module):
    """Maps images ``[B, 3, H, W]`` to the class and the box of Q objects in each.

    It returns logits ``[B, Q, classes + 1]``, of which the last is for no object, and boxes
    ``[B, Q, 4]``, each a centre and a size in fractions of the image.
    """

    def __init__(self, sizes: DetrSizes, classes: int) -> None:
        super().__init__()
        self.backbone: nn.Module = ResNet50()
        self.input_projection = nn.Conv2d(FEATURE_CHANNELS, sizes.d_model, kernel_size=1)
        self.encoder = _Encoder(sizes)
        self.queries = nn.Parameter(torch.zeros(sizes.num_queries, sizes.d_model))
        self.decoder = _Decoder(sizes)
        self.class_labels_classifier = nn.Linear(sizes.d_model, classes + 1)
        self.bbox_predictor: nn.Module = _BoxHead(sizes.d_model)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        (features,) = self.backbone(pixels)
        features = self.input_projection(features)
        positions = _cell_positions(features)
        cells = self.encoder(features.flatten(2).transpose(1, 2), positions)

        queries = self.queries.repeat(len(pixels), 1, 1)
        objects = self.decoder(queries, cells, positions)
        return self.class_labels_classifier(objects), self.bbox_predictor(objects).sigmoid()
