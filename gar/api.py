"""The functions that ``gar`` offers at its top level.

Each imports what it needs only when it is called, so that ``import gar`` stays quick.
"""

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gar.core.errors import as_path, bad_input
from gar.core.sport import SPORTS

if TYPE_CHECKING:
    from gar.core.results import Prediction
    from gar.models.recogniser import Recogniser
    from gar.perception.detector import Detector
    from gar.perception.pipeline import Plugins
    from gar.perception.tracker import Tracker
    from gar.predictor import Predictor
    from gar.training.run import TrainResult


StrPath = str | os.PathLike[str]

Change = str | Mapping[str, Any]
Overrides = Mapping[str, Any] | Sequence[Change]
"""Changes to a config, as ``{"train.seed": 3}`` or as ``["train.seed=3"]``."""


def load(
    model: StrPath | None = None,
    *,
    device: str = "auto",
    precision: str = "auto",
    detector: "Detector | StrPath | None" = None,
    detector_height: int | None = None,
    rate: float | None = None,
    tracker: "Tracker | None" = None,
    players: str | None = None,
) -> "Predictor":
    """Load a model for videos and clips.

    Arguments:
        model: A saved model, a run folder, the result of ``train`` or ``"hf-hub:user/name"``. The
            default is the bundled Volleyball model.
        device: ``cpu``, ``cuda``, ``mps`` or ``auto``.
        precision: ``fp32``, ``bf16`` or ``fp16`` for the detector and the backbone, or ``auto`` for
            the fastest.
        detector: In place of the model's own: any object with a ``Detector``'s method, the name of
            a Hugging Face detector, or a folder that holds one.
        detector_height: How large a Hugging Face detector sees a 16:9 image, in pixels.
        rate: Detections a second, in place of the model's own.
        tracker: Any object with a ``Tracker``'s method, in place of gar's own.
        players: ``everyone`` takes all who are detected for players, which suits a detector that
            finds only players. By default, the model's own setting holds.

    Example:
        >>> from gar.volleyball.simulator.match import write_match
        >>> folder = getfixture("tmp_path")
        >>> _ = write_match(folder / "match.mp4", folder / "boxes.txt", seed=0, seconds=1)
        >>> predictor = load("bundled-boxes", device="cpu")
        >>> prediction = predictor.predict(folder / "match.mp4", tracks=folder / "boxes.txt")
        >>> prediction.label in predictor.labels
        True
    """
    from gar.predictor import Predictor

    name = None
    if isinstance(detector, str | os.PathLike):
        name = os.fspath(detector)
        detector = None
    return Predictor(
        model,
        device,
        precision,
        detector=detector,
        tracker=tracker,
        name=name,
        height=detector_height,
        rate=rate,
        players=players,
    )


def train(
    config: StrPath,
    data: StrPath,
    out: StrPath,
    overrides: Overrides = (),
    *,
    overwrite: bool = False,
    resume: bool = False,
    detector: "Detector | None" = None,
    tracker: "Tracker | None" = None,
    labels: str | None = None,
) -> "TrainResult":
    """Train the latent model and then the classifier, as ``gar train`` does.

    The config's ``train.seed`` decides every random draw, and torch's generator is left as it was.

    The model keeps only the name of a detector or a tracker of your own, so give the object to
    ``load`` and ``evaluate`` again. Its results are cached only if it has an attribute
    ``identity``, a text that changes whenever its results would. An unfinished run is resumed only
    with the same identity, or with the same class if there is none.

    Arguments:
        config: A preset's name or a YAML file.
        data: The dataset: a folder, a CSV or an ``.npz``.
        out: The run's folder. An unfinished run of the same config and data there is resumed.
        overrides: Changes to the config, as ``{"train.seed": 3}`` or as ``["train.seed=3"]``.
        overwrite: Replace the run that ``out`` holds.
        resume: Accept a run that has already finished, and return it.
        detector: Finds the people of clips that have no boxes, in place of the config's detector.
        tracker: Tracks them, in place of gar's own.
        labels: Which of the Volleyball dataset's annotations to read, ``original`` or
            ``corrected``. The default is the config's ``data.labels``.

    Returns:
        The saved model and what was chosen on val. ``load`` and ``evaluate`` take it as it is.

    Example:
        >>> from gar.datasets.simulation import write_dataset
        >>> folder = getfixture("tmp_path")
        >>> write_dataset(folder / "data", videos=(1, 1, 1), clips=4, offsets=[-5, 0, 5])
        >>> brief = {"train.latent.epochs": 1, "train.classifier.epochs": 1}
        >>> run = train("volleyball-boxes", folder / "data", folder / "run", brief)
        >>> evaluate(run, folder / "data")["clips"]
        4
    """
    from gar.perception.pipeline import Plugins
    from gar.training import run
    from gar.training.config import load_train_config

    plugins = Plugins(detector, tracker)
    if not isinstance(config, str | os.PathLike):
        cause = f"its type is {type(config).__name__}"
        raise bad_input("config", cause, "Give a preset's name or a YAML file, and then overrides.")
    recipe = load_train_config(os.fspath(config), _changes(overrides, labels))
    return run.train(recipe, as_path(data, "data"), as_path(out, "out"), overwrite, resume, plugins)


