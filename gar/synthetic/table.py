"""``gar identify --table``: many scenarios and methods over several seeds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from gar.core.config import Settings, load_config
from gar.core.contents import has_format
from gar.core.errors import bad_input
from gar.core.files import read_json, write_json, write_text
from gar.core.hashing import hash_of
from gar.core.outputs import Origin, OutputFolder
from gar.core.progress import notice
from gar.core.tables import markdown_table, write_csv
from gar.synthetic.identify import FORMAT, VERSION, identify
from gar.synthetic.plots import plot_bars
from gar.synthetic.settings import load_experiment

METRICS = ("mcc", "mcc_spearman", "support_f1", "regime_accuracy", "transition_mse", "seconds")
"""The numbers that a result may hold, in the order in which they are shown."""

CSV_FILE = "table.csv"
MARKDOWN_FILE = "table.md"
PLOT_FILE = "bars.png"


class Scenario(Settings):
    """One process, and the methods to compare on it.

    Example:
        >>> Scenario(methods=["intermittent", "fastica"]).overrides
        []
    """

    overrides: list[str] = []  # noqa: RUF012 - pydantic copies defaults
    """The ``key.path=value`` changes made to every method's config, such as process.missing=1."""
    methods: list[str] = Field(min_length=1)
    """The presets or YAML files to run."""


class Table(Settings):
    """The config of a table of experiments.

    Example:
        >>> table = Table(seeds=[1, 2, 3], scenarios={"default": {"methods": ["fastica"]}})
        >>> table.scenarios["default"].methods
        ['fastica']
    """

    seeds: list[int] = Field(min_length=1)
    """Each method runs once with each of these seeds, and the table holds the medians."""
    scenarios: dict[str, Scenario]
    """The scenarios, under the titles that the table gives them."""


def _cached_run(method: str, overrides: Sequence[str], out: Path) -> dict[str, Any]:
    """Return one result. It is kept under a hash of its config, so a stopped table carries on."""
    experiment = load_experiment(method, overrides)
    key = hash_of(experiment.model_dump(exclude={"search"}))
    path = out / "runs" / f"{key}.json"
    if not path.exists():
        result = identify(experiment)
        write_json(path, {"format": FORMAT, "version": VERSION, **result})
    return read_json(path, FORMAT, VERSION)


def _medians_over_seeds(
    method: str, overrides: Sequence[str], seeds: Sequence[int], out: Path
) -> dict[str, Any]:
    """Return the median of each metric, and every seed's MCC."""
    runs = [_cached_run(method, [*overrides, f"train.seed={seed}"], out) for seed in seeds]
    summary: dict[str, Any] = {}
    for metric in METRICS:
        if metric in runs[0]:
            values = [run[metric] for run in runs]
            summary[metric] = float(np.median(values))
    summary["mcc_by_seed"] = [run["mcc"] for run in runs]
    return summary


def _formatted(value: Any) -> Any:
    return f"{value:.3g}" if isinstance(value, float) else value


def cells(rows: Sequence[dict[str, Any]]) -> tuple[list[str], list[list[Any]]]:
    """Return the header and the body of a table, without the columns that no row has.

    Example:
        >>> cells([{"method": "fastica", "mcc": 0.66149}])
        (['method', 'mcc'], [['fastica', '0.661']])
    """
    present = {name for row in rows for name in row}
    header = [name for name in ("scenario", "method", *METRICS) if name in present]
    body = []
    for row in rows:
        body.append([_formatted(row.get(name)) for name in header])
    return header, body


def _write(out: Path, rows: Sequence[dict[str, Any]], seeds: list[int]) -> None:
    header, body = cells(rows)
    write_csv(out / CSV_FILE, header, body)
    caption = f"Simulated data; medians of seeds {seeds}."
    write_text(out / MARKDOWN_FILE, f"{caption}\n\n{markdown_table(header, body)}")

    scores: dict[str, dict[str, float]] = {}
    for row in rows:
        by_method = scores.setdefault(row["scenario"], {})
        by_method[row["method"]] = row["mcc"]
    plot_bars(out / PLOT_FILE, scores)


def _table_folder(out: Path, name: str) -> OutputFolder:
    names = [CSV_FILE, MARKDOWN_FILE, PLOT_FILE]
    has_runs = any(has_format(path, FORMAT) for path in out.glob("runs/*.json"))
    origin = Origin(command="identify --table", input=name)
    return OutputFolder(out, origin, names, [Path(name)], unrecorded=names if has_runs else [])


def build_table(
    name: str, overrides: Sequence[str], out: Path, overwrite: bool = False
) -> list[dict[str, Any]]:
    """Run a table of experiments.

    Arguments:
        name: A table's preset name or YAML file.
        overrides: The ``key.path=value`` changes made to every run, after its scenario's own.
        out: The folder for each run's result, and for the table as Markdown, CSV and bars.
        overwrite: Write the table even if the user's own files are in the way. They are set aside.

    Returns:
        A row of medians over the seeds for each scenario and method.
    """
    table = load_config(Table, "tables", name)
    if not table.scenarios:
        raise bad_input(name, "it has no scenarios", "List at least one.")
    outputs = _table_folder(out, name)
    outputs.check(overwrite)
    rows = []
    for title, scenario in table.scenarios.items():
        all_overrides = [*scenario.overrides, *overrides]
        for method in scenario.methods:
            notice(f"{title}: {method}")
            medians = _medians_over_seeds(method, all_overrides, table.seeds, out)
            rows.append({"scenario": title, "method": method, **medians})
    with outputs.replacing(keep_earlier=True) as staging:
        _write(staging, rows, table.seeds)
    return rows
