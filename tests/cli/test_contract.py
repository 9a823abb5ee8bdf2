"""What programs may rely on. The lists of release 0.1 never change, and the others only grow."""

import inspect
import subprocess
import sys
from operator import attrgetter
from pathlib import Path

import pytest
import typer

import gar as api
from gar.cli import app

ROOT = Path(__file__).parents[2]

FLAGS_OF_0_1 = {
    "predict": "--model --out --tracks --render --clips --court --fps --rate "
    "--detector --detector-height --precision --reader --device --overwrite",
    "demo": "--out",
    "train": "--data --out --labels --seed --init --overwrite --resume",
    "test": "--data --model --split --labels --context --detector-noise --out",
    "extract": "--data --shard",
    "benchmark": "--data --seeds --labels --split --out --overwrite",
    "inspect": "--config --labels --reader",
    "identify": "--data --out --seed --search --table --overwrite",
    "calibrate": "--data --stills --out --scenes",
    "speed": "--video --random-weights --clips --minutes --rate --device",
}
FLAGS_ADDED = {
    "predict": "--view",
    "test": "--tracks --overwrite",
    "calibrate": "--overwrite",
    "review": "--import --render --port --browser --overwrite",
    "adapt": "--out --model --overwrite",
    "compare": "--data --split --labels --tracks",
    "presets": "",
    "score": "--model --tolerance --out --tracks --court --fps --rate --view --video --home "
    "--detector --detector-height --precision --reader --device --overwrite",
    "config": "--family",
    "speed": "--config --set --data --reader --tracks",
    "export": "--out --overwrite",
}

NAMES_OF_0_1 = "Event GarError Player Prediction Predictor load"
NAMES_ADDED = (
    "Detections Detector Encoding HeadSpec InterLatent IoUTracker Loss LossWeights Rally Serve "
    "Play PlayerClassifier Prior adapt apply_corrections compare export "
    "Sport Tracker TrackerState TrainResult VolleyballDataset evaluate register_head "
    "register_sport score train"
)

# As in Python, the parameters after * are given by name, and ** gathers any other names.
PARAMETERS_OF_0_1 = {
    "load": "model * device precision detector detector_height rate",
    "Predictor": "model device precision",
    "Predictor.predict": "self path * out tracks render clips court fps reader overwrite",
}
PARAMETERS_ADDED = {
    "load": "tracker players",
    "Predictor": "* detector tracker ** detector_settings",
    "Predictor.predict": "view",
    "Predictor.encode": "self path * tracks step court fps reader",
    "Predictor.classify": "self boxes visible aspect appearance ball scene",
    "train": "config data out overrides * overwrite resume detector tracker labels",
    "evaluate": "model data overrides * split out context detector_noise detector tracker labels "
    "tracks overwrite",
    "adapt": "sources out overrides * model overwrite",
    "apply_corrections": "folder table * render overwrite",
    "compare": "a b data overrides * split labels tracks",
    "export": "model out * overwrite",
    "score": "model table * tolerance out video home ** options",
}

FIELDS_OF_0_1 = {
    "Prediction": "input label probabilities events warnings duration width height complete",
    "Event": "time start end label confidence players",
    "Player": "id box influence hidden",
}
FIELDS_ADDED = {
    "Encoding": "latents visible boxes times ids aspect appearance ball ball_latents "
    "scene scene_latents",
    "Prediction": "view rallies ball original",
    "Event": "player",
    "Rally": "start end serve winner",
    "Serve": "time side",
}

LABELS_OF_0_1 = (
    "left_set left_spike left_pass left_winpoint right_set right_spike right_pass right_winpoint"
)

VIDEO_LIBRARIES = {"av", "cv2", "decord", "timm", "transformers"}


def promised(name, released, added):
    """The words of release 0.1, followed by those that were added since."""
    return released.get(name, "").split() + added.get(name, "").split()


def parameters_of(function):
    words = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in words:
            words.append("*")
        if parameter.kind is parameter.VAR_KEYWORD:
            words.append("**")
        words.append(parameter.name)
    return words


def run_python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def modules_loaded_by(code):
    printed = run_python("-c", f"{code}\nimport sys\nprint(*sys.modules)")
    return set(printed.split())


def test_the_commands_and_their_flags():
    commands = typer.main.get_command(app).commands
    assert commands.keys() == FLAGS_OF_0_1.keys() | FLAGS_ADDED.keys()

    for name, command in commands.items():
        spellings = [spelling for option in command.params for spelling in option.opts]
        flags = {spelling for spelling in spellings if spelling.startswith("-")}
        assert flags == {"--json", *promised(name, FLAGS_OF_0_1, FLAGS_ADDED)}, name


