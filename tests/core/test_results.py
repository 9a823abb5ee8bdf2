import json

import pytest

from gar.core.errors import GarError
from gar.core.results import Event, Interrupted, Player, Prediction

PLAYER = Player(id=7, box=(0.25, 0.4, 0.3, 0.6), influence=0.31, hidden=True)
EVENT = Event(time=3.2, start=2.5, end=4.0, label="crossing", confidence=0.93, players=(PLAYER,))
PREDICTION = Prediction(
    input="Straße.mp4",
    label=None,
    probabilities={"crossing": 0.5, "waiting": 0.5},
    events=[EVENT],
    warnings=["a frame is damaged"],
    duration=6.0,
    width=1280,
    height=720,
    complete=False,
)


@pytest.fixture
def path(tmp_path):
    saved = tmp_path / "timeline.json"
    PREDICTION.save(saved)
    return saved


def test_a_saved_prediction_loads_unchanged(path):
    assert Prediction.load(path) == PREDICTION
    assert Prediction.load(str(path)) == PREDICTION


def test_the_file_names_its_format(path):
    stored = json.loads(path.read_bytes())
    assert stored["format"] == "gar-timeline"
    assert stored["version"] == 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": "gar-model"}, "gar-timeline"),
        ({"version": 4}, "version 4"),
        ({"view": "top"}, "'view'.*'top'"),
        ({"rallies": [{"start": 0, "end": 1, "winner": "home"}]}, "winner'.*'home'"),
        ({"duration": "long"}, "'duration'.*'long'"),
        ({"evnts": []}, "'evnts'"),
    ],
)
def test_a_wrong_file_is_refused_with_the_cause(path, changes, message):
    stored = json.loads(path.read_bytes())
    path.write_text(json.dumps(stored | changes))
    with pytest.raises(GarError, match=message):
        Prediction.load(path)


def test_a_missing_key_is_named(path):
    stored = json.loads(path.read_bytes())
    del stored["events"][0]["label"]
    path.write_text(json.dumps(stored))

    with pytest.raises(GarError, match=r"timeline\.json: 'events\.0\.label'.*--overwrite"):
        Prediction.load(path)


def test_a_misspelt_key_is_named_and_not_the_one_that_it_leaves_missing(path):
    path.write_text(path.read_text().replace('"duration"', '"duraton"'))
    with pytest.raises(GarError, match=r"'duraton'.*'duration'"):
        Prediction.load(path)


def test_an_interruption_is_a_ctrl_c_that_carries_the_prediction():
    with pytest.raises(KeyboardInterrupt) as caught:
        raise Interrupted(PREDICTION)
    assert caught.value.prediction is PREDICTION
