"""The commands that train, test and compare recognisers, and that measure the detector."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import gar
from gar.cli import options
from gar.cli.output import accuracy_lines, class_lines, listing, show, warning_lines, working

Split = Annotated[str, Option(help="train, val, test or all.")]
DatasetTracks = Annotated[
    Path | None,
    Option(help="Take all boxes from this pickle of tracks, or this folder of track files."),
]


def train(
    config: options.Config,
    data: options.Data,
    out: Annotated[Path, Option(help="The run's folder. An unfinished run there is resumed.")],
    overrides: options.Overrides = None,
    labels: options.Labels = None,
    seed: options.Seed = None,
    init: Annotated[str | None, Option(help="Start from this saved model, or 'bundled'.")] = None,
    overwrite: options.Overwrite = False,
    resume: Annotated[
        bool, Option("--resume", help="Also accept a run that has already finished.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Train the latent model and then the classifier."""
    flags = {"data.labels": labels, "train.seed": seed, "train.init": init}
    changes = options.with_flags(overrides, flags)
    with working():
        trained = gar.train(config, data, out, changes, overwrite=overwrite, resume=resume)

    chosen = trained.chosen
    lines = []
    if chosen:
        lines.append(f"Chosen on val: epoch {chosen['epoch']}, MCA {chosen['val_mca']:.1f}")
    lines.append(f"Model: {trained.model}")
    show({"model": str(trained.model), **chosen}, as_json, lines)


