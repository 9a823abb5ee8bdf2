"""``gar.train`` and ``gar.evaluate``, as a notebook calls them."""

import copy
import dataclasses
import json
import random
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import gar
from gar.datasets.opening import open_dataset
from gar.models.store import save_model
from gar.perception.hub import LazyHubDetector
from gar.perception.pipeline import TrackingPipeline
from gar.perception.settings import DetectorSettings
from gar.video.read import open_source
from tests.support import BLOBS, SMALL_BACKBONE, TINY, BlobDetector, moving_blobs, weight_gap
from tests.training.runs import SAVE_EVERY_STEP, killed_at_first_classifier_step

PRESET = "volleyball-boxes"

LABEL_TABLE = """video,time,label,split
first.mp4,0.4,rise,train
first.mp4,0.8,fall,train
second.mp4,0.4,rise,test
second.mp4,0.8,fall,test
"""


def stored_config(run):
    return json.loads((run.model.parent / "run.json").read_text())["recipe"]


def test_paths_may_be_strings_and_the_result_stands_for_its_model(simulated):
    run = gar.train(PRESET, str(simulated), "run", TINY)
    assert isinstance(run, gar.TrainResult)
    assert run.model == Path("run/model.safetensors")

    metrics = gar.evaluate(run, str(simulated))
    assert metrics["clips"] == 6
    assert gar.evaluate("run", simulated) == metrics
    assert gar.evaluate(run.model, simulated) == metrics
    assert gar.evaluate(gar.load(run), simulated) == metrics


def test_overrides_may_be_a_dictionary_of_python_values(simulated, box_run, tmp_path):
    config = tmp_path / "brief.yaml"
    config.write_text("train: {latent: {epochs: 0}}")
    cache = tmp_path / "a: #cache \N{VOLLEYBALL}"
    overrides = {
        "train.init": gar.TrainResult(box_run / "model.safetensors", {}),
        "train.seed": np.int64(3),
        "train.classifier": {"epochs": 1, "lr": 1e-5},
        "train.augment.flip": False,
        "data.split.train": np.array([1, 3]),
        "data.cache": cache,
        "runtime.device": torch.device("cpu"),
        "runtime.tensorboard": False,
        "published_mca": None,
    }
    stored = stored_config(gar.train(config, simulated, "run", overrides))

    assert stored["train"]["init"] == str(box_run / "model.safetensors")
    assert stored["train"]["seed"] == 3
    assert stored["train"]["classifier"]["lr"] == 1e-5
    assert stored["train"]["augment"]["flip"] is False
    assert stored["data"]["split"]["train"] == ["1", "3"]
    assert stored["data"]["cache"] == str(cache)
    assert stored["runtime"]["device"] == "cpu"


@pytest.mark.parametrize(
    "overrides",
    [{"data.split": {"test": [1, 4]}}, ["data.split.test=[1, 4]"], "data.split.test=[1, 4]"],
    ids=["dictionary", "list", "string"],
)
def test_each_form_of_overrides_changes_a_test(simulated, box_run, overrides):
    assert gar.evaluate(box_run, simulated, overrides)["clips"] == 12


def test_a_misspelt_key_is_refused_before_anything_is_written(simulated, tmp_path):
    with pytest.raises(gar.GarError, match=r"'train\.sed'.*seed"):
        gar.train(PRESET, simulated, "run", {"train.sed": 1})
    assert not list(tmp_path.iterdir())


