"""The commands that train, test and compare recognisers."""

import math
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import gar
from gar.cli.options import (
    Config,
    Data,
    Json,
    Labels,
    Model,
    Overrides,
    Overwrite,
    Seed,
    with_flags,
)
from gar.cli.output import accuracy_lines, listing, show, working
from gar.core.errors import GarError, bad_input, suggest

if TYPE_CHECKING:
    from gar.core.config import Settings


Split = Annotated[str, Option(help="train, val, test or all.")]
DatasetTracks = Annotated[
    Path | None,
    Option(help="Take all boxes from this pickle of tracks, or this folder of track files."),
]


def train(
    config: Config,
    data: Data,
    out: Annotated[Path, Option(help="The run's folder. An unfinished run there is resumed.")],
    overrides: Overrides = None,
    labels: Labels = None,
    seed: Seed = None,
    init: Annotated[str | None, Option(help="Start from this saved model, or 'bundled'.")] = None,
    overwrite: Overwrite = False,
    resume: Annotated[
        bool, Option("--resume", help="Also accept a run that has already finished.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Train the latent model and then the classifier."""
    changes = with_flags(overrides, {"data.labels": labels, "train.seed": seed, "train.init": init})
    with working():
        trained = gar.train(config, data, out, changes, overwrite=overwrite, resume=resume)

    chosen = trained.chosen
    lines = []
    if chosen:
        lines.append(f"Chosen on val: epoch {chosen['epoch']}, MCA {chosen['val_mca']:.1f}")
    lines.append(f"Model: {trained.model}")
    show({"model": str(trained.model), **chosen}, as_json, lines)


def test(
    data: Data,
    overrides: Overrides = None,
    model: Model = None,
    split: Split = "test",
    labels: Labels = None,
    tracks: DatasetTracks = None,
    context: Annotated[
        bool, Option("--context", help="Also score with the order of each rally.")
    ] = False,
    detector_noise: Annotated[
        bool, Option("--detector-noise", help="Disturb boxes as the detector does.")
    ] = False,
    out: Annotated[
        Path | None, Option(help="Where to write. Default: RUN/SPLIT, or results/SPLIT.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Measure a saved model's accuracy."""
    with working():
        from gar.datasets.extraction import describe_box_sources
        from gar.training.evaluate import default_folder
        from gar.training.setup import describe_annotations

        out = out or default_folder(model, split)
        result = gar.evaluate(
            model,
            data,
            with_flags(overrides, {"data.labels": labels}),
            split=split,
            out=out,
            context=context,
            detector_noise=detector_noise,
            tracks=tracks,
            overwrite=overwrite,
        )

    title = _title(result)
    if "ball_clips" in result:
        title += f", {result['ball_clips']} of them with the ball"
    if detector_noise:
        title += ", with a detector's errors imitated on the boxes"
    lines = [title, *accuracy_lines(result, result["sport"])]
    if context:
        lines += ["With rally context:", *accuracy_lines(result["context"], result["sport"])]
    lines.append(f"Videos: {result['videos']}")
    lines.append(f"Labels: {result['label_set']}, in {result['classes']} classes")
    sources = describe_box_sources(result["box_sources"])
    lines.append(f"Clips by the source of their boxes: {sources}")
    lines.append(f"Annotations: {describe_annotations(**result['annotations'])}")
    lines += [f"Warning: {warning}" for warning in result["warnings"]]
    lines.append(f"Written to {out}")
    show(result, as_json, lines)


def compare(
    a: Annotated[Path, Argument(help="A model, a run, or a benchmark's folder of one config.")],
    b: Annotated[Path, Argument(help="What to compare it with, in any of the same forms.")],
    data: Data,
    overrides: Overrides = None,
    split: Split = "test",
    labels: Labels = None,
    tracks: DatasetTracks = None,
    as_json: Json = False,
) -> None:
    """Test whether two models differ in accuracy on the same clips."""
    with working():
        from gar.datasets.extraction import describe_box_sources

        result = gar.compare(a, b, data, overrides or [], split=split, labels=labels, tracks=tracks)

    lines = [f"{_title(result)} of {result['videos']} video(s), {result['label_set']} labels"]
    for key, path in (("a", a), ("b", b)):
        side = result[key]
        seeds = len(side["mca_by_seed"])
        details = f"{seeds} seed(s); boxes: {describe_box_sources(side['box_sources'])}"
        lines.append(f"{key.upper()}      MCA {side['mca']:5.1f}  {path} ({details})")

    low, high = result["interval"]
    certainty = f"(95%: {low:+.1f} to {high:+.1f}), p = {result['p']:.2g}"
    lines.append(f"A - B     {result['difference']:+6.1f}  {certainty}")
    lines += [f"Warning: {warning}" for warning in result["warnings"]]
    show(result, as_json, lines)


def _title(result: dict[str, Any]) -> str:
    title = f"{result['clips']} {result['split']} clips"
    if result["simulated"]:
        title += " (simulated)"
    return title


def extract(
    config: Config,
    data: Data,
    overrides: Overrides = None,
    shard: Annotated[str | None, Option(help="I/N: do only part I of N, counted from 0.")] = None,
    as_json: Json = False,
) -> None:
    """Fill the cache of tracks and features ahead of training."""
    with working():
        from gar.training.config import load_train_config
        from gar.training.setup import fill_cache

        result = fill_cache(load_train_config(config, overrides or []), data, shard)

    lines = [
        "{done} clips extracted, {reused} reused, {failed} failed".format(**result),
        *listing(result["failures"]),
        f"Cache: {result['cache']}",
    ]
    show(result, as_json, lines)


def benchmark(
    configs: Annotated[
        list[str], Argument(help="Configs to compare, and key.path=value changes for them all.")
    ],
    data: Data,
    seeds: Annotated[int, Option(min=1, help="How many seeds, counted from 0.")] = 3,
    labels: Labels = None,
    split: Annotated[str, Option(help="test, or val, which is then not trained on.")] = "test",
    out: Annotated[
        Path | None, Option(help="Finished runs here are reused. Default: runs/benchmark-DATA.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Train and test several configs over several seeds."""
    overrides = [item for item in configs if "=" in item and not Path(item).exists()]
    names = [item for item in configs if item not in overrides]
    if not names:
        raise typer.BadParameter("name at least one config")
    changes = with_flags(overrides, {"data.labels": labels})
    if out is None:
        suffix = f"-{labels}" if labels else ""
        out = Path("runs", f"benchmark-{data.resolve().stem}{suffix}")

    with working():
        from gar.core.tables import markdown_table
        from gar.training.benchmark import condition_lines, run_benchmark, table

        rows = run_benchmark(names, changes, data, seeds, out, split, overwrite)

    show(rows, as_json, [markdown_table(*table(rows)), *condition_lines(rows), f"Written to {out}"])


# The commands that list the presets and show a config in full.


class Family(StrEnum):
    """The kinds of config. Each has a folder of presets."""

    recognition = "recognition"
    identify = "identify"
    tables = "tables"


COMMAND_OF = {
    Family.recognition: "gar train",
    Family.identify: "gar identify",
    Family.tables: "gar identify --table",
}

MAIN_PRESETS = (
    "volleyball-boxes",
    "volleyball-crops",
    "volleyball",
    "custom",
    "features",
    "adapt",
    "intermittent",
)
"""The presets to begin with, which are listed first."""

LONGEST_INLINE_LIST = 60
"""Characters. A longer list is printed with one item a line."""


def presets(as_json: Json = False) -> None:
    """List the configs that come with gar."""
    from gar.core.config import preset_summary

    rows = []
    lines = []
    for family, command in COMMAND_OF.items():
        whole, variants = _presets_and_variants(family)
        for title, files in ((f"For {command}:", whole), ("Variants of those:", variants)):
            if files:
                lines.append(title)
            for file in files:
                summary = preset_summary(file)
                rows.append({"name": file.stem, "family": family, "description": summary})
                lines.append(f"  {file.stem:<23}{summary}")
        lines.append("")
    lines.append("BASE+VARIANT, such as volleyball-boxes+tdrl, starts from BASE and changes the")
    lines.append("keys that VARIANT sets. gar config NAME shows every key of a config.")
    show(rows, as_json, lines)


def _presets_and_variants(family: Family) -> tuple[list[Path], list[Path]]:
    """Return a family's presets with the main ones first, and the variants in its subfolders."""
    from gar.core.config import presets

    files = presets(family)
    main = [files.pop(name) for name in MAIN_PRESETS if name in files]
    others = [file for file in files.values() if file.parent.name == family]
    variants = [file for file in files.values() if file not in others]
    return main + others, variants


def config(
    config: Config,
    overrides: Overrides = None,
    family: Annotated[
        Family | None, Option(help="The kind of config, where a name such as tdrl has several.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show every key of a config, as YAML that can be saved, edited and used."""
    changes = overrides or []
    with working():
        families = [family] if family else _families_that_fit(config, changes)
        family, settings = _load_first(config, changes, families)

    tree = settings.model_dump(mode="json")
    lines = [f"# A config for {COMMAND_OF[family]}."]
    if getattr(settings, "keeps_detector_of_init", False):
        # A detector that is written out would replace that of the model which training starts from.
        del tree["actors"]["detector"]
        lines.append("# The model of train.init brings its own architecture and detector.")
    show(tree, as_json, [*lines, _as_yaml(tree)])


def _as_yaml(tree: dict[str, Any]) -> str:
    """Return one key a line. Only a short list of plain values stays on its key's line."""
    import yaml

    class Dumper(yaml.SafeDumper):
        def represent_list(self, data: Any) -> yaml.SequenceNode:
            is_plain = not any(isinstance(item, dict | list) for item in data)
            is_short = len(str(data)) <= LONGEST_INLINE_LIST
            return self.represent_sequence("tag:yaml.org,2002:seq", data, is_plain and is_short)

    Dumper.add_representer(list, Dumper.represent_list)
    # Another encoding may lack a letter, which YAML can write as an escape.
    encoding = sys.stdout.encoding or "utf-8"
    is_unicode = encoding.lower() == "utf-8"
    text = yaml.dump(tree, Dumper=Dumper, sort_keys=False, allow_unicode=is_unicode, width=math.inf)
    return text.rstrip()


def _schema(family: Family) -> type["Settings"]:
    from gar.identify.settings import Experiment
    from gar.identify.table import Table
    from gar.training.config import TrainConfig

    schemas: dict[Family, type[Settings]] = {
        Family.recognition: TrainConfig,
        Family.identify: Experiment,
        Family.tables: Table,
    }
    return schemas[family]


def _families_that_fit(name: str, overrides: list[str]) -> list[Family]:
    """Return the families in which ``name`` can be read, those that know its sections first."""
    from gar.core.config import override_tree, read_config

    changed_sections = override_tree(overrides).keys()
    unknown_sections = {}
    errors = {}
    for family in Family:
        try:
            sections = read_config(name, family).keys() | changed_sections
        except GarError as error:
            errors[family] = error
        else:
            unknown_sections[family] = len(sections - _schema(family).model_fields.keys())

    if not unknown_sections:
        raise _likeliest_error(name, errors)
    return sorted(unknown_sections, key=unknown_sections.__getitem__)


def _likeliest_error(name: str, errors: dict[Family, GarError]) -> GarError:
    """Return why ``name`` cannot be read, from the error that each family gave."""
    from gar.core.config import presets

    parts = [name] if Path(name).is_file() else name.split("+")
    every_preset = {preset: family for family in Family for preset in presets(family)}
    for part in parts:
        if part not in every_preset and not Path(part).is_file():
            return bad_input(part, "there is no such preset or file", suggest(part, every_preset))

    base = parts[0]
    for family in Family:
        if base in presets(family):
            return errors[family]
    return errors[Family.recognition]


def _load_first(
    name: str, overrides: list[str], families: list[Family]
) -> tuple[Family, "Settings"]:
    """Load the config as the first family that accepts it, or raise the first one's error."""
    from gar.core.config import load_config
    from gar.training.config import load_train_config

    errors = []
    for family in families:
        try:
            if family is Family.recognition:
                return family, load_train_config(name, overrides)
            return family, load_config(_schema(family), family, name, overrides)
        except GarError as error:
            errors.append(error)
    raise errors[0]
