from pathlib import Path

import pytest

from gar.synthetic.table import build_table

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

    monkeypatch.setattr("gar.synthetic.table.identify", identify)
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
    assert "--data has no effect" in gar("identify", "none.yaml", "--table", "--data", "x.csv").err
