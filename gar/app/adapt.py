"""``gar adapt``: train on most rallies, and compare the old model with the new one on the rest."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from gar.app.corrections import CORRECTIONS_FILE, Corrections
from gar.app.match import Match
from gar.app.names import TIMELINE
from gar.app.reviewed import ReviewedFolder
from gar.core.config import override_tree
from gar.core.devices import keeping_random_state
from gar.core.errors import bad_input
from gar.core.files import write_json
from gar.core.hashing import hash_of
from gar.core.outputs import Origin, OutputFolder
from gar.core.progress import notice
from gar.core.sport import SPORTS, misspelt_label
from gar.datasets.clips import Clip, Dataset, examples, is_simulated, video_steps
from gar.datasets.extraction import Extraction, ReadyClip
from gar.datasets.loader import ClipDataset
from gar.datasets.opening import open_dataset
from gar.datasets.settings import DataSettings
from gar.models.order import GAP_EDGES
from gar.models.recogniser import ModelInfo, Recogniser
from gar.models.settings import ActorSettings
from gar.models.store import MODEL_FILE, load_model, model_file
from gar.perception.passages import ball_at
from gar.predict.windows import TIME_DECIMALS
from gar.training.checkpoint import Checkpointer
from gar.training.config import TrainConfig, load_train_config
from gar.training.known_videos import add_contents, keep_split, remembered
from gar.training.losses import map_batches
from gar.training.metrics import paired_difference
from gar.training.run import train_both_phases
from gar.training.run_folder import run_folder, training_inputs
from gar.training.runtime import Runtime
from gar.training.setup import (
    TrainSetup,
    cache_filler,
    check_anyone_is_found,
    extract_together,
    fitted_to,
    training_annotations,
)

# Labelled clips in rallies. Neighbouring clips look alike, so a rally is never divided.


RallyClips = list[Clip]

LONGEST_PAUSE = GAP_EDGES[-1]
"""Seconds. Where no rallies are marked, a longer pause between two clips begins a new one."""

TIME_SLACK = 0.25
"""Seconds by which the first or the last event of a rally may have been moved since."""

HELD_OUT_SHARE = 0.25
"""Of the rallies. It leaves most corrections to learn from, and some forty events of one set."""

FEWEST_RALLIES = 4
"""With fewer, that share is less than one rally, and none is held out."""


def split_at_pauses(clips: Iterable[Clip]) -> list[RallyClips]:
    """Group clips that follow each other in one video. Those without times go by their video."""
    rallies: list[RallyClips] = []
    previous = None
    for clip in sorted(clips, key=lambda clip: (clip.video, clip.time)):
        if previous is None or _are_apart(previous, clip):
            rallies.append([])
        rallies[-1].append(clip)
        previous = clip
    return rallies


def _are_apart(earlier: Clip, later: Clip) -> bool:
    return earlier.video != later.video or later.time - earlier.time > LONGEST_PAUSE


def hold_out(
    rallies: Sequence[RallyClips],
    seed: int,
    is_known: Callable[[RallyClips], bool] = lambda _: False,
) -> tuple[list[RallyClips], list[RallyClips]]:
    """Return the rallies to learn from, and those to judge by, none of which ``is_known``."""
    if len(rallies) < FEWEST_RALLIES:
        return list(rallies), []

    count = round(HELD_OUT_SHARE * len(rallies))
    shuffled = np.random.default_rng(seed).permutation(len(rallies)).tolist()
    unknown = [index for index in shuffled if not is_known(rallies[index])]
    chosen = set(unknown[:count])
    learned = [rally for index, rally in enumerate(rallies) if index not in chosen]
    held_out = [rally for index, rally in enumerate(rallies) if index in chosen]
    return learned, held_out


def has_learned(info: ModelInfo, names: set[str], rally: RallyClips) -> bool:
    """Say whether a model has seen any of a rally. It may have seen all of the videos ``names``."""
    known = [info.videos.get(clip.content or "") for clip in rally]
    times = [time for video in known if video for time in video.learned]
    if not times:
        return rally[0].video in names
    start, end = np.nan_to_num([rally[0].time, rally[-1].time])
    return any(start - TIME_SLACK <= time <= end + TIME_SLACK for time in times)


# The rallies that an analyst has reviewed in a results folder, as clips.
#
# The players and the ball are those that the prediction found, so no detector runs again.


TRACK_SOURCE = "predicted"
"""What a clip calls boxes that were taken from a results folder."""


def reviewed_rallies(path: Path, actors: ActorSettings, data: DataSettings) -> list[RallyClips]:
    """Return each rally in which anything was changed or confirmed, with all of its events.

    Nobody may have looked at the other rallies, and a model learns nothing from its own answers.
    """
    if actors.precomputed:
        cause = "it holds boxes, and the model reads only ready-made features"
        raise bad_input(path, cause, "Give an .npz of features, or another --model.")

    folder = ReviewedFolder(path)
    match = folder.match()
    times = _reviewed_times(folder.corrections, match)
    if not times:
        fix = f"Correct or confirm some events first, with gar review {path}."
        raise bad_input(path, "no event or rally in this folder has been corrected", fix)

    rallies = _in_rallies(_clips(folder, match, actors, data), match)
    reviewed = [rally for rally in rallies if _holds_any(_span(rally, match), times)]
    if len(reviewed) < len(rallies):
        unseen = f"{len(rallies) - len(reviewed)} of {len(rallies)} rallies"
        notice(f"{path}: {unseen} are left out, as nothing in them was changed or confirmed.")
    return reviewed


def _reviewed_times(corrections: Corrections, match: Match) -> list[float]:
    """Return a time for each event and rally that the analyst has dealt with, removals included."""
    times = [(rally.start + rally.end) / 2 for rally in match.rallies if rally.checked]
    for correction in corrections.events.values():
        mark = correction.now or correction.was
        if mark is not None:
            time, _ = mark
            times.append(time)
    return times


def _clips(
    folder: ReviewedFolder, match: Match, actors: ActorSettings, data: DataSettings
) -> list[Clip]:
    """Return the window around each event, as ``gar.predict.windows`` shows it to the model."""
    prediction = match.prediction
    video = prediction.name
    players = folder.players()
    content = folder.origin().content or None
    ball = np.array(prediction.ball).reshape(-1, 3)
    video_file = None if actors.backbone is None else folder.source().path

    clips = []
    for event in match.events:
        step_times = (event.time + actors.offset_seconds).round(TIME_DECIMALS)
        tracks, _ = players.window(step_times.tolist(), actors.count)
        clip = Clip(
            name=f"{video}@{event.time:.3f}",
            video=video,
            time=event.time,
            label=event.label,
            tracks=tracks,
            aspect=prediction.width / prediction.height,
            track_source=TRACK_SOURCE,
            content=content,
        )
        if actors.ball is not None and data.ball:
            clip.ball = ball_at(ball, event.time + actors.ball.offset_seconds)
        if video_file is not None:
            clip.footage = video_steps(video_file, event.time, data, actors)
        clips.append(clip)
    return clips


def _in_rallies(clips: Sequence[Clip], match: Match) -> list[RallyClips]:
    """Group the clip of each event by the match's rallies, and those outside them by pauses."""
    marked = [[clips[index] for index in indices] for indices in match.event_indices if indices]
    outside = [clip for clip in clips if match.rally_at(clip.time) is None]
    return marked + split_at_pauses(outside)


