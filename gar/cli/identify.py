"""``gar identify``: recovering the latent variables of a time series."""

from pathlib import Path
from typing import Annotated

from typer import Option

from gar.cli import options
from gar.cli.output import show, working
from gar.core.progress import notice


def identify(
    config: options.Config,
    overrides: options.Overrides = None,
    data: Annotated[
        Path | None, Option(help="Your own series: .npz, .h5 or .csv. Default: simulate one.")
    ] = None,
    out: Annotated[
        Path | None,
        Option(help="Write latents and plots here. With --data: results/identify-NAME."),
    ] = None,
    seed: options.Seed = None,
    search: Annotated[bool, Option("--search", help="Try the config's search list too.")] = False,
    table: Annotated[
        bool, Option("--table", help="CONFIG is a table of scenarios, methods and seeds.")
    ] = False,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Recover the latent variables of a time series."""
    if table:
        for flag, value in {"--data": data, "--seed": seed, "--search": search or None}.items():
            if value is not None:
                notice(f"Warning: {flag} has no effect, as --table runs its own simulations.")
        out = out or Path("results", f"table-{Path(config).stem}")
        with working():
            from gar.core.tables import markdown_table
            from gar.identify.table import build_table, cells

            rows = build_table(config, overrides or [], out, overwrite)
        show(rows, as_json, [markdown_table(*cells(rows)), f"Written to {out}"])
        return

    if data is not None:
        if any(override.startswith("process") for override in overrides or []):
            fix = "The number of latents to find is model.latents."
            notice(f"Warning: process has no effect, as --data replaces the simulation. {fix}")
        out = out or Path("results", f"identify-{data.stem}")
    with working():
        from gar.identify import experiment as identification
        from gar.identify.settings import load_experiment
        from gar.identify.table import METRICS

        experiment = load_experiment(config, options.with_flags(overrides, {"train.seed": seed}))
        result = identification.identify(experiment, data, out, search, overwrite)

    chosen = {**result["chosen"], "restart": result["chosen"]["restart"] + 1}
    loss = f"held-out loss {chosen.pop('held_out_loss'):.4g} ± {chosen.pop('standard_error'):.2g}"
    choices = ", ".join(f"{key} {value}" for key, value in chosen.items())
    lines = ["Simulated data"] if result["simulated"] else []
    lines += [f"{key:<16}{result[key]:.4g}" for key in METRICS if key in result]
    lines.append(f"Chosen: {choices}, {loss}")
    if out is not None:
        lines.append(f"Written to {out}")
    show({**result, "out": out}, as_json, lines)
