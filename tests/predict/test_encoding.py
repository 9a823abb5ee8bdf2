"""``Predictor.encode``, and ``Predictor.classify`` on what it gives."""

from pathlib import Path

import numpy as np
import pytest
import torch

import gar as api
from gar import GarError
from gar.models.recogniser import ModelInfo, Recogniser
from gar.models.settings import ActorSettings, BackboneSettings, ModelSettings
from gar.models.store import save_model
from gar.perception.tracks import NOBODY
from tests.support import BLOBS, BlobDetector, backdrop, encode, moving_blobs

FPS = 25
FRAMES = 51
WIDTH = 320
HEIGHT = 180

STEPS = 11  # of the models here, which are five frames or 0.2 s apart
MIDDLE = 5

LEAVER = 1
HIDER = 2
STAYER = 3
NEWCOMER = 4
FRAMES_OF = {
    LEAVER: range(18),
    HIDER: range(FRAMES),
    STAYER: range(FRAMES),
    NEWCOMER: range(23, FRAMES),
}
HIDDEN_FRAMES = range(28, 33)
HIDDEN_STEP = 6


def box_in_pixels(track, frame):
    """Each track walks to the right, and the higher its id, the faster it moves down."""
    left = 50 * track + frame
    top = 20 + track * frame // 2
    return left, top, left + 16, top + 40


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return moving_blobs(tmp_path_factory.mktemp("encoding") / "v.mp4", FRAMES / FPS)


@pytest.fixture(scope="module")
def tracks(video):
    lines = []
    for track, frames in FRAMES_OF.items():
        for frame in frames:
            left, top, right, bottom = box_in_pixels(track, frame)
            confidence = 0 if track == HIDER and frame in HIDDEN_FRAMES else 1
            box = f"{left},{top},{right - left},{bottom - top}"
            lines.append(f"{frame + 1},{track},{box},{confidence},-1,-1,-1\n")
    path = video.with_suffix(".txt")
    path.write_text("".join(lines))
    return path


@pytest.fixture(scope="module")
def with_boxes():
    return api.load(device="cpu")


@pytest.fixture(scope="module")
def with_backbone(tmp_path_factory):
    """A model with random weights, which sees each actor's crop."""
    backbone = BackboneSettings(weights="random", mode="crop", size=(32, 32), stage=1)
    actors = ActorSettings(count=8, frames=3, stride=5, backbone=backbone)
    torch.manual_seed(0)
    model = Recogniser(ModelInfo(actors=actors, model=ModelSettings(), labels=["walk", "run"]))
    path = tmp_path_factory.mktemp("backbone") / "model.safetensors"
    save_model(model, path)
    return api.load(path, device="cpu", precision="fp32")


