"""The ball that training makes from a clip's label, which nothing else may see."""

import pytest
import torch

import gar
from gar.core.noise import Noise
from gar.datasets.settings import BallNoise
from gar.datasets.volleyball_labels import ACTIONS, LABELS
from gar.models.ball import in_sight
from gar.models.recogniser import Recogniser
from gar.models.store import load_model
from gar.perception.tracks import NO_ACTION
from gar.training.evaluate import read_split
from gar.training.losses import with_training_ball
from gar.volleyball.simulator.clip_ball import simulate_ball
from gar.volleyball.simulator.match import write_dataset
from tests.support import TINY

CLIPS = 400
TIMES = torch.arange(-15, 16) / 25
KEY = 15
CENTRES = [0.2, 0.3, 0.4, 0.6, 0.7, 0.8]
TOP = 0.6


def clips_of(label, actions):
    """Six players in a row, of whom those that ``actions`` leaves out are standing."""
    boxes = torch.tensor([[x - 0.02, TOP, x + 0.02, 0.75] for x in CENTRES])
    indices = [ACTIONS.index(actions.get(slot, "standing")) for slot in range(len(CENTRES))]
    return {
        "boxes": boxes.expand(CLIPS, 3, -1, -1),
        "visible": torch.ones(CLIPS, 3, len(CENTRES), dtype=torch.bool),
        "aspect": torch.full((CLIPS,), 16 / 9),
        "actions": torch.tensor(indices).repeat(CLIPS, 1),
        "label": torch.full((CLIPS,), LABELS.index(label)),
        "ball": torch.full((CLIPS, len(TIMES), 2), torch.nan),
    }


def typical_path(label, actions):
    paths = simulate_ball(clips_of(label, actions), LABELS, TIMES, Noise((0,)))
    return paths.nanmedian(0).values.T.tolist()


def test_a_set_comes_down_to_the_setter_and_rises_again():
    x, y = typical_path("left_set", {1: "setting", 0: "digging"})

    assert x[KEY] == pytest.approx(CENTRES[1] + 0.01, abs=0.01)  # a little towards the net
    assert y[KEY] == pytest.approx(TOP, abs=0.04)
    assert max(y[0], y[-1]) < TOP - 0.1


@pytest.mark.parametrize(("label", "slot", "sign"), [("left_spike", 2, 1), ("right_spike", 3, -1)])
def test_a_spike_flies_towards_the_net(label, slot, sign):
    x, _ = typical_path(label, {slot: "spiking"})

    assert sign * (x[KEY + 5] - x[KEY]) > 0.04


def test_a_pass_goes_to_the_digger_on_its_own_side():
    paths = simulate_ball(
        clips_of("right_pass", {0: "digging", 5: "digging"}), LABELS, TIMES, Noise((0,))
    )

    assert (paths[:, KEY, 0] > 0.6).float().mean() > 0.9


def test_a_pass_with_the_fingers_is_higher_than_a_dig():
    _, overhead = typical_path("left_pass", {1: "setting"})
    _, dug = typical_path("left_pass", {1: "digging"})

    assert overhead[KEY] < dug[KEY] - 0.01


def test_without_annotated_actions_there_is_no_ball():
    batch = clips_of("left_set", {})
    batch["actions"][:] = NO_ACTION

    assert simulate_ball(batch, LABELS, TIMES, Noise((0,))).isnan().all()


def test_a_part_of_a_batch_gets_the_balls_of_the_whole():
    batch = clips_of("left_pass", {0: "digging"})
    rows = slice(10, 20)
    part = {name: values[rows] for name, values in batch.items()}

    of_whole = simulate_ball(batch, LABELS, TIMES, Noise((0,), CLIPS))
    of_part = simulate_ball(part, LABELS, TIMES, Noise((0,), CLIPS, rows))

    torch.testing.assert_close(of_part, of_whole[rows], equal_nan=True)


def test_a_label_or_a_sport_that_cannot_be_simulated_is_refused():
    batch = clips_of("left_set", {})
    generic = load_model("bundled").info.model_copy(update={"sport": "generic"})

    with pytest.raises(gar.GarError, match="label 'left_serve'"):
        simulate_ball(batch, ["left_set", "left_serve"], TIMES, Noise((0,)))
    with pytest.raises(gar.GarError, match="'generic'"):
        with_training_ball(batch, generic, BallNoise(simulate=True), Noise((0,)))


def test_only_a_clip_with_no_ball_gets_one_and_only_if_the_config_asks():
    batch = clips_of("left_set", {1: "setting"})
    batch["ball"][0, KEY] = 0.25
    info = load_model("bundled").info

    asked = with_training_ball(batch, info, BallNoise(simulate=True), Noise((0,)))["ball"]
    unasked = with_training_ball(batch, info, BallNoise(), Noise((0,)))["ball"]

    torch.testing.assert_close(asked[0], batch["ball"][0], equal_nan=True)
    assert in_sight(asked[1:]).float().mean() > 0.9
    torch.testing.assert_close(unasked, batch["ball"], equal_nan=True)


def test_training_sees_simulated_balls_and_validation_and_testing_never_do(simulated, monkeypatch):
    seen = {"training": [], "scoring": []}
    observe = Recogniser.observe

    def watch(model, actors):
        use = "training" if torch.is_grad_enabled() else "scoring"
        seen[use].append(actors.visible[:, :, -1].any().item())
        return observe(model, actors)

    monkeypatch.setattr(Recogniser, "observe", watch)
    changes = [*TINY, "data.labels=original", "train.protocol=select", "train.augment.ball.hide=0"]
    run = gar.train("volleyball-ball", simulated, "run", changes)
    assert seen["scoring"]
    result = gar.evaluate(run, simulated, split="all", detector_noise=True)

    assert all(seen["training"])
    assert not any(seen["scoring"])
    assert result["ball_clips"] == 0


def test_a_flipped_training_clip_has_its_ball_flipped_too(tmp_path):
    write_dataset(tmp_path, videos=(0, 0, 1), clips=1, offsets=[], pillars=0, ball=True)
    model = load_model("bundled")
    data = read_split(model, tmp_path, "test", ["data.labels=original"]).data
    data.mirror = model.info.mirror

    plain, flipped = data.batch(torch.arange(2).numpy())["ball"]

    torch.testing.assert_close(flipped[:, 0], 1 - plain[:, 0])
    torch.testing.assert_close(flipped[:, 1], plain[:, 1])
