"""The reader: InterLatent over everyone in sight and the ball, with an answer at every step.

    sight ─► actors ─► latents z, and the prior's noise ε ─► people ─► pooled ─► steps in time

Between two touches the ball obeys the transition prior, so ε = f⁻¹(z(t) | z(t-1)) is large at one.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, normalize, pad

from gar.latent.interlatent import InterLatent
from gar.latent.observed import Observed, delayed, zero_missing
from gar.latent.priors import TransitionPrior
from gar.models.backbone import AppearanceExtractor, Backbone
from gar.models.features import BALL, Actors, Batch
from gar.models.settings import ReaderSettings
from gar.models.sight import SIGHT_SIZE, Looks, describe
from gar.perception.tracks import TrackerState, Tracks

SKILLS = ("none", "serve", "pass", "set", "spike")
APPEARANCE_SIZE = 12  # the features to which a backbone's are projected


class Reading(NamedTuple):
    """The reader's logits at T steps.

    A team is told by two logits: that it is on the right, and that it is the further. A camera at
    the side can tell the first, one behind an end line the second, and one at a corner both.
    """

    skill: Tensor  # [B, T, 5], of SKILLS
    team: Tensor  # [B, T, 2], that makes the nearest touch
    winner: Tensor  # [B, T, 2], of a rally that has just ended
    in_play: Tensor  # [B, T]
    toucher: Tensor  # [B, T, N + 1], among the people and, last, somebody who has no box
    plays: Tensor  # [B, T, N], that a person is a player; each step is judged by itself
    end_view: Tensor  # [B, T], that the camera is behind an end line


class Reader(nn.Module):
    """Takes any number of steps and of people."""

    def __init__(self, settings: ReaderSettings) -> None:
        super().__init__()
        self.settings = settings
        size = SIGHT_SIZE
        self.backbone = None
        if settings.backbone is not None:
            self.backbone = Backbone(settings.backbone)
            self.appearance = nn.Linear(self.backbone.size, APPEARANCE_SIZE, bias=False)
            size += APPEARANCE_SIZE

        self.latent: InterLatent | None = None
        if settings.latent is not None:
            self.latent = settings.latent.build(size, kinds=BALL + 1)
            size = self.latent.latent_dim * (2 if settings.noise else 1)

        width = settings.width
        self.person = nn.Linear(size, width // 2)
        self.ball = nn.Sequential(nn.Linear(size, width), nn.GELU(), nn.Linear(width, width))
        self.crowd = nn.ModuleList(AmongOthers(width // 2) for _ in range(2))
        self.plays = nn.Linear(width // 2, 1)
        self.pooled = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
        self.steps = nn.ModuleList(OverTime(width, reach) for reach in settings.dilations)
        self.norm = nn.LayerNorm(width)
        self.answers = nn.Linear(width, len(SKILLS) + 7 + width // 2)

    def actors(self, sight: Batch) -> Actors:
        """Describe a sight. Whoever has no appearance, as the ball has none, has zeros for it."""
        actors = describe(sight)
        if self.backbone is not None:
            looks = actors.features.new_zeros(*sight["ids"].shape, APPEARANCE_SIZE)
            if "appearance" in sight:
                looks = self.appearance(normalize(sight["appearance"].float(), dim=-1)) * 10
            actors.features = torch.cat([actors.features, pad(looks, (0, 0, 0, 1))], dim=-1)
        return actors

    def looks_in(self, image_at: Callable[[float], np.ndarray | None]) -> Looks | None:
        """Return what describes people in the image of each time, if this reader sees images."""
        if self.backbone is None:
            return None
        extractor = AppearanceExtractor(self.backbone, self.norm.weight.device, torch.float32)

        def looks(state: TrackerState) -> dict[int, np.ndarray]:
            image = image_at(state.time) if len(state.ids) else None
            if image is None:
                return {}
            (features,) = extractor.describe([image], Tracks.on_key_frame(state.boxes, steps=1))
            return dict(zip(state.ids.tolist(), features, strict=False))  # a scene may follow

        return looks

    def encode(self, actors: Actors) -> Tensor:
        """Return the latents ``[B, T, N + 1, L]``, or the features if there is no latent model."""
        if self.latent is None:
            return actors.features
        return self.latent.encode(actors.features, actors.visible, actors.kind)

    def forward(self, sight: Batch) -> Reading:
        actors = self.actors(sight)
        return self.read(self.encode(actors), actors, sight)

    def read(self, z: Tensor, actors: Actors, sight: Batch) -> Reading:
        if self.latent is not None and self.settings.noise:
            z = torch.cat([z, self._noise(z, actors, sight["ids"])], dim=-1)

        # Each person is seen among the others, and those who play are pooled.
        visible = actors.visible[:, :, :-1, None]
        people = self.person(z[:, :, :-1])
        for layer in self.crowd:
            people = layer(people, visible.to(people.dtype))
        plays = self.plays(people)
        steps = self.pooled(_pool(people, visible * plays.detach().sigmoid()))

        steps = steps + zero_missing(self.ball(z[:, :, -1]), actors.visible[:, :, -1])
        for layer in self.steps:
            steps = layer(steps, sight["within"][..., None])

        answers = self.answers(self.norm(steps))
        skill, team, winner, in_play, end_view, unseen, query = answers.split(
            [len(SKILLS), 2, 2, 1, 1, 1, people.shape[-1]], dim=-1
        )
        likeness = people @ query[..., None] / people.shape[-1] ** 0.5
        toucher = torch.cat([likeness.masked_fill(~visible, -1e4), unseen[..., None]], dim=2)
        singles = [each[..., 0] for each in (in_play, toucher, plays, end_view)]
        return Reading(*(logits.float() for logits in (skill, team, winner, *singles)))

    @torch.no_grad()
    def _noise(self, z: Tensor, actors: Actors, ids: Tensor) -> Tensor:
        """Return ε, which is zero for an actor who was not in that slot at the step before."""
        assert self.latent is not None and isinstance(self.latent.prior, TransitionPrior)
        flow = self.latent.prior(z, Observed(z, actors.visible, kind=actors.kind))
        noise, _ = flow.inverse(z)
        is_same = pad(ids == delayed(ids, 1), (0, 1), value=True)
        stays = is_same & actors.visible & delayed(actors.visible, 1)
        return zero_missing(noise.asinh(), stays).to(z.dtype)


class AmongOthers(nn.Module):
    """A residual MLP for each person, which is also told the pool of everyone at that step."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.own = nn.Linear(width, width)
        self.others = nn.Sequential(nn.LayerNorm(2 * width), nn.Linear(2 * width, width))
        self.output = nn.Linear(width, width)

    def forward(self, people: Tensor, weights: Tensor) -> Tensor:
        others = self.others(_pool(people, weights))[:, :, None]
        return people + self.output((self.own(people) + others).relu())


class OverTime(nn.Module):
    """A residual convolution over a step and the two that are ``reach`` steps away."""

    def __init__(self, width: int, reach: int) -> None:
        super().__init__()
        self.reach = reach
        self.norm = nn.LayerNorm(width)
        self.mix = nn.Linear(3 * width, width)
        self.output = nn.Linear(width, width)

    def forward(self, steps: Tensor, within: Tensor) -> Tensor:
        now = self.norm(steps).to(steps.dtype) * within
        padded = pad(now, (0, 0, self.reach, self.reach))
        before = padded[:, : now.shape[1]]
        after = padded[:, 2 * self.reach :]
        three = torch.cat([before, now, after], dim=-1)
        return steps + self.output(gelu(self.mix(three)))


def _pool(people: Tensor, weights: Tensor) -> Tensor:
    """Return the maximum and the sum ``[B, T, 2W]`` of weighted ``people [B, T, N, W]``."""
    weighted = people * weights
    return torch.cat([weighted.max(2).values, weighted.sum(2) / 6], dim=-1)
