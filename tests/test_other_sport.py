"""A sport that is not volleyball trains, tests and predicts with none of volleyball's rules.

The labels look like volleyball's on purpose, so that its rules would have something to act on.
"""

from itertools import cycle

import numpy as np
import pytest
import torch

import gar
from gar.core.sport import Play
from gar.models.order import LabelOrder
from gar.models.recogniser import Recogniser
from gar.models.store import load_model
from gar.volleyball.sport import Volleyball
from tests.support import BLOBS, BRIEF, TINY, BlobDetector, moving_blobs

TYPED_LABELS = ["left_pass", "left_set", "r-spike", "right_shot", "winpoint", "Goal"]
LABELS = ["goal", "left_pass", "left_set", "r_spike", "right_shot", "winpoint"]

SECONDS = 7
"""Longer than volleyball lets a touch last."""

CLIPS_PER_VIDEO = 12

PRESET = "volleyball-boxes"
"""It asks for the actions as a second target, and it leaves the players to the sport."""


class NamedBlobDetector(BlobDetector):
    """With an identity, the clips are searched only once in all these tests."""

    identity = "blobs"


def write_table(path, labels):
    """Label a moment every half second of both videos, with the labels in turn."""
    lines = ["video,time,label,split"]
    for video, split in [("first.mp4", "train"), ("second.mp4", "test")]:
        for index, label in zip(range(CLIPS_PER_VIDEO), cycle(labels)):
            lines.append(f"{video},{0.5 + index / 2},{label},{split}")
    path.write_text("\n".join(lines))
    return path


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("other-sport")
    moving_blobs(folder / "first.mp4", SECONDS, fps=10)
    moving_blobs(folder / "second.mp4", SECONDS, fps=10, seed=1)
    return folder


@pytest.fixture(scope="module")
def table(videos):
    return write_table(videos / "labels.csv", TYPED_LABELS)


@pytest.fixture(autouse=True)
def _no_volleyball(monkeypatch):
    """Each of volleyball's rules fails the test, and a few clips are enough to learn an order."""

    def forbidden(*_, **__):
        pytest.fail("a rule of volleyball was applied")

    for hook in ("player_classifier", "find_play", "apply_rules"):
        monkeypatch.setattr(Volleyball, hook, forbidden)
    monkeypatch.setattr(LabelOrder, "known", True)


def train(data, *overrides, preset=PRESET):
    brief = BRIEF if preset == "adapt" else TINY
    return gar.train(preset, data, "run", [*brief, *overrides], detector=NamedBlobDetector())


def load(run):
    return gar.load(run, device="cpu", detector=NamedBlobDetector())


def always_answer(monkeypatch, label):
    """Make every model sure of one label."""

    def probabilities(model, batch):
        answers = torch.zeros(len(batch["visible"]), len(model.info.labels))
        answers[:, model.info.labels.index(label)] = 1
        return answers

    monkeypatch.setattr(Recogniser, "probabilities", probabilities)


def logged_metrics(run):
    return (run.model.parent / "metrics.jsonl").read_text()


# The default sport


def test_training_applies_no_rule_of_volleyball(table):
    run = train(table)
    info = load_model(run).info

    assert info.sport == "generic"
    assert info.labels == LABELS, "r-spike is not respelt as right_spike"
    assert info.actors.detector.players == "everyone"
    assert info.mirror is None, "left_pass has no partner here"
    assert info.order is None
    assert info.context_order is not None
    assert '"entropy"' in logged_metrics(run)
    assert '"actions"' not in logged_metrics(run)


def test_testing_merges_no_classes(table, monkeypatch):
    predictor = load(train(table))
    always_answer(monkeypatch, "left_pass")  # volleyball would count it as right for left_set

    metrics = gar.evaluate(predictor, table, context=True)
    assert metrics["sport"] == "generic"
    assert metrics["mca"] == pytest.approx(100 / len(LABELS))
    assert metrics["merged_mca"] == metrics["mca"]
    assert metrics["context"]["merged_mca"] == metrics["context"]["mca"]


@pytest.mark.parametrize("label", ["left_pass", "winpoint"])
def test_prediction_keeps_everyone_and_an_event_of_any_length(table, videos, monkeypatch, label):
    predictor = load(train(table))
    always_answer(monkeypatch, label)
    monkeypatch.setattr(LabelOrder, "next_label", lambda _: pytest.fail("a rally was decoded"))

    prediction = predictor.predict(videos / "second.mp4")
    (event,) = prediction.events
    assert event.label == label
    assert event.end - event.start == pytest.approx(SECONDS, abs=0.2)
    assert len(event.players) == BLOBS
    assert prediction.warnings == []