def test_score_has_every_flag_that_changes_a_prediction():
    of_predict = set(promised("predict", FLAGS_OF_0_1, FLAGS_ADDED))
    of_score = set(promised("score", FLAGS_OF_0_1, FLAGS_ADDED))
    assert of_predict - of_score == {"--render", "--clips"}


def test_the_public_names():
    assert sorted(api.__all__) == sorted(NAMES_OF_0_1.split() + NAMES_ADDED.split())


@pytest.mark.parametrize("name", api.__all__)
def test_a_public_name_resolves(name):
    assert getattr(api, name).__name__ == name
    assert name in dir(api)


def test_a_misspelt_name_does_not_resolve():
    with pytest.raises(AttributeError, match="has no attribute 'Interlatent'"):
        _ = api.Interlatent


@pytest.mark.parametrize("name", PARAMETERS_OF_0_1 | PARAMETERS_ADDED)
def test_the_parameters_of_a_function(name):
    function = attrgetter(name)(api)
    assert parameters_of(function) == promised(name, PARAMETERS_OF_0_1, PARAMETERS_ADDED)


@pytest.mark.parametrize("name", FIELDS_OF_0_1 | FIELDS_ADDED)
def test_the_fields_of_a_result(name):
    fields = inspect.signature(getattr(api, name)).parameters
    assert list(fields) == promised(name, FIELDS_OF_0_1, FIELDS_ADDED)


def test_the_labels_of_the_bundled_model():
    assert api.load().labels == LABELS_OF_0_1.split()


def test_the_command_line_starts_without_heavy_libraries():
    heavy = {"torch", "numpy", "pydantic", *VIDEO_LIBRARIES}
    assert not heavy & modules_loaded_by("import gar.cli")


def test_the_latent_models_need_no_video_library():
    code = "from gar import InterLatent\nimport gar.latent.flow_encoder, gar.identify.regimes"
    loaded = modules_loaded_by(code)
    assert "gar.latent.interlatent" in loaded
    assert not VIDEO_LIBRARIES & loaded


@pytest.mark.parametrize(
    ("tool", "command"),
    [("train", "train"), ("test", "test"), ("infer", "predict"), ("benchmark", "benchmark")],
)
def test_each_tool_is_its_command(tool, command):
    shown = run_python(ROOT / "tools" / f"{tool}.py", "--help")
    assert shown.startswith(f"Usage: gar {command}")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("predict nothing.mp4", "nothing.mp4: no such file or folder"),
        ("predict .", "the folder holds no images"),
        ("predict v.mp4 --clips spyke", "Did you mean"),
        ("predict v.mp4 --court 1,2", "this is not a polygon"),
        ("predict v.mp4 --device tpu9", "device 'tpu9'"),
        ("predict v.mp4 --precision fp23", "Did you mean 'fp32'"),
        ("predict v.mp4 --model none.safetensors", "none.safetensors: no such file"),
        ("predict a.mp4 b.mp4 --tracks mot.txt", "one tracks file cannot serve several inputs"),
        ("train volleyball-boxes --data nowhere --out run", "nowhere: no such dataset"),
        ("train volleyball-boxes --data . --out run", "no clips were found"),
        ("train volleyball-boxes --data . --out run epochs", "key.path=value"),
        ("test --data . --labels fixed", "'original' or 'corrected'"),
        ("identify intermittent process.missing=5", "must be less than"),
    ],
)
def test_bad_input_exits_with_2_and_one_message(gar, arguments, message):
    assert message in gar(*arguments.split()).error


def test_the_short_flag_shows_the_help(gar):
    shown = gar("benchmark", "-h")
    assert shown.code == 0
    assert shown.out == gar("benchmark", "--help").out


def test_an_override_that_the_shell_has_split_gets_the_advice_to_quote_it(gar):
    outcome = gar("config", "volleyball", "actors.backbone.size=[72,", "128]")
    assert "quote an override that has spaces" in outcome.error


def test_the_summary_says_that_the_boxes_were_disturbed(gar, simulated, box_run):
    command = ["test", "--model", box_run, "--data", simulated, "--out", "out"]
    assert "a detector's errors" in gar(*command, "--detector-noise").out
    assert "a detector's errors" not in gar(*command).out
