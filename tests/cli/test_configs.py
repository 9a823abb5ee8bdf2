"""``gar presets`` and ``gar config``."""

import io
import re
from functools import partial
from pathlib import Path

import pytest
import yaml

from gar.cli import main
from gar.core.config import load_config, presets
from gar.identify.settings import load_experiment
from gar.identify.table import Table
from gar.training.config import load_train_config

CONFIGS = Path(__file__).parents[2] / "configs"

LOADERS = {
    "recognition": load_train_config,
    "identify": load_experiment,
    "tables": partial(load_config, Table, "tables"),
}
EVERY_PRESET = [(family, name) for family in LOADERS for name in presets(family)]

FOR_TRAIN = "# A config for gar train."
FOR_IDENTIFY = "# A config for gar identify."
FOR_TABLE = "# A config for gar identify --table."


def save_config(gar, *arguments):
    """Do what ``gar config ... > saved.yaml`` does."""
    outcome = gar("config", *arguments)
    assert outcome.code == 0, outcome.err
    path = Path("saved.yaml")
    path.write_text(outcome.out, encoding="utf-8")
    return path


def first_line(outcome):
    assert outcome.code == 0, outcome.err
    return outcome.out.splitlines()[0]


def test_every_file_in_configs_is_listed_with_a_sentence(gar):
    rows = gar("presets", "--json").json

    listed = sorted((row["family"], row["name"]) for row in rows)
    files = [file.relative_to(CONFIGS) for file in CONFIGS.rglob("*.yaml")]
    assert listed == sorted((file.parts[0], file.stem) for file in files)
    for row in rows:
        assert re.fullmatch(r"[^#\s].+\.", row["description"]), row["name"]


def test_the_presets_are_listed_under_the_command_that_takes_them(gar):
    train, identify, table, _ = gar("presets").out.split("\n\n")

    assert train.startswith("For gar train:\n")
    assert identify.startswith("For gar identify:\n")
    assert table.startswith("For gar identify --table:\n")
    for family, section in zip(LOADERS, [train, identify, table], strict=True):
        names = [line.split()[0] for line in section.splitlines() if line.startswith(" ")]
        assert sorted(names) == sorted(presets(family))


def test_the_main_presets_come_first_and_the_variants_last(gar):
    train, *_ = gar("presets").out.split("\n\n")
    whole, variants = train.split("Variants of those:\n")

    assert whole.splitlines()[1].split()[0] == "volleyball-boxes"
    assert whole.index("  custom ") < whole.index("  collective ")
    names = {line.split()[0] for line in variants.splitlines()}
    assert names == {file.stem for file in CONFIGS.glob("recognition/variants/*.yaml")}


@pytest.mark.parametrize(("family", "name"), EVERY_PRESET)
def test_a_printed_preset_loads_as_the_same_config(gar, family, name):
    saved = save_config(gar, name, "--family", family)

    load = LOADERS[family]
    assert load(saved) == load(name)
    assert gar("config", saved).out == saved.read_text(encoding="utf-8")


def test_a_printed_adapt_still_keeps_the_detector_of_the_model_that_it_starts_from(gar):
    assert load_train_config(save_config(gar, "adapt")).keeps_detector_of_init

    own_detector = load_train_config(save_config(gar, "adapt", "actors.detector.rate=2"))
    assert not own_detector.keeps_detector_of_init
    assert own_detector.actors.detector.rate == 2


@pytest.mark.parametrize("name", ["volleyball-boxes", "adapt", "nctrl-a", "identifiability"])
def test_the_json_is_the_same_as_the_yaml(gar, name):
    assert gar("config", name, "--json").json == yaml.safe_load(gar("config", name).out)


def test_there_is_one_key_a_line_and_a_short_list_stays_on_it(gar):
    lines = gar("config", "volleyball-crops").out.splitlines()

    assert lines[:2] == [FOR_TRAIN, "data:"]
    assert "    size: [128, 64]" in lines
    assert "    options: {}" in lines
    assert all(line.count(":") == 1 for line in lines[1:])


def test_a_long_list_has_one_item_a_line(gar):
    assert "    - fastica" in gar("config", "identifiability").out.splitlines()


