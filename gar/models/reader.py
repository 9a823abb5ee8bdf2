"""The reader: InterLatent over everyone in sight and the ball, with an answer at every step.

    sight ─► actors ─► latents z, and the prior's noise ε ─► people ─► pooled ─► steps in time

Between two touches the ball obeys the transition prior, so ε = f⁻¹(z(t) | z(t-1)) is large at one.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from gar.latent.interlatent import InterLatent
from gar.latent.observed import Observed, zero_missing
from gar.latent.priors import TransitionPrior
from gar.models.features import BALL, Actors, Batch
from gar.models.settings import ReaderSettings
from gar.models.sight import SIGHT_SIZE, describe

SKILLS = ("none", "serve", "pass", "set", "spike")


class Reading(NamedTuple):
    """The reader's logits at T steps.

    A team is told by two logits: that it is on the right, and that it is the further. A camera at
    the side can tell the first, one behind an end line the second, and one at a corner both.
    """

    skill: Tensor  # [B, T, 5], of SKILLS
    team: Tensor  # [B, T, 2], that makes the nearest touch
    winner: Tensor  # [B, T, 2], of a rally that has just ended
    in_play: Tensor  # [B, T]
    toucher: Tensor  # [B, T, N], among the people
    plays: Tensor  # [B, T, N], that a person is a player; each step is judged by itself
    end_view: Tensor  # [B, T], that the camera is behind an end line; likewise


class Reader(nn.Module):
    """Takes any number of steps and of people. ``appearance`` is the size of that input, if any."""

    def __init__(self, settings: ReaderSettings, appearance: int = 0) -> None:
        super().__init__()
        self.settings = settings
        self.appearance = appearance
        size = SIGHT_SIZE + appearance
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
        self.end_view = nn.Linear(width, 1)
        self.steps = nn.ModuleList(OverTime(width, reach) for reach in settings.dilations)
        self.norm = nn.LayerNorm(width)
        self.answers = nn.Linear(width, len(SKILLS) + 5 + width // 2)

    def actors(self, sight: Batch) -> Actors:
        """Describe a sight. An appearance that is not given counts as the average one."""
        actors = describe(sight)
        actors.features = pad(actors.features, (0, self.appearance))
        if self.appearance and "appearance" in sight:
            actors.features[:, :, :-1, SIGHT_SIZE:] = sight["appearance"].nan_to_num()
        return actors

    def encode(self, actors: Actors) -> Tensor:
        """Return the latents ``[B, T, N + 1, L]``, or the features if there is no latent model."""
        if self.latent is None:
            return actors.features
        return self.latent.encode(actors.features, actors.visible, actors.kind)

    def forward(self, sight: Batch) -> Reading:
        actors = self.actors(sight)
        return self.read(self.encode(actors), actors, sight["within"])

    def read(self, z: Tensor, actors: Actors, within: Tensor) -> Reading:
        if self.latent is not None and self.settings.noise:
            z = torch.cat([z, self._noise(z, actors)], dim=-1)

        # Each person is seen among the others, and those who play are pooled.
        visible = actors.visible[:, :, :-1, None]
        people = self.person(z[:, :, :-1])
        for layer in self.crowd:
            people = layer(people, visible.to(people.dtype))
        plays = self.plays(people)
        steps = self.pooled(_pool(people, visible * plays.detach().sigmoid()))
        end_view = self.end_view(steps.relu())

        steps = steps + zero_missing(self.ball(z[:, :, -1]), actors.visible[:, :, -1])
        for layer in self.steps:
            steps = layer(steps, within[..., None])

        answers = self.answers(self.norm(steps))
        skill, team, winner, in_play, query = answers.split(
            [len(SKILLS), 2, 2, 1, people.shape[-1]], dim=-1
        )
        toucher = (people * query[:, :, None]).mean(-1, keepdim=True).masked_fill(~visible, -30)
        single = (in_play, toucher, plays, end_view)
        return Reading(
            *(each.float() for each in (skill, team, winner, *(s[..., 0] for s in single)))
        )

    @torch.no_grad()
    def _noise(self, z: Tensor, actors: Actors) -> Tensor:
        assert self.latent is not None and isinstance(self.latent.prior, TransitionPrior)
        flow = self.latent.prior(z, Observed(z, actors.visible, kind=actors.kind))
        noise, _ = flow.inverse(z)
        return zero_missing(noise.asinh(), actors.visible).to(z.dtype)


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
        three = torch.cat([padded[:, : now.shape[1]], now, padded[:, 2 * self.reach :]], dim=-1)
        return steps + self.output(nn.functional.gelu(self.mix(three)))


def _pool(people: Tensor, weights: Tensor) -> Tensor:
    """Return the maximum and the sum ``[B, T, 2W]`` of weighted ``people [B, T, N, W]``."""
    weighted = people * weights
    return torch.cat([weighted.max(2).values, weighted.sum(2) / 6], dim=-1)
