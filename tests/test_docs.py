"""The manual keeps up with the code."""

import ast
import re
from pathlib import Path

import pytest
from pydantic import Field

import gar as api
from gar.cli import COMMANDS
from gar.core.config import Settings, preset_summary
from tools import config_reference
from tools.config_reference import Key

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "data/README.md",
    ROOT / "gar/volleyball/bundled/MODEL_CARD.md",
    *sorted(ROOT.glob("docs/*.md")),
]
PRESETS = sorted(ROOT.glob("configs/**/*.yaml"))
EXAMPLES = sorted(ROOT.glob("examples/*.py"))

LOCAL_LINK = re.compile(r"\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)")
HEADING = re.compile(r"^#+ (.+)$", re.MULTILINE)

LONGEST_SUMMARY = 75
"""With a preset's name before it, this fills a line of 100 characters."""


class Optimiser(Settings):
    lr: float = Field(0.1, gt=0, le=1)
    """The ``lr``, which is
    |small|."""
    momentum: float | None = None


class Experiment(Settings):
    name: str
    """Its name."""
    optimiser: Optimiser = Optimiser(lr=0.5)
    """How it learns."""


def read(path):
    return path.read_text(encoding="utf-8")


def keys_of(schema):
    return [key for section in config_reference.sections(schema) for key in section.keys]


def anchors_of(page):
    """The anchors that GitHub gives a page's headings."""
    titles = [re.sub(r"[^\w\- ]", "", title) for title in HEADING.findall(read(page))]
    return {title.lower().replace(" ", "-") for title in titles}


def test_the_config_reference_is_up_to_date():
    is_current = read(config_reference.PAGE) == config_reference.render()
    assert is_current, "Run: python tools/config_reference.py"


@pytest.mark.parametrize("command", config_reference.SCHEMA_OF_COMMAND)
def test_every_config_key_has_a_description(command):
    keys = keys_of(config_reference.SCHEMA_OF_COMMAND[command])
    undescribed = [key.path for key in keys if not key.meaning]
    assert keys
    assert undescribed == []


def test_the_reference_gives_each_key_its_type_default_and_meaning():
    name, section, lr, momentum = keys_of(Experiment)

    assert name == Key("name", "text", "required", "Its name.")
    assert section == Key("optimiser", "section", "see below", "How it learns.")
    assert lr.path == "optimiser.lr"
    assert lr.type == "number > 0 and ≤ 1"
    assert lr.default == "`0.1`, or `0.5` if the section is left out"
    assert lr.meaning == r"The `lr`, which is \|small\|."
    assert momentum == Key("optimiser.momentum", "number, or null", "`null`", "")


def test_the_python_page_covers_every_public_name():
    page = read(ROOT / "docs/python.md")
    absent = [name for name in api.__all__ if not re.search(rf"`{name}\b", page)]
    assert absent == []


def test_the_manual_mentions_every_command():
    manual = "".join(read(page) for page in PAGES)
    absent = [command.__name__ for command in COMMANDS if f"gar {command.__name__}" not in manual]
    assert absent == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for path, anchor in LOCAL_LINK.findall(read(page)):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            assert anchor in anchors_of(target)


def test_every_preset_begins_with_one_short_sentence():
    for preset in PRESETS:
        summary = preset_summary(preset)
        assert read(preset).startswith("# "), preset.name
        assert summary.endswith("."), preset.name
        assert len(summary) <= LONGEST_SUMMARY, preset.name


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_an_example_uses_only_the_public_api(example):
    used = set()
    for node in ast.walk(ast.parse(read(example))):
        match node:
            case ast.Attribute(value=ast.Name("gar"), attr=name):
                used.add(f"gar.{name}")
            case ast.ImportFrom(module=module, names=aliases):
                used.update(f"{module}.{alias.name}" for alias in aliases)
            case ast.Import(names=aliases):
                used.update(alias.name for alias in aliases)

    from_gar = {name for name in used if name.startswith("gar.")}
    public = {f"gar.{name}" for name in api.__all__}
    assert from_gar
    assert from_gar - public <= {"gar.datasets.simulation.write_dataset"}
