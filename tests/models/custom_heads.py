"""Heads as a researcher might write them."""

import torch
from torch import nn


class MeanHead(nn.Module):
    """The least that a head can be."""

    def __init__(self, spec):
        super().__init__()
        self.classify = nn.Linear(spec.latent_dim, spec.classes)

    def forward(self, z, visible):
        count = visible.sum((1, 2)).clamp(min=1)
        return self.classify(z.sum((1, 2)) / count[:, None])


class TransformerHead(nn.Module):
    """Lets the actors attend to each other, and gives a token for each."""

    def __init__(self, spec):
        super().__init__()
        width = spec.settings.width
        dropout = spec.settings.options.get("dropout", 0.0)
        self.token_dim = width
        self.embed = nn.Linear(spec.latent_dim, width)
        self.layer = nn.TransformerEncoderLayer(width, 2, width, dropout, batch_first=True)
        self.classify = nn.Linear(width, spec.classes)

    def forward(self, z, visible):
        never_seen = ~visible.any(1)
        tokens = self.layer(self.embed(z.mean(1)), src_key_padding_mask=never_seen)
        return self.classify(tokens.mean(1)), tokens


class GRUHead(nn.Module):
    """Reads the sum of the actors, step by step."""

    layer = nn.GRU

    def __init__(self, spec):
        super().__init__()
        self.recurrent = self.layer(spec.latent_dim, spec.settings.width, batch_first=True)
        self.classify = nn.Linear(spec.settings.width, spec.classes)

    def forward(self, z, visible):
        states, _ = self.recurrent(z.sum(2))
        return self.classify(states[:, -1])


class LSTMHead(GRUHead):
    layer = nn.LSTM


class OrderedHead(MeanHead):
    """Wants its actors from left to right. A token is the actor's rank, then its mean latents."""

    ordered = True

    def __init__(self, spec):
        super().__init__(spec)
        self.token_dim = 1 + spec.latent_dim

    def forward(self, z, visible):
        clips, _, actors, _ = z.shape
        rank = torch.arange(actors, dtype=z.dtype).expand(clips, actors)
        tokens = torch.cat([rank[..., None], z.mean(1)], dim=-1)
        return super().forward(z, visible), tokens