def _span(rally: RallyClips, match: Match) -> tuple[float, float]:
    index = match.rally_at(rally[0].time)
    if index is None:
        return rally[0].time, rally[-1].time
    return match.rallies[index].start, match.rallies[index].end


def _holds_any(span: tuple[float, float], times: Sequence[float]) -> bool:
    start, end = span
    return any(start <= time <= end for time in times)


# From reviewed folders, tables and datasets to the rallies that a model can learn from.


LEARNED_SPLITS = ("train", "val")
"""A dataset's test split stays unseen, as in ``gar train``."""

END_VIEW = "seen from behind the end line, where gar does not use the model"
NOBODY = "at which no player was tracked"


def read_rallies(paths: Sequence[Path], info: ModelInfo, data: DataSettings) -> list[RallyClips]:
    """Return the rallies of all ``paths``, with the clips that the model of ``info`` can learn."""
    _refuse_repeats(paths)
    rallies = []
    source_of: dict[str, Path] = {}
    for path in paths:
        if _is_results_folder(path):
            found = reviewed_rallies(path, info.actors, data)
        else:
            found = _dataset_rallies(path, info, data)
        for clip in chain(*found):
            if clip.content and source_of.setdefault(clip.content, path) != path:
                cause = f"its video {clip.video} is also in {source_of[clip.content]}"
                raise bad_input(path, cause, "Give each video once.")
        rallies += _usable(found, info, path)
    return rallies