def test_what_is_not_a_model_is_refused(simulated):
    with pytest.raises(gar.GarError, match=r"InterLatent.*gar\.load"):
        gar.evaluate(gar.InterLatent(input_dim=4, latent_dim=2), simulated)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (gar.train, ({"train": {}}, "data", "run"), "config: .*dict"),
        (gar.train, (PRESET, ["a.mp4"], "run"), "data: .*list"),
        (gar.train, (PRESET, "data", None), "out: .*NoneType"),
        (gar.train, (PRESET, "data", "run", 3), "overrides: "),
        (gar.train, (PRESET, "data", "run", [("train.seed", 3)]), "overrides: "),
        (gar.evaluate, (None, np.zeros(3)), "data: .*ndarray"),
        (gar.score, (None, {}), "table: .*dict"),
        (gar.export, (None, 3), "out: .*int"),
        (gar.export, (3, "model.onnx"), "model int: "),
        (gar.load, (torch.nn.Identity(),), "model: .*Identity"),
        (gar.VolleyballDataset, (None,), "root: .*NoneType"),
        (lambda video: gar.load().predict(video), (np.zeros(3),), "path: .*ndarray"),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(function, arguments, message):
    with pytest.raises(gar.GarError, match=message):
        function(*arguments)


def test_labels_chooses_the_annotations(simulated):
    data = shutil.copytree(simulated, "data")
    shutil.rmtree("data/reannotations", ignore_errors=True)
    with pytest.raises(gar.GarError, match="labels='original' in Python"):
        gar.train(PRESET, data, "run", TINY, labels="corrected")

    run = gar.train(PRESET, data, "run", [*TINY, "data.labels=corrected"], labels="original")
    assert gar.evaluate(run, data)["labels"] == "original"
    with pytest.raises(gar.GarError, match="labels='original' in Python"):
        gar.evaluate(run, data, labels="corrected")


def test_a_finished_run_is_returned_only_if_asked(simulated):
    first = gar.train(PRESET, simulated, "run", TINY)
    with pytest.raises(gar.GarError, match=r"finished run.*overwrite=True in Python"):
        gar.train(PRESET, simulated, "run", TINY)

    again = gar.train(PRESET, simulated, "run", TINY, resume=True)
    assert again.model == first.model
    assert first.fresh
    assert not again.fresh


def test_a_test_writes_files_only_if_it_is_given_a_folder(simulated, tmp_path):
    gar.evaluate(None, simulated, {"data.labels": "original"})
    assert not list(tmp_path.iterdir())

    gar.evaluate(None, simulated, {"data.labels": "original"}, out="scores")
    assert (tmp_path / "scores/metrics.json").exists()


def test_detector_noise_disturbs_the_boxes(simulated, box_run):
    clean = gar.evaluate(box_run, simulated)
    noisy = gar.evaluate(box_run, simulated, detector_noise=True)
    assert noisy["calibration_error"] != clean["calibration_error"]


# What the caller owns


def seed_everything(seed):
    torch.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)


def next_random_numbers():
    return [torch.rand(()).item(), np.random.rand(), random.random()]


def test_the_caller_s_generators_are_neither_read_nor_advanced(simulated, blobs, monkeypatch):
    def build_detector(*_):
        torch.rand(1)  # as a real network does for its first weights
        return blobs

    monkeypatch.setattr("gar.perception.hub.HubDetector", build_detector)
    settings = [*TINY, *SMALL_BACKBONE, "data.cache=cache", "data.split={train: [1], test: [4]}"]
    seed_everything(1)
    expected = next_random_numbers()

    seed_everything(1)
    first = gar.train("volleyball-crops", simulated, "first", settings)
    assert next_random_numbers() == expected

    seed_everything(1)
    gar.evaluate(first, simulated, ["data.boxes=detected", "data.cache=cache"], detector_noise=True)
    assert blobs.calls > 0
    assert next_random_numbers() == expected

    seed_everything(2)
    second = gar.train("volleyball-crops", simulated, "second", settings)
    assert weight_gap(first.model, second.model) == 0


