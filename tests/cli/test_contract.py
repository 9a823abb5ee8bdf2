"""What programs may rely on. These lists only grow."""

import inspect
import runpy
from operator import attrgetter
from pathlib import Path

import pytest
import typer

import gar as api
from gar.cli import app

ROOT = Path(__file__).parents[2]

FLAGS = {
    "predict": "--model --out --tracks --render --clips --court --fps --rate --detector "
    "--detector-height --precision --reader --device --overwrite --view --ball --join",
    "demo": "--out",
    "train": "--data --out --labels --seed --init --overwrite --resume",
    "test": "--data --model --split --labels --context --detector-noise --out --tracks --overwrite "
    "--hide",
    "explain": "--data --model --clip --mistakes --split --labels --tracks --out --overwrite",
    "extract": "--data --shard",
    "benchmark": "--data --seeds --labels --split --out --overwrite --sweep",
    "inspect": "--config --labels --reader",
    "identify": "--data --out --seed --search --table --overwrite",
    "calibrate": "--data --stills",
    "speed": "--video --random-weights --clips --minutes --rate --device --config --set --data "
    "--reader --tracks --ball",
    "review": "--import --render --port --browser --overwrite --sets --best-of --beach",
    "stats": "--csv --overwrite",
    "adapt": "--out --model --overwrite",
    "compare": "--data --split --labels --tracks",
    "presets": "",
    "score": "--model --tolerance --out --tracks --court --fps --rate --view --video --home "
    "--detector --detector-height --precision --reader --device --overwrite --ball",
    "config": "--family",
    "export": "--out --overwrite",
}

NAMES = (
    "Detections Detector Encoding Event GarError HeadSpec InterLatent IoUTracker Loss "
    "LossWeights Play Player PlayerClassifier Prediction Predictor Prior Rally Serve Sport "
    "Tracker TrackerState TrainResult VolleyballDataset adapt apply_corrections compare "
    "evaluate export load register_head register_sport score train "
    "LossInputs PriorSpec benchmark explain register_dataset register_loss register_prior stats"
)

# As in Python, the parameters after * are given by name, and ** gathers any other names.
PARAMETERS = {
    "load": "model * device precision detector detector_height rate tracker players",
    "Predictor": "model device precision * detector tracker ** detector_settings",
    "Predictor.predict": "self path * out tracks ball render clips court fps reader overwrite view",
    "Predictor.encode": "self path * tracks ball step court fps reader",
    "Predictor.classify": "self boxes visible aspect appearance ball scene * features poses",
    "train": "config data out overrides * overwrite resume detector tracker labels",
    "evaluate": "model data overrides * split out context detector_noise detector tracker labels "
    "tracks overwrite hide",
    "benchmark": "configs data out overrides * seeds sweep split labels overwrite",
    "explain": "model data out overrides * clips split mistakes labels tracks overwrite",
    "adapt": "sources out overrides * model overwrite",
    "apply_corrections": "folder table * teams render overwrite",
    "stats": "folders csv * overwrite",
    "compare": "a b data overrides * split labels tracks",
    "export": "model out * overwrite",
    "score": "model table * tolerance out video home ** options",
}

FIELDS = {
    "Prediction": "input label probabilities events warnings duration width height complete view "
    "rallies ball original",
    "Event": "time start end label confidence players player",
    "Player": "id box influence hidden",
    "Encoding": "latents visible boxes times ids aspect appearance ball ball_latents scene "
    "scene_latents probabilities influence",
    "Rally": "start end serve winner",
    "Serve": "time side",
}

LABELS = (
    "left_set left_spike left_pass left_winpoint right_set right_spike right_pass right_winpoint"
)


def parameters_of(function):
    words = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in words:
            words.append("*")
        if parameter.kind is parameter.VAR_KEYWORD:
            words.append("**")
        words.append(parameter.name)
    return words


def test_the_commands_and_their_flags():
    commands = typer.main.get_command(app).commands
    assert commands.keys() == FLAGS.keys()

    for name, command in commands.items():
        spellings = [spelling for option in command.params for spelling in option.opts]
        flags = {spelling for spelling in spellings if spelling.startswith("-")}
        assert flags == {"--json", *FLAGS[name].split()}, name


def test_score_has_every_flag_that_changes_a_prediction():
    of_predict = set(FLAGS["predict"].split())
    of_score = set(FLAGS["score"].split())
    assert of_predict - of_score == {"--render", "--clips", "--join"}


def test_the_public_names():
    assert sorted(api.__all__) == sorted(NAMES.split())


@pytest.mark.parametrize("name", api.__all__)
def test_a_public_name_resolves(name):
    assert getattr(api, name).__name__ == name
    assert name in dir(api)


def test_a_misspelt_name_does_not_resolve():
    with pytest.raises(AttributeError, match="has no attribute 'Interlatent'"):
        _ = api.Interlatent


@pytest.mark.parametrize("name", PARAMETERS)
def test_the_parameters_of_a_function(name):
    function = attrgetter(name)(api)
    assert parameters_of(function) == PARAMETERS[name].split()


@pytest.mark.parametrize("name", FIELDS)
def test_the_fields_of_a_result(name):
    fields = inspect.signature(getattr(api, name)).parameters
    assert list(fields) == FIELDS[name].split()


def test_the_labels_of_the_bundled_model():
    assert api.load().labels == LABELS.split()


@pytest.mark.parametrize(
    ("tool", "command"),
    [("train", "train"), ("test", "test"), ("infer", "predict"), ("benchmark", "benchmark")],
)
def test_each_tool_is_its_command(tool, command, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [tool, "--help"])
    with pytest.raises(SystemExit):
        runpy.run_path(str(ROOT / "tools" / f"{tool}.py"), run_name="__main__")
    assert capsys.readouterr().out.startswith(f"Usage: gar {command}")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("predict nothing.mp4", "nothing.mp4"),
        ("predict .", "images"),
        ("predict v.mp4 --clips spyke", "spyke"),
        ("predict v.mp4 --court 1,2", "polygon"),
        ("predict v.mp4 --device tpu9", "device 'tpu9'"),
        ("predict v.mp4 --precision fp23", "'fp32'"),
        ("predict v.mp4 --model none.safetensors", "none.safetensors"),
        ("predict a.mp4 b.mp4 --tracks mot.txt", "mot.txt"),
        ("train volleyball-boxes --data nowhere --out run", "nowhere"),
        ("train volleyball-boxes --data . --out run", "no clips"),
        ("train volleyball-boxes --data . --out run epochs", "key.path=value"),
        ("test --data . --labels fixed", "'original' or 'corrected'"),
        ("identify intermittent process.missing=5", "missing"),
    ],
)
def test_bad_input_exits_with_2_and_one_message(gar, arguments, message):
    assert message in gar(*arguments.split()).error


def test_the_short_flag_shows_the_help(gar):
    shown = gar("benchmark", "-h")
    assert shown.code == 0
    assert shown.out == gar("benchmark", "--help").out


def test_the_summary_says_that_the_boxes_were_disturbed(gar, simulated, box_run):
    command = ["test", "--model", box_run, "--data", simulated, "--out", "out"]
    assert "a detector's errors" in gar(*command, "--detector-noise").out
    assert "a detector's errors" not in gar(*command).out