def _refuse_repeats(paths: Sequence[Path]) -> None:
    """A rally that is there twice could be learned and held out at once."""
    for path, count in Counter(path.resolve() for path in paths).items():
        if count > 1:
            raise bad_input(path, "it is given twice", "Give it once.")


def _is_results_folder(path: Path) -> bool:
    return (path / TIMELINE).exists() or (path / CORRECTIONS_FILE).exists()


def _dataset_rallies(path: Path, info: ModelInfo, data: DataSettings) -> list[RallyClips]:
    dataset = open_dataset(path, data, info.actors)
    dataset.check()
    add_contents(dataset)
    keep_split(dataset, info, trains=True)
    dataset.announce()
    if fitted_to(info.actors, dataset).precomputed != info.actors.precomputed:
        cause = "its features are not of the kind that the model was trained on"
        raise bad_input(path, cause, "Give another --model.")

    test_videos = sorted({clip.video for clip in dataset.clips if clip.split == "test"})
    if test_videos:
        unseen = f"its test split is left out: {examples(test_videos)}"
        notice(f"{path}: {unseen}. Set data.split to choose the videos.")
    return split_at_pauses(clip for clip in dataset.clips if clip.split in LEARNED_SPLITS)


def _usable(rallies: Sequence[RallyClips], info: ModelInfo, path: Path) -> list[RallyClips]:
    """Leave out the clips that the model has no use for, and say how many and why.

    The others are named after ``path``, since two sources can have videos of one name.
    """
    usable = []
    reasons: Counter[str] = Counter()
    for rally in rallies:
        kept = []
        for clip in rally:
            reason = _reason_to_leave_out(clip, info, path)
            if reason is None:
                kept.append(replace(clip, name=f"{path}: {clip.name}"))
            else:
                reasons[reason] += 1
        if kept:
            usable.append(kept)

    left_out = [f"{count} event(s) {reason}" for reason, count in reasons.items()]
    if not usable:
        cause = "; ".join(["it has nothing to learn from", *left_out])
        fix = "Give events that are seen from the side, and have the model's labels."
        if NOBODY in reasons:
            fix = "Check that its tracks show the players, or run gar predict again."
        raise bad_input(path, cause, fix)
    for phrase in left_out:
        notice(f"{path}: left out {phrase}.")
    return usable


def _reason_to_leave_out(clip: Clip, info: ModelInfo, path: Path) -> str | None:
    if clip.label in info.labels:
        shows_nobody = clip.tracks is not None and not clip.tracks.visible.any()
        return NOBODY if shows_nobody else None
    if clip.label in SPORTS[info.sport].view_labels(info.labels, "end"):
        return END_VIEW

    meant = misspelt_label(clip.label, info.labels)
    if meant is not None:
        cause = f"the model has no label '{clip.label}'"
        raise bad_input(path, cause, f"Did you mean '{meant}'?", clip.line)
    return f"labelled '{clip.label}', which the model does not know"


# Whether the adapted model is the better one, going by the rallies that it has not seen.


SIGNIFICANCE = 0.05
"""A gain with a larger p is reported as one that may be chance."""

FEWEST_EVENTS = 20
"""With fewer held out, one event is worth over five points, and neither model is called better."""

REVIEW_MORE = "Review more rallies, and keep the old model until then."


def is_right(model: Recogniser, data: ClipDataset, runtime: Runtime) -> np.ndarray:
    """Say for each clip whether the model gives it its label."""
    if not len(data):
        return np.zeros(0, bool)
    model.to(runtime.device)
    logits = map_batches(lambda batch, _: model.logits(batch), data, runtime)
    return logits.argmax(1) == data.targets