def test_a_predictor_s_model_is_tested_as_it_is_and_is_not_changed(simulated, box_run):
    predictor = gar.load(box_run, device="cpu")
    model = predictor.model
    with torch.no_grad():
        for parameter in model.heads.parameters():
            parameter.mul_(2)
    model.latent.requires_grad_(False)
    model.train()
    before = copy.deepcopy(model)

    metrics = gar.evaluate(predictor, simulated)
    assert metrics != gar.evaluate(box_run, simulated)

    assert predictor.model is model
    assert model.info == before.info
    assert all(module.training for module in model.modules())
    torch.testing.assert_close(model.state_dict(), before.state_dict(), atol=0, rtol=0)
    for now, earlier in zip(model.parameters(), before.parameters(), strict=True):
        assert now.requires_grad == earlier.requires_grad


def test_training_hands_back_a_model_with_nothing_frozen(simulated, monkeypatch):
    saved = []

    def remember_and_save(model, path):
        saved.append(model)
        save_model(model, path)

    monkeypatch.setattr("gar.training.run_folder.save_model", remember_and_save)
    gar.train(PRESET, simulated, "run", [*TINY, "train.freeze_encoder=true"])

    (model,) = saved
    assert all(parameter.requires_grad for parameter in model.parameters())


def test_training_and_testing_leave_the_clips_as_they_were_read(simulated, monkeypatch):
    pairs = []

    def open_and_remember(*arguments):
        dataset = open_dataset(*arguments)
        pairs.extend(zip(dataset.clips, copy.deepcopy(dataset.clips), strict=True))
        return dataset

    monkeypatch.setattr("gar.training.setup.open_dataset", open_and_remember)
    monkeypatch.setattr("gar.training.evaluate.open_dataset", open_and_remember)
    run = gar.train(PRESET, simulated, "run", [*TINY, "actors.count=5"])
    gar.evaluate(run, simulated, detector_noise=True)

    assert len(pairs) == 2 * 24
    for clip, as_read in pairs:
        np.testing.assert_equal(dataclasses.asdict(clip), dataclasses.asdict(as_read))


# A detector and a tracker of one's own


class FirstBlobs(BlobDetector):
    """Finds only the first few rectangles."""

    def __init__(self, count, identity=None):
        self.count = count
        self.identity = identity

    def detect(self, image):
        detections = super().detect(image)
        return detections.select(np.arange(len(detections)) < self.count)