def test_naming_the_sport_overrules_labels_that_are_all_volleyball_s(videos, monkeypatch):
    monkeypatch.setattr(Volleyball, "spell", lambda *_: pytest.fail("a label was respelt"))
    table = write_table(videos / "look-alike.csv", ["l-pass", "r-pass", "left_winpoint"])

    predictor = load(train(table, "data.sport=generic"))
    assert predictor.labels == ["l_pass", "left_winpoint", "r_pass"]
    assert gar.evaluate(predictor, table)["clips"] == CLIPS_PER_VIDEO
    assert predictor.predict(videos / "second.mp4").complete


def test_a_model_adapted_from_the_bundled_one_leaves_volleyball_behind(table, videos):
    predictor = load(train(table, preset="adapt"))
    info = predictor.model.info
    assert info.sport == "generic"
    assert info.labels == LABELS
    assert info.actors.detector.players == "everyone"
    assert info.order is None
    assert predictor.predict(videos / "second.mp4").complete


# A registered sport


class LeftHalfPlays:
    """A player classifier."""

    identity = "left half"

    def classify(self, image, detections):
        is_on_the_left = detections.boxes[:, 0] < 0.45
        return np.where(is_on_the_left, 3.0, -3.0), ()

    def movement_odds(self, speeds, playing):
        return np.zeros(len(speeds))


KICK_OFF = 2.0


class Futsal(gar.Sport):
    def spell(self, label):
        return super().spell(label).replace("r_spike", "left_shot")

    def player_classifier(self):
        return LeftHalfPlays()

    def find_play(self, states, aspect, court_given, view):
        return Play(np.array([state.time >= KICK_OFF for state in states]))

    def apply_rules(self, events, labels):
        return [event for event in events if event.label != "winpoint"]


FUTSAL = Futsal(
    name="futsal",
    labels=("goal", "left_pass", "left_set", "left_shot", "right_shot", "winpoint"),
    mirror_pairs=(("left_shot", "right_shot"), ("left_pass", "left_set")),
    merged_classes={"goal": "score", "winpoint": "score"},
    actions=("running", "kicking"),
    has_rallies=True,
)


@pytest.fixture
def futsal_run(table, empty_registries):
    """A run whose sport is registered during this test only, and is found by its labels."""
    gar.register_sport(FUTSAL)
    return train(table)


def test_a_registered_sport_decides_the_labels_and_what_is_learned(futsal_run):
    info = load_model(futsal_run).info
    assert info.sport == "futsal"
    assert info.labels == list(FUTSAL.labels)
    assert info.mirror == [0, 2, 1, 4, 3, 5]
    assert info.actors.detector.players == "futsal"
    assert info.order is not None
    assert '"actions"' in logged_metrics(futsal_run)


def test_a_registered_sport_merges_its_own_classes(futsal_run, table, monkeypatch):
    always_answer(monkeypatch, "goal")
    metrics = gar.evaluate(load(futsal_run), table)
    assert metrics["mca"] == pytest.approx(100 / len(LABELS))
    assert metrics["merged_mca"] == pytest.approx(2 * metrics["mca"])


def test_a_registered_sport_says_who_plays_and_when(futsal_run, videos, monkeypatch):
    always_answer(monkeypatch, "goal")
    events = load(futsal_run).predict(videos / "second.mp4").events

    assert events[0].start == pytest.approx(KICK_OFF, abs=0.3)
    for event in events:
        assert len(event.players) == BLOBS // 2


def test_a_sport_with_no_player_classifier_still_says_when_there_is_play(
    table, videos, monkeypatch, empty_registries
):
    monkeypatch.setattr(Futsal, "player_classifier", gar.Sport.player_classifier)
    gar.register_sport(FUTSAL)
    run = train(table)

    always_answer(monkeypatch, "goal")
    (first, *_) = load(run).predict(videos / "second.mp4").events
    assert first.start == pytest.approx(KICK_OFF, abs=0.3)
    assert len(first.players) == BLOBS


def test_a_registered_sport_s_rules_have_the_last_word(futsal_run, videos, monkeypatch):
    always_answer(monkeypatch, "winpoint")
    assert load(futsal_run).predict(videos / "second.mp4").events == []


def test_a_model_does_not_load_without_its_sport(futsal_run, empty_registries):
    empty_registries()
    with pytest.raises(gar.GarError, match=r"futsal.*gar\.register_sport"):
        gar.load(futsal_run)