@pytest.mark.parametrize(
    "override",
    [
        "data.cache='C:\\Users\\Zoë\\my clips: #1'",
        "data.merge={'no': 'yes', '1': '1.0', 'null': 'off'}",
        "data.mirror=[[home attack, away attack]]",
        "train.classifier.lr=1e-7",
    ],
)
def test_an_override_that_yaml_could_misread_survives_printing(gar, override):
    saved = save_config(gar, "custom", override)
    assert load_train_config(saved) == load_train_config("custom", [override])
    assert load_train_config(saved) != load_train_config("custom")


def test_a_letter_that_stdout_cannot_encode_is_not_lost(monkeypatch):
    stdout = io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)
    monkeypatch.setattr("sys.stdout", stdout)

    with pytest.raises(SystemExit):
        main(["config", "custom", "data.cache=排球"])

    assert yaml.safe_load(stdout.buffer.getvalue())["data"]["cache"] == "排球"


def test_a_file_its_parent_a_variant_and_an_override_all_count(gar):
    Path("my.yaml").write_text("extends: volleyball-boxes\ntrain: {seed: 3, smoothing: 0.1}")

    config = gar("config", "my.yaml+no-mask", "train.seed=4", "--json").json

    assert config["actors"]["frames"] == 3
    assert config["train"]["smoothing"] == 0.1
    assert config["model"]["masked"] is False
    assert config["train"]["seed"] == 4


@pytest.mark.parametrize(
    ("arguments", "heading"),
    [
        ("tdrl", FOR_TRAIN),
        ("tdrl --family identify", FOR_IDENTIFY),
        ("tdrl process.missing=1", FOR_IDENTIFY),
        ("intermittent+tdrl", FOR_IDENTIFY),
        ("identifiability", FOR_TABLE),
    ],
)
def test_the_family_of_a_preset_is_found(gar, arguments, heading):
    assert first_line(gar("config", *arguments.split())) == heading


@pytest.mark.parametrize(
    ("text", "heading"),
    [
        ("train: {seed: 1}", FOR_TRAIN),
        ("train: {restarts: 2}", FOR_IDENTIFY),
        ("process: {missing: 1}", FOR_IDENTIFY),
        ("{seeds: [1], scenarios: {}}", FOR_TABLE),
    ],
)
def test_the_family_of_a_file_is_found_from_its_keys(gar, text, heading):
    Path("my.yaml").write_text(text)
    assert first_line(gar("config", "my.yaml")) == heading


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("voleyball-boxes", "voleyball-boxes: .*'volleyball-boxes'"),
        ("intermitent", "'intermittent'"),
        ("intermittent+tdlr", " tdlr: .*'tdrl'"),
        ("intermittent+no-mask", " no-mask: "),
        ("intermittent --family recognition", "intermittent: "),
        ("my/own.yaml", "my/own.yaml: "),
        ("custom train.sed=3", "'train.sed'.*'seed'"),
        ("tdrl process.mising=1", "'process.mising'.*'missing'"),
        ("custom train.seed=many", "'train.seed'.*'many'"),
        ("custom train=3", "'train'.*'3'.*section"),
        ("custom train.seed", "train.seed: .*key.path=value"),
        ("custom model.head.kind=atention", "'attention'"),
        ("volleyball actors.backbone.size=[72, 128]", "quote"),
    ],
)
def test_a_typo_on_the_command_line_is_named(gar, arguments, message):
    assert re.search(message, gar("config", *arguments.split(), "--json").error)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("actors: {frams: 3}", "my.yaml: .*'actors.frams'.*'frames'"),
        ("process: {mising: 1}", "my.yaml: .*'process.mising'.*'missing'"),
        ("seeds: [1]", "my.yaml: 'scenarios'"),
        ("train:\n  seed: [1\n", "my.yaml, line 3"),
        ("extends: voleyball", "'volleyball'"),
    ],
)
def test_a_mistake_in_a_file_is_named(gar, text, message):
    Path("my.yaml").write_text(text)
    assert re.search(message, gar("config", "my.yaml").error)