def judge(
    before: np.ndarray, after: np.ndarray, rallies: Sequence[int], given: int = 0
) -> dict[str, Any]:
    """Compare two models on the held-out events. The keys are those of ``gar adapt --json``.

    Arguments:
        before: Whether the old model has each event right, ``[S]``.
        after: Whether the new one has.
        rallies: The number of each event's rally, which is the unit of the test.
        given: How many rallies there were in all.
    """
    if not len(rallies):
        reason = f"With fewer than {FEWEST_RALLIES} rallies none is held out"
        if given >= FEWEST_RALLIES:
            reason = "No rally is left that the old model has not learned"
        verdict = f"{reason}, so it is not known which model is better. {REVIEW_MORE}"
        return {"before": None, "after": None, "p": None, "better": None, "verdict": verdict}

    gains = after.astype(int) - before.astype(int)
    p = paired_difference(gains, [str(rally) for rally in rallies]).p
    better, verdict = _verdict(int(gains.sum()), len(gains), p)
    scores = {"before": _score(before), "after": _score(after)}
    return {**scores, "p": p, "better": better, "verdict": verdict}


def _score(are_right: np.ndarray) -> dict[str, Any]:
    return {"right": int(are_right.sum()), "accuracy": 100 * float(are_right.mean())}


def _verdict(gain: int, events: int, p: float) -> tuple[str | None, str]:
    """Return which model to use, and the same in words. A tie goes to the old one."""
    if gain < 0:
        return "old", f"The old model is better, by {-gain} of {events} events. Keep it."
    if gain == 0:
        return "old", "The old model is as good as the new one. Keep it."

    ahead = f"The new model is ahead by {gain} of {events} events"
    if events < FEWEST_EVENTS:
        return None, f"{ahead}, but they are too few to judge by. {REVIEW_MORE}"
    if p > SIGNIFICANCE:
        return "new", f"{ahead}, which may be chance (p = {p:.2g})."
    return "new", f"{ahead}, which is unlikely to be chance (p = {p:.2g})."


PRESET = "adapt"

FORMAT = "gar-adaptation"
VERSION = 1
REPORT_FILE = "adaptation.json"

FIXED_SECTIONS = ("actors", "model")
"""These sections of a config are the old model's own."""


def adapt(
    sources: Sequence[Path], out: Path, overrides: Sequence[str] = (), overwrite: bool = False
) -> dict[str, Any]:
    """Adapt the model ``train.init`` into the run folder ``out``, and return the report.

    The saved model is the one that was measured, so it has not learned the held-out rallies.
    """
    config = _load_config(overrides)
    old_model = load_model(config.train.init)
    config = config.model_copy(update={"data": _data_settings(config.data, old_model.info)})
    runtime = Runtime(config.runtime)

    rallies = read_rallies(sources, old_model.info, config.data)
    setup = _setup(config, old_model, rallies, sources[0])
    clips = setup.dataset.clips

    files = [*sources, model_file(config.train.init)]
    report_folder = OutputFolder(out, Origin(command="adapt"), [REPORT_FILE], files)
    report_folder.check(overwrite)
    identity = hash_of([(clip.name, clip.label, clip.split) for clip in clips])
    inputs = training_inputs(setup, clips)
    holding = run_folder(out, config, identity, inputs, files, runtime, overwrite, resume=False)
    with holding as training, keeping_random_state():
        assert training is not None  # a finished run has been refused
        extraction = _extract(setup, runtime)
        if runtime.is_main:
            training.begin()
        runtime.wait_for_everyone()
        with closing(Checkpointer(runtime, training.work)) as checkpointer:
            new_model = _train(setup, extraction, checkpointer)

        models = {"model": str(out / MODEL_FILE), "old_model": config.train.init}
        report = models | _report(old_model, new_model, rallies, extraction, runtime)
        if runtime.is_main:
            training.finish(new_model)
            with report_folder.replacing() as staging:
                write_json(staging / REPORT_FILE, {"format": FORMAT, "version": VERSION} | report)
    return report


