"""``gar identify --table``: many scenarios and methods over several seeds."""

from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from gar.core.config import load_config
from gar.core.errors import bad_input
from gar.core.files import has_format, read_json, write_json, write_text
from gar.core.hashing import hash_of
from gar.core.outputs import Origin, OutputFolder
from gar.core.progress import notice
from gar.core.tables import markdown_table, write_csv
from gar.identify.experiment import FORMAT, VERSION, identify
from gar.identify.plots import plot_bars
from gar.identify.settings import Table, load_experiment

METRICS = ("mcc", "mcc_spearman", "support_f1", "regime_accuracy", "transition_mse", "seconds")
"""The numbers that a result may hold, in the order in which they are shown."""

WORST_OF = {"mcc": "worst_mcc", "support_f1": "worst_f1", "regime_accuracy": "worst_regimes"}
"""The metrics whose lowest value over the seeds is shown too, and the names of those columns."""

COLUMNS = ("scenario", "method", *METRICS, *WORST_OF.values(), "lead", "lead_low", "lead_high")


def build_table(
    name: str, overrides: Sequence[str], out: Path, overwrite: bool = False
) -> list[dict[str, Any]]:
    """Run a table's preset or YAML file, and return a row of medians for each scenario and method.

    The overrides apply to every run, after its scenario's own. The folder ``out`` gets each run's
    result, and the table as Markdown, CSV and bars.
    """
    table = load_config(Table, "tables", name)
    if not table.scenarios:
        raise bad_input(name, "it has no scenarios", "List at least one.")
    methods = {method for scenario in table.scenarios.values() for method in scenario.methods}
    for named in [*table.settings, table.lead_of]:
        if named is not None and named not in methods:
            raise bad_input(name, f"no scenario runs '{named}'", "Correct it, or add it to one.")

    files = ["table.csv", "table.md", "bars.png"]
    has_runs = any(has_format(path, FORMAT) for path in out.glob("runs/*.json"))
    origin = Origin(command="identify --table", input=name)
    outputs = OutputFolder(out, origin, files, [Path(name)], unrecorded=files if has_runs else [])
    outputs.check(overwrite)

    rows = []
    for title, scenario in table.scenarios.items():
        seeds = scenario.seeds or table.seeds
        for method in scenario.methods:
            notice(f"{title}: {method}")
            all_overrides = [*table.settings.get(method, []), *scenario.overrides, *overrides]
            medians = _medians_over_seeds(method, all_overrides, seeds, out)
            rows.append({"scenario": title, "method": method, **medians})
    if table.lead_of:
        rows = _with_leads(rows, table.lead_of)
    with outputs.replacing(keep_earlier=True) as staging:
        _write(staging, rows, table)
    return rows


def _medians_over_seeds(
    method: str, overrides: Sequence[str], seeds: Sequence[int], out: Path
) -> dict[str, Any]:
    """Return the median of each metric, the worst of some, and every seed's MCC."""
    runs = []
    for seed in seeds:
        # A result is kept under a hash of its config, so a stopped table carries on.
        experiment = load_experiment(method, [*overrides, f"train.seed={seed}"])
        key = hash_of(experiment.model_dump(exclude={"search"}))
        path = out / "runs" / f"{key}.json"
        if not path.exists():
            write_json(path, {"format": FORMAT, "version": VERSION, **identify(experiment)})
        runs.append(read_json(path, FORMAT, VERSION))

    summary: dict[str, Any] = {}
    for metric in METRICS:
        if metric in runs[0]:
            values = [run[metric] for run in runs]
            summary[metric] = float(np.median(values))
            if metric in WORST_OF:
                summary[WORST_OF[metric]] = min(values)
    summary["mcc_by_seed"] = [run["mcc"] for run in runs]
    return summary


def paired_lead(ours: np.ndarray, theirs: np.ndarray) -> dict[str, float]:
    """Return the mean lead over the seeds, and with two or more its 95% Student's t interval."""
    leads = ours - theirs
    mean = float(leads.mean())
    if len(leads) < 2:
        return {"lead": mean}
    quantile = stats.t.ppf(0.975, df=len(leads) - 1)
    margin = float(quantile * stats.sem(leads))
    return {"lead": mean, "lead_low": mean - margin, "lead_high": mean + margin}


def _with_leads(rows: Sequence[dict[str, Any]], leader: str) -> list[dict[str, Any]]:
    """Add the leader's lead to each other method's rows, and a row of its mean over them."""
    ours = {row["scenario"]: row["mcc_by_seed"] for row in rows if row["method"] == leader}
    pairs = defaultdict(list)
    result = []
    for row in rows:
        lead = {}
        if row["method"] != leader and row["scenario"] in ours:
            pair = np.array([ours[row["scenario"]], row["mcc_by_seed"]])
            pairs[row["method"]].append(pair)
            lead = paired_lead(*pair)
        result.append(row | lead)

    # A seed draws the same weights in every scenario, so its scenarios count as one sample.
    for method, of_scenarios in pairs.items():
        seed_counts = {pair.shape[1] for pair in of_scenarios}
        if len(of_scenarios) > 1 and len(seed_counts) == 1:
            lead = paired_lead(*np.mean(of_scenarios, axis=0))
            result.append({"scenario": "all", "method": method, **lead})
    return result


def cells(rows: Sequence[dict[str, Any]]) -> tuple[list[str], list[list[Any]]]:
    """Return the header and the body of a table, without the columns that no row has."""
    header = [name for name in COLUMNS if any(name in row for row in rows)]
    body = []
    for row in rows:
        body.append([_rounded(row.get(name)) for name in header])
    return header, body


def _rounded(value: Any) -> Any:
    """Keep three digits of a float. It stays a number, since a CSV marks the text "-1" as text."""
    return Decimal(f"{value:.3g}") if isinstance(value, float) else value


def _write(out: Path, rows: Sequence[dict[str, Any]], table: Table) -> None:
    header, body = cells(rows)
    write_csv(out / "table.csv", header, body)
    caption = f"Simulated data; medians of seeds {table.seeds}."
    for title, scenario in table.scenarios.items():
        if scenario.seeds:
            caption += f" '{title}' has seeds {scenario.seeds}."
    if table.lead_of:
        caption += f" A lead is that of {table.lead_of}."
    write_text(out / "table.md", f"{caption}\n\n{markdown_table(header, body)}")

    scores: dict[str, dict[str, float]] = {}
    for row in rows:
        if "mcc" in row:
            by_method = scores.setdefault(row["scenario"], {})
            by_method[row["method"]] = row["mcc"]
    plot_bars(out / "bars.png", scores)
