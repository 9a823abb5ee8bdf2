import csv
from pathlib import Path

import pytest

from gar.identify.table import build_table

TABLE = """\
seeds: [1, 2, 3]
scenarios:
  one missing: {overrides: [process.missing=1], methods: [fastica]}
"""

SMALL = "process.sequences=100"


@pytest.fixture
def config():
    Path("table.yaml").write_text(TABLE)
    return "table.yaml"


def test_a_table_holds_medians_over_seeds(gar, config):
    (row,) = gar("identify", config, "--table", SMALL, "--out", "out", "--json").json

    lowest, median, highest = sorted(row["mcc_by_seed"])
    assert lowest < median < highest
    assert row["mcc"] == median
    written = {path.name for path in Path("out").iterdir()}
    assert written == {".gar", "runs", "table.md", "table.csv", "bars.png"}


def test_a_run_is_reused_only_for_the_same_settings(config, monkeypatch):
    fitted_seeds = []

    def identify(experiment):
        fitted_seeds.append(experiment.train.seed)
        return {"mcc": 0.5}

    monkeypatch.setattr("gar.identify.table.identify", identify)
    out = Path("out")

    build_table(config, [], out)
    build_table(config, [], out)
    assert fitted_seeds == [1, 2, 3]

    build_table(config, ["process.missing=2"], out)
    assert fitted_seeds == [1, 2, 3, 1, 2, 3]


def test_a_table_without_seeds_is_refused(gar):
    Path("table.yaml").write_text("seeds: []\nscenarios: {one: {methods: [fastica]}}")
    assert "seeds" in gar("identify", "table.yaml", "--table").error


def test_data_beside_a_table_gets_a_warning(gar):
    assert "--data" in gar("identify", "none.yaml", "--table", "--data", "x.csv").err


def test_leads_are_paired_by_seed_and_pooled_over_scenarios(monkeypatch):
    def identify(experiment):
        lead = 0.01 * experiment.process.missing * experiment.model.infer_support
        return {"mcc": 0.1 * experiment.train.seed + lead}

    monkeypatch.setattr("gar.identify.table.identify", identify)
    Path("table.yaml").write_text(
        "seeds: [1, 2, 3]\nlead_of: interlatent-inferred\nscenarios:\n"
        "  one: {overrides: [process.missing=1], methods: [interlatent-inferred, tdrl]}\n"
        "  three: {overrides: [process.missing=3], methods: [interlatent-inferred, tdrl]}\n"
    )

    _, one, _, three, both = build_table("table.yaml", [], Path("out"))

    assert one["worst_mcc"] == pytest.approx(0.1)
    for row, lead in [(one, 0.01), (three, 0.03), (both, 0.02)]:
        assert [row["lead_low"], row["lead"], row["lead_high"]] == pytest.approx([lead] * 3)


def test_a_negative_lead_is_a_number_in_the_csv(monkeypatch):
    def identify(experiment):
        return {"mcc": 0.5 if experiment.model.infer_support else 0.75}

    monkeypatch.setattr("gar.identify.table.identify", identify)
    Path("table.yaml").write_text(
        "seeds: [1, 2]\nlead_of: interlatent-inferred\nscenarios:\n"
        "  -1 missing: {overrides: [], methods: [interlatent-inferred, tdrl]}\n"
    )

    build_table("table.yaml", [], Path("out"))

    with Path("out/table.csv").open(encoding="utf-8-sig") as lines:
        tdrl = list(csv.DictReader(lines))[1]
    assert tdrl["lead"] == "-0.25"
    assert tdrl["scenario"] == "'-1 missing"
