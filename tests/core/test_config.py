from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gar import GarError
from gar.core.config import merged, override_tree, presets
from gar.identify.settings import load_experiment
from gar.training.config import TrainConfig, load_train_config

CLEAN = """\
extends: volleyball-boxes
train:
  seed: 3
  classifier:
    lr: 2e-3
"""

SAVED_FORMS = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows line ends after white space": CLEAN.replace("\n", " \t\r\n").encode(),
    "tabs": CLEAN.replace("  ", "\t").encode(),
    "UTF-16": CLEAN.encode("utf-16"),
}

MISTAKES = {
    "train:\n  clasifier: {}": r"unknown key 'train\.clasifier'\. Did you mean 'classifier'\?",
    "model: {latent: {weights: {bta: 1}}}": "Did you mean 'beta'",
    "train: {}\ntrain: {}": "line 2: .*'train' is given twice",
    "train:\n  seed: [1\n": "line 3: this is not valid YAML",
    "train: {seed: many}": r"'train\.seed' cannot be 'many'",
    "train: {classifier: {lr: .inf}}": r"'train\.classifier\.lr' cannot be 'inf'",
    "extends: c.yaml": "extends itself",
    "a: !!python/object/apply:os.getcwd []": "not valid YAML",
    "actors: {count: 100000}": "less than or equal to 256",
    "- train": "must be 'key: value' lines",
}

KEYS = ["train", "seed", "data", "split", "extends"]
PUNCTUATION = [": ", "\n", "  ", "- ", "[", "]", "{", "}", "? "]
VALUES = ["1", "null", "2020-13-45", "&a ", "*a", "<<", "!!set "]


@pytest.mark.parametrize(
    ("family", "load"), [("recognition", load_train_config), ("identify", load_experiment)]
)
def test_every_preset_loads_and_is_not_a_copy_of_another(family, load):
    loaded = [load(name).model_dump_json() for name in presets(family)]
    assert len(loaded) > 10
    assert len(set(loaded)) == len(loaded)


def test_a_variant_changes_only_its_own_keys():
    base = load_train_config("volleyball-boxes")
    variant = load_train_config("volleyball-boxes+caring", ["train.seed=4"])

    assert variant.actors == base.actors
    assert variant.train.classifier == base.train.classifier
    assert not variant.model.masked
    assert variant.model.latent.past == 2
    assert variant.train.seed == 4


def test_a_variant_brings_nothing_from_its_parent():
    Path("base.yaml").write_text("train: {seed: 1, batch: 10}")
    Path("parent.yaml").write_text("train: {batch: 20}")
    Path("variant.yaml").write_text("extends: parent.yaml\ntrain: {seed: 2}")

    train = load_experiment("base.yaml+variant.yaml").train

    assert train.seed == 2
    assert train.batch == 10


def test_a_parent_is_found_beside_the_file_that_extends_it():
    Path("study").mkdir()
    Path("study/parent.yaml").write_text("train: {seed: 1, batch: 20}")
    Path("study/child.yaml").write_text("extends: parent.yaml\ntrain: {seed: 2}")

    train = load_experiment("study/child.yaml").train

    assert train.seed == 2
    assert train.batch == 20


def test_merging_replaces_a_list_whole_and_leaves_the_base_alone():
    base = {"image": {"size": [720, 1280], "stage": 3}}

    result = merged(base, {"image": {"size": [32]}})

    assert result == {"image": {"size": [32], "stage": 3}}
    assert base == {"image": {"size": [720, 1280], "stage": 3}}


def test_the_later_of_two_overrides_wins():
    assert override_tree(["train.seed=1", "train.seed=2"]) == {"train": {"seed": 2}}


@pytest.mark.parametrize("argument", ["train.seed", "=3"])
def test_an_override_needs_a_key_and_a_value(argument):
    with pytest.raises(GarError, match="this is not an override"):
        override_tree([argument])


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_config_reads_the_same_however_it_was_saved(tmp_path, form):
    path = tmp_path / "mon réglage.yaml"
    path.write_bytes(SAVED_FORMS[form])
    expected = load_train_config("volleyball-boxes", ["train.seed=3", "train.classifier.lr=0.002"])
    assert load_train_config(path) == expected


@pytest.mark.parametrize(("text", "message"), MISTAKES.items())
def test_a_mistake_is_named(tmp_path, text, message):
    path = tmp_path / "c.yaml"
    path.write_text(text)
    with pytest.raises(GarError, match=rf"c\.yaml.*{message}"):
        load_train_config(path)


def test_an_unknown_preset_suggests_the_nearest():
    with pytest.raises(GarError, match="Did you mean 'volleyball-boxes'"):
        load_train_config("voleyball-boxes")


@given(st.lists(st.sampled_from(KEYS + PUNCTUATION + VALUES), max_size=12))
def test_any_text_gives_a_config_or_our_error(tmp_path, pieces):
    path = tmp_path / "c.yaml"
    path.write_text("".join(pieces))
    try:
        config = load_train_config(path)
    except GarError:
        return
    assert isinstance(config, TrainConfig)