def _load_config(overrides: Sequence[str]) -> TrainConfig:
    for section in override_tree(overrides):
        if section in FIXED_SECTIONS:
            cause = f"the keys under '{section}' are those of the model that is adapted"
            raise bad_input("the overrides", cause, "Change only data, train and runtime.")
    config = load_train_config(PRESET, overrides)
    if not config.train.init:
        raise bad_input("train.init", "it names no model to adapt", "Leave it out.")
    return config


def _data_settings(data: DataSettings, info: ModelInfo) -> DataSettings:
    """Read datasets with the model's sport and its set of labels, unless the user chooses."""
    inherited = {"sport": info.sport, "labels": info.data.get("labels", data.labels)}
    unset = {key: value for key, value in inherited.items() if key not in data.model_fields_set}
    return data.model_copy(update=unset)


def _setup(
    config: TrainConfig, old_model: Recogniser, rallies: Sequence[RallyClips], path: Path
) -> TrainSetup:
    """Make one dataset of the rallies, whose val split is those that are held out."""
    info = old_model.info
    # A simulated dataset only borrows the numbers of real videos.
    names = info.trained_on_by_name if is_simulated(path) == info.simulated else set()
    learned, held_out = hold_out(rallies, config.train.seed, partial(has_learned, info, names))
    dataset = Dataset(path, labels=info.labels, sport=SPORTS[info.sport])
    dataset.clips += [replace(clip, split="train") for clip in chain(*learned)]
    dataset.clips += [replace(clip, split="val") for clip in chain(*held_out)]
    if not config.train.augment.flip:
        info = info.model_copy(update={"mirror": None})
    return TrainSetup(config, dataset, info, old_model)


def _extract(setup: TrainSetup, runtime: Runtime) -> Extraction:
    flips = setup.info.mirror is not None
    filler = cache_filler(setup.new_model(), setup.config.data, runtime, flips=flips)
    extraction = extract_together(filler, setup.dataset.clips, runtime)
    if not _of_split(extraction, "train"):
        cause = f"it has no usable clips to learn from{extraction.first_failure}"
        raise bad_input(setup.dataset.path, cause, "Check that its videos can be read.")
    check_anyone_is_found(extraction, "train", setup.info, setup.dataset.path)
    return extraction


def _train(setup: TrainSetup, extraction: Extraction, checkpointer: Checkpointer) -> Recogniser:
    """Return the new model. It says of itself all that the old one did, and what it has seen."""
    assert setup.start is not None
    learned = _of_split(extraction, "train")
    epochs = setup.config.train.classifier.epochs
    model = train_both_phases(setup, extraction.cache, checkpointer, "final", learned, [], epochs)

    old_info = setup.start.info
    clips = [ready.clip for ready in learned]
    seen = {
        **remembered(old_info, [], clips),
        "annotations": training_annotations(setup.config, old_info, clips, old_info),
    }
    model.info = setup.info.model_copy(update=seen)
    return model


def _report(
    old_model: Recogniser,
    new_model: Recogniser,
    rallies: Sequence[RallyClips],
    extraction: Extraction,
    runtime: Runtime,
) -> dict[str, Any]:
    """Count what was learned and held out, and compare the two models on the latter."""
    rally_of = {clip.name: number for number, rally in enumerate(rallies) for clip in rally}
    learned = _of_split(extraction, "train")
    held_out = _of_split(extraction, "val")
    learned_rallies = [rally_of[ready.clip.name] for ready in learned]
    held_out_rallies = [rally_of[ready.clip.name] for ready in held_out]

    info = old_model.info
    data = ClipDataset(held_out, info.actors, info.labels, extraction.cache)
    before = is_right(old_model, data, runtime)
    after = is_right(new_model, data, runtime)
    return {
        "learned": {"rallies": len(set(learned_rallies)), "events": len(learned)},
        "held_out": {"rallies": len(set(held_out_rallies)), "events": len(held_out)},
        **judge(before, after, held_out_rallies, len(rallies)),
    }


def _of_split(extraction: Extraction, split: str) -> list[ReadyClip]:
    return [ready for ready in extraction.ready if ready.clip.split == split]