@pytest.fixture(params=["with_boxes", "with_backbone"])
def predictor(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def encoding(with_boxes, video, tracks):
    return with_boxes.encode(video, tracks=tracks)


def window_of(encoding, step):
    """The three steps around ``step``, as the arguments of ``classify``."""
    steps = slice(step - 1, step + 2)
    window = {"boxes": encoding.boxes[steps], "visible": encoding.visible[steps]}
    if encoding.appearance is not None:
        window["appearance"] = encoding.appearance[steps]
    return {**window, "aspect": encoding.aspect}


def slot_of(encoding, track):
    _, slots = np.nonzero(encoding.ids == track)
    (slot,) = set(slots.tolist())
    return slot


def test_an_encoding_has_a_row_for_each_of_the_models_steps(encoding):
    assert encoding.times == pytest.approx(0.2 * np.arange(STEPS))
    assert encoding.latents.shape == (STEPS, 12, 16)
    assert encoding.visible.shape == (STEPS, 12)
    assert encoding.visible.dtype == bool
    assert encoding.aspect == WIDTH / HEIGHT
    assert encoding.appearance is None


def test_each_actor_keeps_a_slot_while_others_come_and_go(encoding):
    for track in FRAMES_OF:
        slot = slot_of(encoding, track)
        for step in np.flatnonzero(encoding.ids[:, slot] == track):
            if encoding.visible[step, slot]:
                pixels = encoding.boxes[step, slot] * [WIDTH, HEIGHT, WIDTH, HEIGHT]
                assert pixels == pytest.approx(box_in_pixels(track, 5 * step), abs=1e-3)


def test_an_actor_is_visible_where_the_tracks_say_so(encoding):
    def steps_of(track):
        steps, _ = np.nonzero(encoding.visible & (encoding.ids == track))
        return steps.tolist()

    assert steps_of(LEAVER) == [0, 1, 2, 3]
    assert steps_of(HIDER) == [0, 1, 2, 3, 4, 5, 7, 8, 9, 10]
    assert steps_of(STAYER) == list(range(STEPS))
    assert steps_of(NEWCOMER) == [5, 6, 7, 8, 9, 10]


def test_only_the_latents_of_missing_actors_are_zero(encoding):
    hider = slot_of(encoding, HIDER)
    assert encoding.ids[HIDDEN_STEP, hider] == HIDER
    assert not encoding.visible[HIDDEN_STEP, hider]
    assert not encoding.visible[encoding.ids == NOBODY].any()

    has_latents = encoding.latents.any(-1)
    np.testing.assert_array_equal(has_latents, encoding.visible)


@pytest.mark.parametrize("step", [2, HIDDEN_STEP, 8])
def test_the_latents_are_the_models_own_on_the_same_window(predictor, video, tracks, step):
    encoding = predictor.encode(video, tracks=tracks)
    window = window_of(encoding, step)
    batch = {name: torch.tensor(values)[None] for name, values in window.items()}

    with torch.no_grad():
        actors = predictor.model.describer(batch)
        (latents,) = predictor.model.latent.encode(
            actors.features, actors.visible, actors.kind
        ).numpy()

    seen = encoding.visible[step]
    players = latents[1, : len(seen)]
    np.testing.assert_allclose(encoding.latents[step, seen], players[seen], atol=1e-5)


def test_classifying_the_middle_of_an_encoding_gives_what_predict_does(predictor, video, tracks):
    encoding = predictor.encode(video, tracks=tracks)
    predicted = list(predictor.predict(video, tracks=tracks).probabilities.values())

    at_the_middle = predictor.classify(**window_of(encoding, MIDDLE))
    a_step_later = predictor.classify(**window_of(encoding, MIDDLE + 1))
    of_all_steps = predictor.classify(
        encoding.boxes, encoding.visible, encoding.aspect, encoding.appearance
    )

    assert at_the_middle == pytest.approx(predicted, abs=1e-5)
    assert of_all_steps == pytest.approx(predicted, abs=1e-5)
    assert a_step_later != pytest.approx(predicted, abs=1e-4)


def test_a_batch_is_classified_as_its_clips_are(with_boxes, encoding):
    windows = [window_of(encoding, step) for step in (2, 8)]
    boxes = np.stack([window["boxes"] for window in windows])
    visible = np.stack([window["visible"] for window in windows])

    together = with_boxes.classify(boxes, visible, encoding.aspect)

    apart = [with_boxes.classify(**window) for window in windows]
    np.testing.assert_allclose(together, apart, atol=1e-5)


def test_a_finer_step_adds_rows_and_changes_none(with_boxes, video, tracks, encoding):
    """These 101 steps take more than one batch of windows."""
    fine = with_boxes.encode(video, tracks=tracks, step=0.02)

    assert fine.times == pytest.approx(0.02 * np.arange(101))
    for track in (HIDER, STAYER):
        every_tenth = fine.latents[::10, slot_of(fine, track)]
        expected = encoding.latents[:, slot_of(encoding, track)]
        np.testing.assert_allclose(every_tenth, expected, atol=1e-5)


@pytest.mark.parametrize("step", [0, -0.2, 1e-9, float("inf"), float("nan")])
def test_a_step_must_be_a_length_of_time(with_boxes, video, step):
    with pytest.raises(GarError, match=r"step=.*Give seconds"):
        with_boxes.encode(video, step=step)


def test_a_model_with_a_backbone_gives_the_appearance_of_the_visible(with_backbone, video, tracks):
    encoding = with_backbone.encode(video, tracks=tracks)

    assert encoding.appearance.shape == (STEPS, 8, with_backbone.model.describer.appearance_size)
    np.testing.assert_array_equal(encoding.appearance.any(-1), encoding.visible)
    with pytest.raises(ValueError, match="This model needs appearance"):
        with_backbone.classify(encoding.boxes, encoding.visible, encoding.aspect)


def test_a_detector_and_a_court_choose_the_actors(unfiltered_model, video):
    predictor = api.load(unfiltered_model, detector=BlobDetector())

    on_court = predictor.encode(video, court="0,0 150,0 150,180 0,180")
    everyone = predictor.encode(str(video))

    assert on_court.visible.sum(1).tolist() == [3] * STEPS
    assert everyone.visible.sum(1).tolist() == [BLOBS] * STEPS


def test_a_video_with_nobody_in_it_gives_zeros_and_a_warning(predictor, capfd):
    empty = encode(Path("empty.mp4"), [backdrop()] * 20)
    model = Path("model.safetensors")
    save_model(predictor.model, model)

    encoding = api.load(model, detector=BlobDetector()).encode(empty)

    assert encoding.times == pytest.approx([0, 0.2, 0.4, 0.6])
    assert not encoding.visible.any()
    assert not encoding.latents.any()
    assert (encoding.ids == NOBODY).all()
    assert "Warning: nobody was found" in capfd.readouterr().err


def test_a_fault_of_the_track_file_is_told(with_boxes, video, capfd):
    Path("long.txt").write_text("1,1,20,60,16,40\n99,1,20,60,16,40\n")
    with_boxes.encode(video, tracks="long.txt")
    assert "Warning: long.txt: it goes on to frame 99" in capfd.readouterr().err


def test_ctrl_c_gives_no_encoding_of_part_of_the_video(video):
    detector = BlobDetector()
    detector.interrupt_at = 3
    with pytest.raises(KeyboardInterrupt):
        api.load(detector=detector).encode(video)
