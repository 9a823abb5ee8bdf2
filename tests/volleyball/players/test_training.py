import numpy as np
import torch

from gar.datasets.opening import open_dataset
from gar.datasets.settings import DataSettings
from gar.models.settings import ActorSettings
from gar.training.config import RuntimeSettings
from gar.training.runtime import Runtime
from gar.volleyball.players.calibration import train_layout
from gar.volleyball.players.scenes import scene


def test_the_layout_network_learns_who_plays_in_new_scenes(simulated):
    clips = open_dataset(simulated, DataSettings(boxes="key"), ActorSettings(frames=1)).clips
    rng = np.random.default_rng(1)
    samples = [scene(clip.tracks, clip.aspect, rng) for clip in clips * 4]
    batch = torch.utils.data.default_collate(samples)

    player_filter = train_layout(clips, 640, Runtime(RuntimeSettings(device="cpu")))

    odds, _ = player_filter(batch["boxes"], batch["odds"], batch["present"], batch["aspect"])
    correct = (odds > 0) == batch["playing"].bool()
    assert correct[batch["present"]].float().mean() > 0.75
