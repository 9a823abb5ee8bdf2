"""Presets, files and overrides."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gar import GarError
from gar.core.config import MAX_ALIASES, merged, override_tree, parse_yaml, presets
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
    "train:\n  clasifier: {}": r"'train\.clasifier'.*'classifier'",
    "model: {latent: {weights: {bta: 1}}}": "'beta'",
    "train: {}\ntrain: {}": "line 2: .*'train'",
    "train:\n  seed: [1\n": "line 3",
    "train: {seed: many}": r"'train\.seed'.*'many'",
    "train: {classifier: {lr: .inf}}": r"'train\.classifier\.lr'.*'inf'",
    "extends: c.yaml": "'extends'",
    "a: !!python/object/apply:os.getcwd []": "YAML",
    "actors: {count: 100000}": "256",
    "- train": "key: value",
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


def test_the_later_of_two_overrides_wins_in_either_form():
    assert override_tree(["train.seed=1", {"train.seed": 2}]) == {"train": {"seed": 2}}
    assert override_tree([{"train": {"seed": 1}}, "train.seed=2"]) == {"train": {"seed": 2}}


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("no", "no"),
        ("a\xa0b: #c", "a\xa0b: #c"),
        (1e-5, 1e-5),
        (np.int64(3), 3),
        (np.array([[1, 2]]), [[1, 2]]),
        ((Path("a"), None), ["a", None]),
        ({1: np.float32(0.5)}, {"1": 0.5}),
    ],
)
def test_a_value_in_a_dictionary_is_made_plain_and_is_not_read_as_yaml(value, expected):
    assert repr(override_tree([{"a.b": value}])) == repr({"a": {"b": expected}})


@pytest.mark.parametrize("argument", ["train.seed", "=3"])
def test_an_override_needs_a_key_and_a_value(argument):
    with pytest.raises(GarError, match=r"key\.path=value"):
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


def with_aliases(count):
    aliases = ", ".join(["*rate"] * count)
    return f"first: &rate 0.1\nrest: [{aliases}]"


def test_every_key_is_a_string():
    assert parse_yaml("2024: {1: a}", "my.yaml") == {"2024": {"1": "a"}}


def test_no_break_spaces_from_a_web_page_are_spaces():
    assert parse_yaml("train:\n\xa0\xa0seed:\xa03", "my.yaml") == {"train": {"seed": 3}}


def test_aliases_are_read_up_to_a_limit():
    tree = parse_yaml(with_aliases(MAX_ALIASES), "my.yaml")
    assert tree["rest"] == [0.1] * MAX_ALIASES

    with pytest.raises(GarError, match=r"my\.yaml, line 2: .*more than 16 aliases"):
        parse_yaml(with_aliases(MAX_ALIASES + 1), "my.yaml")


def test_a_key_may_repeat_in_another_section():
    tree = parse_yaml("latent: {lr: 1}\nclassifier: {lr: 2}", "my.yaml")
    assert tree == {"latent": {"lr": 1}, "classifier": {"lr": 2}}


def test_an_impossible_date_gives_our_error():
    with pytest.raises(GarError, match=r"my\.yaml: this is not valid YAML"):
        parse_yaml("name: 2020-13-45", "my.yaml")