def adapt(
    sources: StrPath | Sequence[StrPath],
    out: StrPath,
    overrides: Overrides = (),
    *,
    model: StrPath | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Learn from corrected rallies, and test on others whether that helped, as ``gar adapt`` does.

    Arguments:
        sources: One or more results folders that have been reviewed, tables of labels or datasets.
        out: The run's folder, which gets the new model and ``adaptation.json``.
        overrides: Changes to the keys under ``data``, ``train``, ``reader`` and ``runtime`` of the
            preset ``adapt-reader``. ``train.seed`` also chooses the rallies that are held out.
        model: The saved model or the run to start from. The default is the bundled model.
        overwrite: Replace the run that ``out`` holds.

    Returns:
        What ``gar adapt --json`` prints. ``before`` and ``after`` are the scores on the held-out
        rallies, and ``better`` is ``old``, ``new``, or None if they are too few to tell.
    """
    from gar.app import adapt as run

    listed = sources if isinstance(sources, list | tuple) else [sources]
    paths = [as_path(source, "sources") for source in listed]
    if not paths:
        raise bad_input("sources", "the list is empty", "Give a reviewed results folder.")
    changes = _changes(overrides)
    if model is not None:
        as_path(model, "model")
        changes.append({"train.init": model})
    return run.adapt(paths, as_path(out, "out"), changes, overwrite)


def evaluate(
    model: "Predictor | StrPath | None",
    data: StrPath,
    overrides: Overrides = (),
    *,
    split: str = "test",
    out: StrPath | None = None,
    context: bool = False,
    detector_noise: bool = False,
    detector: "Detector | None" = None,
    tracker: "Tracker | None" = None,
    labels: str | None = None,
    tracks: StrPath | None = None,
    overwrite: bool = False,
    hide: float = 0.0,
) -> dict[str, Any]:
    """Measure a model's accuracy, as ``gar test`` does.

    Arguments:
        model: A saved model, a run folder, the result of ``train``, or None for the bundled model.
            A ``Predictor`` is tested with its own weights, detector, tracker and device, and is
            not changed.
        data: The dataset: a folder, a CSV or an ``.npz``.
        overrides: Changes to the keys under ``data`` and ``runtime``.
        split: ``train``, ``val``, ``test`` or ``all``.
        out: A folder for the metrics, the confusion matrix and each clip's probabilities. By
            default, nothing is written.
        context: Also score with the order of the labels in each video, under the key ``context``.
        detector_noise: Disturb the boxes as the default detector does.
        detector: Finds the people of clips that have no boxes, in place of the model's detector.
        tracker: Tracks them, in place of gar's own or the ``Predictor``'s.
        labels: Which of the Volleyball dataset's annotations to read, ``original`` or
            ``corrected``. The default is those that the model was trained on.
        tracks: A pickle of tracks or a folder of track files for the Volleyball dataset. All boxes
            come from it, and a clip that it lacks has nobody in it.
        overwrite: Write to ``out`` even if files of your own are in the way. They are set aside.
        hide: Occlude every actor for this share of each clip, from 0 to 1.

    Returns:
        What ``gar test --json`` prints. ``mca`` is the percentage of clips that are right, ``mpca``
        is the mean of that over the classes, and ``intervals`` holds their 95% intervals.
        ``per_class`` has each label's figures, and ``confusion`` a row for each true label.
    """
    from gar.core.devices import keeping_random_state
    from gar.training.config import load_train_config
    from gar.training.evaluate import read_split, report_folder, score_model

    if not 0 <= hide <= 1:
        raise bad_input(f"hide={hide}", "this is not a share", "Give 0.3 to hide 30%.")
    dataset = as_path(data, "data")
    folder = None if out is None else as_path(out, "out")
    changes = _changes(overrides, labels, tracks)
    if folder is not None:
        given = [Path(path) for path in (model, tracks) if isinstance(path, str | os.PathLike)]
        report_folder(folder, dataset, given).check(overwrite)
    recogniser, plugins, runtime = _own_copy(model)
    if detector is not None:
        plugins = replace(plugins, detector=detector)
    if tracker is not None:
        plugins = replace(plugins, tracker=tracker)

    box_noise = None
    if detector_noise:  # this preset holds the default detector's measured errors
        box_noise = load_train_config("volleyball-bundled").train.augment.boxes
    with keeping_random_state():  # building a detector draws from torch's generator
        held_out = read_split(recogniser, dataset, split, runtime + changes, plugins)
        return score_model(recogniser, held_out, folder, context, box_noise, hide)


def benchmark(
    configs: StrPath | Sequence[StrPath],
    data: StrPath,
    out: StrPath,
    overrides: Overrides = (),
    *,
    seeds: int = 3,
    sweep: Mapping[str, Iterable[Any]] | None = None,
    split: str = "test",
    labels: str | None = None,
    overwrite: bool = False,
) -> list[dict[str, Any]]:
    """Train and test several configs over several seeds, as ``gar benchmark`` does.

    Arguments:
        configs: Presets or YAML files. ``"BASE+VARIANT"`` and ``"BASE+key.path=value"`` change one.
        data: The dataset: a folder, a CSV or an ``.npz``.
        out: The folder of the runs and the tables. A finished run there is reused, unless the code
            of a head, a prior, a loss term, a dataset or a sport of your own has changed.
        overrides: Changes to every config.
        seeds: How many seeds, counted from 0.
        sweep: Values for keys, as in ``{"train.jacobian": [0, 1e-3]}``. Every config gets a row for
            each combination.
        split: ``test``, or ``val``, which is then not trained on.
        labels: Which of the Volleyball dataset's annotations to read.
        overwrite: Train every run again.

    Returns:
        What ``gar benchmark --json`` prints: a row for each config, with its ``mca``.
    """
    from gar.training.benchmark import run_benchmark

    listed: Sequence[Any] = configs if isinstance(configs, list | tuple) else [configs]
    if not listed or not all(isinstance(config, str | os.PathLike) for config in listed):
        raise bad_input("configs", "these are not configs", "Give presets' names or YAML files.")
    if not isinstance(seeds, int) or seeds < 1:
        raise bad_input(f"seeds={seeds}", "this is no count", "Give a whole number above 0.")

    values = {}
    for key, given in (sweep or {}).items():
        is_list = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
        values[key] = list(given) if is_list else []
        if not values[key]:
            raise bad_input(f"the sweep of {key}", "it has no list of values", "Give some.")
        if key == "train.seed":
            raise bad_input(f"the sweep of {key}", "every row has several", "Set --seeds.")

    names = [os.fspath(config) for config in listed]
    changes = _changes(overrides, labels)
    dataset = as_path(data, "data")
    return run_benchmark(
        names, changes, dataset, seeds, as_path(out, "out"), split, overwrite, values
    )


def explain(
    model: "Predictor | StrPath | None",
    data: StrPath,
    out: StrPath,
    overrides: Overrides = (),
    *,
    clips: Sequence[str] = (),
    split: str = "test",
    mistakes: int = 12,
    labels: str | None = None,
    tracks: StrPath | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Draw clips, the model's mistakes and its three Jacobians, as ``gar explain`` does.

    Arguments:
        model: A model as ``evaluate`` takes it.
        data: The dataset: a folder, a CSV or an ``.npz``.
        out: The folder for the pictures and the page.
        overrides: Changes to the keys under ``data`` and ``runtime``.
        clips: The names of clips to draw, as ``predictions.csv`` has them. The default is the
            split's first.
        split: ``train``, ``val``, ``test`` or ``all``.
        mistakes: How many of the misclassified clips to draw, the most confident first.
        labels: Which of the Volleyball dataset's annotations to read.
        tracks: A pickle of tracks or a folder of track files, from which all boxes come.
        overwrite: Write even if files of your own are in the way. They are set aside.

    Returns:
        What ``gar explain --json`` prints: the ``clips`` and the ``mistakes`` that were drawn, the
        ``sparsity`` of each Jacobian, and the ``reconstruction_r2`` of the latent model.
    """
    from gar.core.devices import keeping_random_state
    from gar.training.evaluate import read_split
    from gar.training.explain import explain_split

    names = [clips] if isinstance(clips, str) else list(clips)
    changes = _changes(overrides, labels, tracks)
    recogniser, plugins, runtime = _own_copy(model)
    with keeping_random_state():
        held_out = read_split(recogniser, as_path(data, "data"), split, runtime + changes, plugins)
        return explain_split(recogniser, held_out, as_path(out, "out"), names, mistakes, overwrite)


def compare(
    a: "Predictor | StrPath | None",
    b: "Predictor | StrPath | None",
    data: StrPath,
    overrides: Overrides = (),
    *,
    split: str = "test",
    labels: str | None = None,
    tracks: StrPath | None = None,
) -> dict[str, Any]:
    """Test whether two models differ in accuracy on the same clips, as ``gar compare`` does.

    Arguments:
        a: A model as ``evaluate`` takes it, or a benchmark's folder of one config, whose seeds are
            then averaged.
        b: The model to compare it with, in any of the same forms.
        data: The dataset: a folder, a CSV or an ``.npz``.
        overrides: Changes to the keys under ``data`` and ``runtime``, for both.
        split: ``train``, ``val``, ``test`` or ``all``.
        labels: Which of the Volleyball dataset's annotations to read, ``original`` or
            ``corrected``. It is needed if the two were trained on different ones.
        tracks: A pickle of tracks or a folder of track files, from which both take all boxes.

    Returns:
        What ``gar compare --json`` prints. ``difference`` is the MCA of ``a`` minus that of ``b``,
        in points. Its 95% ``interval`` and its ``p`` take the video for the unit.
    """
    from gar.core.devices import keeping_random_state
    from gar.training.evaluate import Answers, compare_answers, read_split, seed_runs

    dataset = as_path(data, "data")
    changes = _changes(overrides, labels, tracks)

    def load_seeds(model: "Predictor | StrPath | None") -> list[tuple[Any, ...]]:
        runs = seed_runs(Path(model)) if isinstance(model, str | os.PathLike) else []
        return [_own_copy(run) for run in runs] or [_own_copy(model)]

    def answer(recogniser: "Recogniser", plugins: "Plugins", runtime: list[Change]) -> Answers:
        held_out = read_split(recogniser, dataset, split, runtime + changes, plugins)
        return Answers.of(recogniser, held_out)

    seeds_of_a = load_seeds(a)
    seeds_of_b = load_seeds(b)
    with keeping_random_state():
        answers_of_a = [answer(*seed) for seed in seeds_of_a]
        answers_of_b = [answer(*seed) for seed in seeds_of_b]
        return compare_answers(answers_of_a, answers_of_b)


def score(
    model: "Predictor | StrPath | None",
    table: StrPath,
    *,
    tolerance: float | None = None,
    out: StrPath | None = None,
    video: StrPath | None = None,
    home: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Predict the videos of a table and compare their events with it, as ``gar score`` does.

    Arguments:
        model: A saved model, a run folder, the result of ``train``, a ``Predictor``, or None for
            the bundled model.
        table: A CSV of ``video,time,label`` that lists every event of its videos, or a DataVolley
            ``.dvw`` file.
        tolerance: The most seconds by which an event may be early or late. The default is 0.25 for
            a table and 2 for a ``.dvw`` file. A point gets at least 1.5 s.
        out: A folder in which each video's results get a subfolder. The detections that an earlier
            run left there are reused. By default, nothing is written.
        video: The video of a ``.dvw`` file. By default it is the one that the file names, or the
            one of the same name beside it.
        home: Where the home team of a ``.dvw`` file starts: left, right, near or far. A match with
            a deciding set needs the side for each set, as in ``"left,right,left"``.
        options: Keywords of ``Predictor.predict``, such as ``court``, for every video.

    Returns:
        What ``gar score --json`` prints. ``precision``, ``recall`` and ``f1`` are percentages.
    """
    from gar.app.datavolley import is_dvw
    from gar.app.folder import ResultsFolder, subfolders_for
    from gar.app.score import Scorer, read_labelled_videos
    from gar.app.scout import TOLERANCE, ScoutedVideo
    from gar.core.progress import notice

    table = as_path(table, "table")
    if tolerance is None:
        # A quarter of a second is less than the time from a spike to the touch after it.
        tolerance = TOLERANCE if is_dvw(table) else 0.25
    predictor = load(model) if isinstance(model, str | os.PathLike | None) else _predictor(model)
    info = predictor.model.info
    scorer = Scorer(predictor.labels, SPORTS[info.sport], tolerance)

    def predict_each(paths: list[Path]) -> list["Prediction"]:
        folders = [] if out is None else subfolders_for(paths, as_path(out, "out"))
        for folder in folders:
            # The table may be an earlier run's events.csv, which the user has corrected in place.
            ResultsFolder(folder).refuse_to_replace(table)

        predictions = []
        for number, (path, results) in enumerate(zip_longest(paths, folders), start=1):
            notice(f"Video {number} of {len(paths)}: {path}")
            prediction = predictor.predict(path, out=results, **options)
            known = info.videos.get(prediction.original.hash if prediction.original else "")
            if known is not None and known.learned:
                warning = "the model was trained on this video, so its score is too high"
                prediction.warnings.append(warning)
            predictions.append(prediction)
        return predictions

    if is_dvw(table):
        scouted = ScoutedVideo.open(table, None if video is None else as_path(video, "video"), home)
        scouted.check_labels(predictor.labels)
        options["view"] = scouted.view(options.get("view", "auto"))
        (prediction,) = predict_each([scouted.path])
        return scouted.score(scorer, prediction)

    if video is not None or home is not None:
        cause = "a table names its own videos and sides"
        raise bad_input(table, cause, "Leave out --video and --home, which are for a .dvw file.")
    videos = read_labelled_videos(table, predictor.labels, SPORTS[info.sport])
    for kind in ("tracks", "ball"):
        if options.get(kind) and len(videos) > 1:
            cause = f"one {kind} file cannot serve several videos"
            raise bad_input(options[kind], cause, "Give a table of one video.")
    return scorer.score(videos, predict_each([labelled.path for labelled in videos]))


def export(
    model: "Predictor | StrPath | None", out: StrPath, *, overwrite: bool = False
) -> dict[str, Any]:
    """Write a model as an ONNX graph, as ``gar export`` does. It needs the ``onnx`` extra.

    Arguments:
        model: A saved model, a run folder, the result of ``train``, a ``Predictor``, or None for
            the bundled model.
        out: The ``.onnx`` file to write.
        overwrite: Replace that file if it exists.

    Returns:
        The names of the graph's ``inputs``, its ``labels``, its ``step_seconds``, and the
        ``largest_difference`` between ONNX Runtime's probabilities and torch's on random clips.
    """
    from gar.models.onnx import export_onnx
    from gar.models.store import model_file

    file = as_path(out, "out")
    recogniser, _, _ = _own_copy(model)
    inputs = [model_file(model)] if isinstance(model, str | os.PathLike | None) else []
    return export_onnx(recogniser.cpu(), file, overwrite, inputs)


def apply_corrections(
    folder: StrPath,
    table: StrPath | None = None,
    *,
    teams: Mapping[str, Any] | None = None,
    render: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Make every output of a results folder show its corrections.

    Arguments:
        folder: A folder that ``predict`` has written.
        table: A CSV or a DataVolley file to take as the corrected events, as ``--import`` does.
            The corrections that it replaces are kept in a subfolder ``earlier-N``, and giving that
            ``corrections.json`` here brings them back.
        teams: Changes to ``names``, ``first_starts_left``, ``best_of``, ``beach``,
            ``sets_before``, ``points_before`` and ``set_scores``, such as ``[(25, 20), (18, 25)]``.
        render: Write the annotated video even if the folder has none yet.
        overwrite: Write even if files of your own are in the way. They are set aside.

    Returns:
        The numbers of ``events`` and ``rallies``, how many events were ``changed`` from the
        model's, the ``sets`` and the ``doubts`` about them, and the path of the ``report``.
    """
    from gar.app.corrections import Corrections
    from gar.app.importing import import_file, with_teams
    from gar.app.names import REPORT
    from gar.app.review import Review
    from gar.app.reviewed import ReviewedFolder
    from gar.app.stats import doubts_of, sets_of

    def change(review: Review) -> Corrections:
        if file is not None:
            review = Review(review.prediction, import_file(review, file))
        return with_teams(review, teams) if teams else review.corrections

    file = None if table is None else as_path(table, "table")
    reviewed = ReviewedFolder(as_path(folder, "folder"), [] if file is None else [file])
    reviewed.check(overwrite, render)
    reviewed.update(change if file or teams else None, annotate=render)

    match = reviewed.match()
    return {
        "events": len(match.events),
        "rallies": len(match.rallies),
        "changed": sum(each.now != each.was for each in reviewed.corrections.events.values()),
        "sets": sets_of(match),
        "doubts": doubts_of(match),
        "report": str(reviewed.path / REPORT),
    }


def stats(
    folders: StrPath | Iterable[StrPath], csv: StrPath | None = None, *, overwrite: bool = False
) -> dict[str, Any]:
    """Count the figures of one volleyball match or of a season, as ``gar stats`` does.

    Arguments:
        folders: One or more folders that ``predict`` has written.
        csv: A file to which the figures are written too.
        overwrite: Replace that file if it exists.

    Returns:
        The ``matches``, each with its ``sets`` and ``figures``, and the ``figures`` of them all.
    """
    from gar.app.stats import season_stats, write_stats_csv

    listed = [folders] if isinstance(folders, str | os.PathLike) else folders
    file = None if csv is None else as_path(csv, "csv")
    if file is not None and file.exists() and not overwrite:
        raise bad_input(file, "it exists", "Choose another name, or replace it with --overwrite.")
    result = season_stats([as_path(folder, "folders") for folder in listed])
    if file is not None:
        write_stats_csv(file, result)
    return result


def _changes(
    overrides: Overrides, labels: str | None = None, tracks: StrPath | None = None
) -> list[Change]:
    """Return a caller's overrides as a list, followed by those that the keywords stand for."""
    is_list = isinstance(overrides, Iterable) and not isinstance(overrides, str | Mapping)
    changes: list[Any] = list(overrides) if is_list else [overrides]
    if not all(isinstance(change, str | Mapping) for change in changes):
        fix = 'Write {"train.seed": 3} or ["train.seed=3"].'
        raise bad_input("overrides", "this is neither a dictionary nor a list of texts", fix)

    if labels is not None:
        changes.append({"data.labels": labels})
    if tracks is not None:
        changes.append({"data.tracks": as_path(tracks, "tracks").expanduser().absolute()})
    return changes


def _own_copy(model: "Predictor | StrPath | None") -> tuple["Recogniser", "Plugins", list[Change]]:
    """Return a model that may be changed, its detector and tracker, and its device's overrides."""
    from gar.models.store import load_model
    from gar.perception.pipeline import NO_PLUGINS

    if isinstance(model, str | os.PathLike | None):
        return load_model(model), NO_PLUGINS, []
    predictor = _predictor(model)
    runtime = {"runtime.device": predictor.device, "runtime.precision": predictor.precision}
    return copy.deepcopy(predictor.model), predictor.plugins, [runtime]


def _predictor(model: object) -> "Predictor":
    from gar.predictor import Predictor

    if not isinstance(model, Predictor):
        fix = "Give a saved model, the result of gar.train, or a Predictor from gar.load."
        raise bad_input(f"the model {type(model).__name__}", "this is not a whole model", fix)
    return model
