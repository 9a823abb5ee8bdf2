import pytest

from gar import GarError
from gar.models.store import load_model
from gar.training.evaluate import read_split


@pytest.fixture
def model(box_run):
    return load_model(box_run)


def test_videos_that_the_model_was_trained_on_bring_a_warning(model, simulated):
    (warning,) = read_split(model, simulated, "val").warnings
    assert "trained on 1 of these videos" in warning


def test_the_split_of_training_holds_until_it_is_overridden(model, simulated):
    model.info = model.info.model_copy(update={"data": {"split": {"test": ["3"]}}})

    as_trained = read_split(model, simulated)
    assert {clip.video for clip in as_trained.clips} == {"3"}

    overridden = read_split(model, simulated, overrides=["data.split=null"])
    assert {clip.video for clip in overridden.clips} == {"4"}


def test_the_data_need_not_have_the_labels_that_training_mirrored(model, simulated):
    stored = {"mirror": [["home_goal", "away_goal"]]}
    model.info = model.info.model_copy(update={"data": stored})
    assert len(read_split(model, simulated).clips) == 6


@pytest.mark.parametrize(
    ("split", "override", "message"),
    [
        ("tset", "data.labels=original", "no such split"),
        ("val", "data.split={test: [4]}", "no usable val clips"),
        ("test", "train.seed=1", "unknown key 'train'"),
        ("all", "data.merge={left_pass: left_dig}", "does not know the label 'left_dig'"),
    ],
)
def test_what_cannot_be_tested_is_refused(model, simulated, split, override, message):
    with pytest.raises(GarError, match=message):
        read_split(model, simulated, split, [override])
