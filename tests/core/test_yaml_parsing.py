import pytest

from gar import GarError
from gar.core.config import MAX_ALIASES, parse_yaml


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