class LeftToRight:
    """Numbers people from the left, and drops all but the first few."""

    def __init__(self, count, identity=None):
        self.count = count
        self.identity = identity
        self.calls = 0

    def update(self, detections, frame, previous):
        self.calls += 1
        ranks = detections.boxes[:, 0].argsort().argsort()
        return np.where(ranks < self.count, ranks, -1)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Labelled moments of two videos that have no boxes."""
    folder = tmp_path_factory.mktemp("blobs")
    moving_blobs(folder / "first.mp4", seconds=1.2)
    moving_blobs(folder / "second.mp4", seconds=1.4)
    (folder / "labels.csv").write_text(LABEL_TABLE)
    return folder / "labels.csv"


@pytest.fixture
def train_with(table, tmp_path, blobs):
    """Trains with a detector or a tracker, and returns the run. All the runs share one cache."""

    def train(out, **plugins):
        settings = [*TINY, SAVE_EVERY_STEP, "data.cache=cache"]
        return gar.train(PRESET, table, tmp_path / out, settings, **plugins)

    return train


@pytest.fixture(params=["detector", "tracker"])
def plugin(request):
    """Makes the keyword argument for a detector, or for a tracker, that keeps ``count`` people."""
    role = request.param
    kind = {"detector": FirstBlobs, "tracker": LeftToRight}[role]
    return lambda count, identity=None: {role: kind(count, identity)}


def calls_of(keyword):
    (plugin,) = keyword.values()
    return plugin.calls


def cached_records():
    return list(Path("cache").rglob("*.npy"))


def test_one_s_own_detector_replaces_gar_s_in_training_and_in_testing(train_with, table, blobs):
    detector = BlobDetector()
    run = train_with("run", detector=detector)
    calls_in_training = detector.calls
    assert calls_in_training > 0

    metrics = gar.evaluate(gar.load(run, detector=detector), table, {"data.cache": "cache"})
    assert metrics["clips"] == 2
    assert detector.calls > calls_in_training
    assert blobs.calls == 0


def test_a_plugin_without_an_identity_is_never_cached(train_with, plugin):
    first = train_with("first", **plugin(count=2))
    second = train_with("second", **plugin(count=5))

    assert not cached_records()
    assert weight_gap(first.model, second.model) > 0


def test_a_plugin_with_an_identity_works_only_once(train_with, plugin):
    first = train_with("first", **plugin(count=2, identity="two"))
    assert len(cached_records()) == 2

    same = plugin(count=2, identity="two")
    second = train_with("second", **same)
    assert calls_of(same) == 0
    assert weight_gap(first.model, second.model) == 0


@pytest.mark.parametrize("identity", ["five", None])
def test_a_plugin_never_gets_the_records_of_another(train_with, plugin, identity):
    train_with("built in")
    train_with("two", **plugin(count=2, identity="two"))

    five = plugin(count=5, identity=identity)
    train_with("five", **five)
    assert calls_of(five) > 0


def test_gar_s_own_pipeline_never_gets_a_plugin_s_records(train_with, plugin):
    theirs = train_with("theirs", **plugin(count=2, identity="two"))
    ours = train_with("ours")
    assert len(cached_records()) == 4
    assert weight_gap(theirs.model, ours.model) > 0


def test_a_run_is_resumed_only_with_the_plugin_that_it_began_with(train_with, plugin):
    with killed_at_first_classifier_step():
        train_with("run", **plugin(count=2, identity="two"))

    with pytest.raises(gar.GarError, match="another detector or tracker"):
        train_with("run", **plugin(count=5, identity="five"))
    with pytest.raises(gar.GarError, match="another detector or tracker"):
        train_with("run")

    resumed = train_with("run", **plugin(count=2, identity="two"))
    unbroken = train_with("unbroken", **plugin(count=2, identity="two"))
    assert weight_gap(resumed.model, unbroken.model) == 0


def test_a_model_remembers_its_plugin_and_warns_when_it_is_left_out(
    train_with, table, plugin, capsys
):
    (role,) = plugin(count=2)
    run = train_with("run", **plugin(count=2, identity="two"))
    expected = f"the model was trained with the {role} 'two', but gar's own is used"
    video = table.with_name("second.mp4")
    assert gar.load(run).model.info.plugins == {role: "two"}

    own = plugin(count=2)
    assert gar.evaluate(run, table, **own)["warnings"] == []
    assert calls_of(own) > 0
    gar.load(run, **own).encode(video)
    assert expected not in capsys.readouterr().err

    (warning,) = gar.evaluate(run, table)["warnings"]
    assert warning.startswith(expected)
    assert expected in capsys.readouterr().err
    gar.load(run).predict(video)
    assert expected in capsys.readouterr().err


def test_a_plugin_given_to_evaluate_replaces_only_that_one_of_a_predictor(train_with, table):
    replaced = BlobDetector()
    tracker = LeftToRight(count=2)
    predictor = gar.load(train_with("run"), detector=replaced, tracker=tracker)

    gar.evaluate(predictor, table, detector=BlobDetector())

    assert replaced.calls == 0
    assert tracker.calls > 0


def test_a_plugin_that_is_not_needed_is_pointed_out(simulated, table, plugin, capsys):
    unused = plugin(count=2, identity="two")
    expected = "'two' is not used, because every clip has annotated boxes"

    run = gar.train(PRESET, simulated, "run", TINY, **unused)
    assert expected in capsys.readouterr().err
    assert gar.load(run).model.info.plugins == {}

    (warning,) = gar.evaluate(run, simulated, **unused)["warnings"]
    assert expected in warning

    Path("tracks.txt").write_text("1,1,20,30,16,40\n2,1,21,30,16,40\n")
    gar.load(run, **unused).encode(table.with_name("first.mp4"), tracks="tracks.txt")
    assert "'two' is not used, because the tracks are given" in capsys.readouterr().err


# Clips with nobody in them


class Unsure(BlobDetector):
    def detect(self, image):
        boxes = super().detect(image).boxes
        return gar.Detections(boxes, np.zeros(len(boxes)))


class Modest(BlobDetector):
    """Its people score 0.3, and it also gives a poor box."""

    def detect(self, image):
        boxes = [*super().detect(image).boxes, [0.4, 0.8, 0.45, 0.99]]
        return gar.Detections(boxes, [0.3] * (len(boxes) - 1) + [0.1])


@pytest.mark.parametrize("options", [{}, {"court": "0,0 1,0 1,1 0,1"}])
def test_a_detector_s_scores_count_beside_its_best(table, options):
    predictor = gar.load("bundled-boxes", detector=Modest(), players="everyone")
    encoding = predictor.encode(table.parent / "first.mp4", **options)
    assert encoding.visible.sum(1).tolist() == [BLOBS] * len(encoding.times)


def test_a_detector_that_doubts_most_of_its_boxes_gets_one_warning(table, capfd):
    boxes = [[left, 0.2, left + 0.1, 0.6] for left in (0.1, 0.4, 0.7)]
    detector = SimpleNamespace(detect=lambda _: gar.Detections(boxes, [0.95, 0.4, 0.4]))
    gar.load("bundled-boxes", detector=detector).encode(table.parent / "first.mp4")
    assert capfd.readouterr().err.count("raise their scores") == 1


def test_the_player_filter_keeps_the_same_people_whatever_the_scale_of_the_scores(real):
    settings = DetectorSettings(height=270)
    own = LazyHubDetector(settings, torch.device("cpu"), torch.float32)
    image = next(open_source(real / "footage/side_club.mp4").frames()).image
    found = own.detect(image)

    def players(scale):
        scaled = gar.Detections(found.boxes, found.scores * scale)
        detector = SimpleNamespace(detect=lambda _: scaled)
        pipeline = TrackingPipeline(DetectorSettings(players="volleyball"), detector)
        return pipeline.track_clip([image], [0.0], count=12).visible.sum()

    assert players(0.4) == players(1) > 5


def test_clips_that_are_all_empty_are_refused_with_the_likely_cause(train_with, table):
    with pytest.raises(gar.GarError, match=r"nobody was found in any of its train.*the detector"):
        train_with("run", detector=Unsure())

    run = train_with("run")
    with pytest.raises(gar.GarError, match=r"nobody was found in any of its test.*the detector"):
        gar.evaluate(run, table, detector=Unsure())


def test_the_player_filter_is_named_if_it_may_have_emptied_the_clips(simulated):
    overrides = {"data.labels": "original", "data.boxes": "detected"}
    with pytest.raises(gar.GarError, match=r"keeps only volleyball players.*players=everyone"):
        gar.evaluate(None, simulated, overrides, detector=FirstBlobs(count=0))


def write_features(empty):
    """Four train, two val and two test clips, of which those at the indices ``empty`` are NaN."""
    features = np.random.default_rng(0).normal(size=(8, 3, 2, 4))
    features[empty] = np.nan
    split = ["train"] * 4 + ["val"] * 2 + ["test"] * 2
    np.savez("features.npz", features=features, label=["rise", "fall"] * 4, split=split)
    return "features.npz"


def test_some_empty_clips_are_counted(capsys):
    data = write_features(empty=[0, 1, 7])

    run = gar.train("features", data, "run", TINY)
    assert "2 of 6 clips have nobody in them" in capsys.readouterr().err

    metrics = gar.evaluate(run, data)
    assert metrics["clips"] == 2
    assert metrics["warnings"] == ["1 of 2 clips have nobody in them"]


def test_no_epoch_is_chosen_on_empty_clips():
    data = write_features(empty=[4, 5])
    with pytest.raises(gar.GarError, match="nobody was found in any of its val clips"):
        gar.train("features", data, "run", [*TINY, "train.protocol=select"])