def test(
    data: options.Data,
    overrides: options.Overrides = None,
    model: options.Model = None,
    split: Split = "test",
    labels: options.Labels = None,
    tracks: DatasetTracks = None,
    context: Annotated[
        bool, Option("--context", help="Also score with the order of each rally.")
    ] = False,
    detector_noise: Annotated[
        bool, Option("--detector-noise", help="Disturb boxes as the detector does.")
    ] = False,
    hide: Annotated[
        float, Option(help="Hide every actor for this share of each clip.", metavar="SHARE")
    ] = 0.0,
    out: Annotated[
        Path | None, Option(help="Where to write. Default: RUN/SPLIT, or results/SPLIT.")
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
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
            overrides or [],
            split=split,
            labels=labels,
            out=out,
            context=context,
            detector_noise=detector_noise,
            tracks=tracks,
            overwrite=overwrite,
            hide=hide,
        )

    title = _title(result)
    if "ball_clips" in result:
        title += f", {result['ball_clips']} of them with the ball"
    if detector_noise:
        title += ", with a detector's errors imitated on the boxes"
    if hide:
        title += f", with {hide:.0%} of the actors hidden"
    lines = [title, *accuracy_lines(result, result["sport"]), *class_lines(result["per_class"])]
    if context:
        lines += ["With rally context:", *accuracy_lines(result["context"], result["sport"])]
    lines.append(f"Videos: {result['videos']}")
    lines.append(f"Labels: {result['label_set']}, in {result['classes']} classes")
    sources = describe_box_sources(result["box_sources"])
    lines.append(f"Clips by the source of their boxes: {sources}")
    lines.append(f"Annotations: {describe_annotations(**result['annotations'])}")
    lines += warning_lines(result)
    lines.append(f"Written to {out}")
    show(result, as_json, lines)


def compare(
    a: Annotated[Path, Argument(help="A model, a run, or a benchmark's folder of one config.")],
    b: Annotated[Path, Argument(help="What to compare it with, in any of the same forms.")],
    data: options.Data,
    overrides: options.Overrides = None,
    split: Split = "test",
    labels: options.Labels = None,
    tracks: DatasetTracks = None,
    as_json: options.Json = False,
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
    lines += warning_lines(result)
    show(result, as_json, lines)


def explain(
    data: options.Data,
    overrides: options.Overrides = None,
    model: options.Model = None,
    clip: Annotated[
        list[str] | None, Option(help="Draw the clip of this name, such as 4/24745. Repeatable.")
    ] = None,
    mistakes: Annotated[int, Option(min=0, help="Draw so many misclassified clips.")] = 12,
    split: Split = "test",
    labels: options.Labels = None,
    tracks: DatasetTracks = None,
    out: Annotated[
        Path | None, Option(help="Where to write. Default: RUN/explain, or results/explain.")
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Draw who is missing and who matters, the mistakes, and the Jacobians."""
    with working():
        from gar.training.evaluate import default_folder

        result = gar.explain(
            model,
            data,
            out or default_folder(model, "explain"),
            overrides or [],
            clips=clip or [],
            split=split,
            mistakes=mistakes,
            labels=labels,
            tracks=tracks,
            overwrite=overwrite,
        )

    lines = []
    for each in result["clips"]:
        answer = f"{each['predicted']} ({each['confidence']:.0%})"
        lines.append(f"{each['clip']}: true {each['label']}, predicted {answer}; {each['picture']}")
    lines.append(f"{result['wrong']} of {result['scored']} {split} clips are misclassified")
    for name, share in result["sparsity"].items():
        lines.append(f"{share:.0%} of the {name}'s Jacobian is near zero")
    if result["reconstruction_r2"] is not None:
        lines.append(
            f"The decoder rebuilds the features with an R² of {result['reconstruction_r2']:.2f}"
        )
    lines += [*warning_lines(result), f"Open {result['page']}"]
    show(result, as_json, lines)


def _title(result: dict[str, Any]) -> str:
    simulated = " (simulated)" if result["simulated"] else ""
    return f"{result['clips']} {result['split']} clips{simulated}"


def extract(
    config: options.Config,
    data: options.Data,
    overrides: options.Overrides = None,
    shard: Annotated[str | None, Option(help="I/N: do only part I of N, counted from 0.")] = None,
    as_json: options.Json = False,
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
    data: options.Data,
    seeds: Annotated[int, Option(min=1, help="How many seeds, counted from 0.")] = 3,
    sweep: Annotated[
        list[str] | None,
        Option(help="Give each value a row. Repeatable.", metavar="KEY.PATH=VALUE,VALUE,..."),
    ] = None,
    labels: options.Labels = None,
    split: Annotated[str, Option(help="test, or val, which is then not trained on.")] = "test",
    out: Annotated[
        Path | None, Option(help="Finished runs here are reused. Default: runs/benchmark-DATA.")
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Train and test several configs over several seeds."""
    names, changes = options.names_and_overrides(configs, "config")
    if labels is not None:
        changes.append(f'data.labels="{labels}"')  # as text, since the table quotes its overrides
    if out is None:
        suffix = f"-{labels}" if labels else ""
        out = Path("runs", f"benchmark-{data.resolve().stem}{suffix}")

    with working():
        from gar.core.config import parse_yaml
        from gar.core.tables import markdown_table
        from gar.training.benchmark_table import condition_lines, table

        values = {}
        for word in sweep or []:
            key, _, text = word.partition("=")
            listed = parse_yaml(f"[{text}]", word, "Write it as key.path=1,2,3.")
            values[key] = listed[0] if len(listed) == 1 and isinstance(listed[0], list) else listed
        rows = gar.benchmark(
            names, data, out, changes, seeds=seeds, sweep=values, split=split, overwrite=overwrite
        )

    show(rows, as_json, [markdown_table(*table(rows)), *condition_lines(rows), f"Written to {out}"])


def calibrate(
    data: options.Data,
    stills: Annotated[
        Path, Option(help="A folder per venue of images with YOLO boxes; class 0 is not a player.")
    ],
    overrides: options.Overrides = None,
    as_json: options.Json = False,
) -> None:
    """Measure the detector's errors, and the reader's judgement of who plays."""
    with working():
        from gar.core.config import override_tree, validate
        from gar.perception.settings import DetectorSettings
        from gar.volleyball import calibration

        settings = validate(DetectorSettings, override_tree(overrides or []), "the detector")
        result = calibration.calibrate(data, stills, settings)

    lines = []
    for venue, scores in result["venues"].items():
        lines.append(f"{venue}: precision {scores['precision']:.3f}, recall {scores['recall']:.3f}")
    lines.append(f"Box noise: {result['noise']}")
    show(result, as_json, lines)
