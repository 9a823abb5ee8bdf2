"""``gar adapt``: train on most rallies, and compare the old model with the new one on the rest.

The reader learns reviewed folders that have the ball, and the classifier of clips any other source.
Neighbouring clips look alike, so a rally is never divided between the two.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from gar.app.corrections import CORRECTIONS_FILE
from gar.app.lessons import is_read_rightly, reviewed_recording
from gar.app.match import Match
from gar.app.names import TIMELINE
from gar.app.reviewed import ReviewedFolder
from gar.core.config import Overrides, override_tree
from gar.core.devices import keeping_random_state
from gar.core.errors import bad_input
from gar.core.files import write_json
from gar.core.outputs import Origin, OutputFolder
from gar.core.progress import notice
from gar.core.sport import SPORTS, misspelt_label
from gar.datasets.clips import Clip, Dataset, examples, is_simulated, video_steps
from gar.datasets.extraction import Extraction
from gar.datasets.loader import ClipDataset
from gar.datasets.opening import open_dataset
from gar.datasets.settings import DataSettings
from gar.models.order import GAP_EDGES
from gar.models.recogniser import ModelInfo, Recogniser
from gar.models.settings import ActorSettings
from gar.models.store import MODEL_FILE, load_model, model_file
from gar.perception.passages import ball_at
from gar.predict.windows import TIME_DECIMALS
from gar.training.config import TrainConfig, load_train_config
from gar.training.known_videos import add_contents, keep_split, remembered
from gar.training.losses import map_batches
from gar.training.metrics import paired_difference
from gar.training.reading import train_reader
from gar.training.run import of_split, train_model
from gar.training.run_folder import RunFolder, RunRecord
from gar.training.runtime import Runtime
from gar.training.setup import (
    TrainSetup,
    cache_filler,
    check_anyone_is_found,
    extract_together,
    fitted_to,
    training_annotations,
)
from gar.volleyball.sights import Sights
from gar.volleyball.sport import is_point

FORMAT = "gar-adaptation"
VERSION = 1
REPORT_FILE = "adaptation.json"

HELD_OUT_SHARE = 0.25
"""Of the rallies. It leaves most corrections to learn from, and some forty events of one set."""

FEWEST_RALLIES = 4
"""With fewer, that share is less than one rally, and none is held out."""

FEWEST_EVENTS = 20
"""With fewer held out, one event is worth over five points, and neither model is called better."""

Rally = list[Clip]
Taught = tuple[Recogniser, list[Clip], list[Clip], np.ndarray, np.ndarray]
"""The new model, the events that it has learned, those held out, and which of those the old and
the new model have right."""


def adapt(
    sources: Sequence[Path], out: Path, overrides: Overrides = (), overwrite: bool = False
) -> dict[str, Any]:
    """Adapt the model ``train.init`` into the run folder ``out``, and return the report.

    The saved model is the one that was measured, so it has not learned the held-out rallies.
    """
    config, old = _config_and_model(overrides)
    runtime = Runtime(config.runtime)
    reader = old.reader
    old.set_reader(None)  # the classifier of clips and the reader are trained apart
    folders = _folders_for_reader(sources, old.info)
    if not folders:
        config = config.model_copy(update={"reader": None})
    rallies = read_rallies(sources, old.info, config.data, for_reader=bool(folders))
    setup = replace(_setup(config, old, rallies, sources[0]), start_reader=reader)

    files = [*sources, model_file(config.train.init)]
    report_folder = OutputFolder(out, Origin(command="adapt"), [REPORT_FILE], files)
    report_folder.check(overwrite)
    run = RunFolder(out, RunRecord.of(config, setup, setup.dataset.clips), files, runtime)
    with run.locked(overwrite, resume=False), keeping_random_state():
        if folders:
            new, learned, held_out, before, after = _teach_reader(setup, folders, run)
        else:
            new, learned, held_out, before, after = _teach_classifier(setup, run)

        # The new model says of itself all that the old one did, and what it has seen.
        seen = remembered(old.info, [], learned)
        seen["annotations"] = training_annotations(config, old.info, learned, old.info)
        new.info = new.info.model_copy(update=seen)

        rally_of = {clip.name: number for number, rally in enumerate(rallies) for clip in rally}
        learned_rallies = {rally_of[clip.name] for clip in learned}
        judged = [rally_of[clip.name] for clip in held_out]
        report = {
            "model": str(out / MODEL_FILE),
            "old_model": config.train.init,
            "learned": {"rallies": len(learned_rallies), "events": len(learned)},
            "held_out": {"rallies": len(set(judged)), "events": len(held_out)},
            **judge(before, after, judged, len(rallies)),
        }
        run.finish(new)
        if runtime.is_main:
            with report_folder.replacing() as staging:
                write_json(staging / REPORT_FILE, {"format": FORMAT, "version": VERSION} | report)
    return report


def _teach_classifier(setup: TrainSetup, run: RunFolder) -> Taught:
    old = setup.start
    assert old is not None
    extraction = _extract(setup, run.runtime)
    learned = of_split(extraction, "train")
    held_out = of_split(extraction, "val")
    epochs = setup.config.train.classifier.epochs
    with run.checkpointing() as checkpointer:
        new = train_model("final", setup, learned, [], epochs, extraction.cache, checkpointer)
    new.set_reader(setup.start_reader)

    data = ClipDataset(held_out, old.info.actors, old.info.labels, extraction.cache)
    before, after = (is_right(model, data, run.runtime) for model in (old, new))
    return new, [each.clip for each in learned], [each.clip for each in held_out], before, after


def _teach_reader(setup: TrainSetup, folders: Sequence[ReviewedFolder], run: RunFolder) -> Taught:
    def clips_of(folder: ReviewedFolder, split: str) -> list[Clip]:
        own = (clip for clip in setup.dataset.clips if clip.name.startswith(f"{folder.path}: "))
        return [clip for clip in own if clip.split == split]

    learned = [clips_of(folder, "train") for folder in folders]
    held_out = [clips_of(folder, "val") for folder in folders]
    recordings = []
    for folder, clips in zip(folders, learned, strict=True):
        recordings.append(reviewed_recording(folder, [clip.time for clip in clips]))

    old_reader = setup.start_reader or setup.dataset.sport.reader()
    new = setup.new_model()
    new_reader = deepcopy(old_reader)
    new.set_reader(new_reader)
    assert setup.config.reader is not None
    with run.checkpointing() as checkpointer:
        train_reader(new, Sights(setup.config.reader, recordings), setup.config, checkpointer)

    scores = []
    for reader in (old_reader, new_reader):
        pairs = zip(folders, held_out, strict=True)
        right = [is_read_rightly(reader, folder, [c.time for c in own]) for folder, own in pairs]
        scores.append(np.concatenate(right))
    return new, list(chain(*learned)), list(chain(*held_out)), scores[0], scores[1]


def _folders_for_reader(sources: Sequence[Path], info: ModelInfo) -> list[ReviewedFolder]:
    """Return the sources if the reader is to learn them, which needs each one's ball."""
    is_read = SPORTS[info.sport].reader() and SPORTS[info.sport].rally_decoder(info.labels)
    if info.by_players or not is_read or not all((path / TIMELINE).exists() for path in sources):
        return []
    folders = [ReviewedFolder(path) for path in sources]
    return folders if all(folder.match().prediction.ball for folder in folders) else []


def _config_and_model(overrides: Overrides) -> tuple[TrainConfig, Recogniser]:
    for section in override_tree(overrides):
        if section in ("actors", "model"):
            cause = f"the keys under '{section}' are those of the model that is adapted"
            raise bad_input("the overrides", cause, "Change only data, train, reader and runtime.")
    config = load_train_config("adapt-reader", overrides)
    if not config.train.init:
        raise bad_input("train.init", "it names no model to adapt", "Leave it out.")
    model = load_model(config.train.init)

    # Datasets are read with the model's sport and its set of labels, unless the user chooses.
    data = config.data
    inherited = {"sport": model.info.sport, "labels": model.info.data.get("labels", data.labels)}
    unset = {key: value for key, value in inherited.items() if key not in data.model_fields_set}
    return config.model_copy(update={"data": data.model_copy(update=unset)}), model


def _setup(
    config: TrainConfig, old: Recogniser, rallies: Sequence[Rally], path: Path
) -> TrainSetup:
    """Make one dataset of the rallies, whose val split is those that are held out."""
    info = old.info
    # A simulated dataset only borrows the numbers of real videos.
    names = info.trained_on_by_name if is_simulated(path) == info.simulated else set()
    learned, held_out = hold_out(rallies, config.train.seed, partial(_has_learned, info, names))
    dataset = Dataset(path, labels=info.labels, sport=SPORTS[info.sport])
    dataset.clips += [replace(clip, split="train") for clip in chain(*learned)]
    dataset.clips += [replace(clip, split="val") for clip in chain(*held_out)]
    if not config.train.augment.flip:
        info = info.model_copy(update={"mirror": None})
    return TrainSetup(config, dataset, info, old)


def _extract(setup: TrainSetup, runtime: Runtime) -> Extraction:
    """Put the clips' actors in the cache. The detector's memory is free again once this returns."""
    filler = cache_filler(setup.new_model(), setup.config.data, runtime, flips=setup.flips)
    extraction = extract_together(filler, setup.dataset.clips, runtime)
    if not of_split(extraction, "train"):
        cause = f"it has no usable clips to learn from{extraction.first_failure}"
        raise bad_input(setup.dataset.path, cause, "Check that its videos can be read.")
    check_anyone_is_found(extraction, "train", setup.info, setup.dataset.path)
    return extraction


def hold_out(
    rallies: Sequence[Rally], seed: int, is_known: Callable[[Rally], bool] = lambda _: False
) -> tuple[list[Rally], list[Rally]]:
    """Return the rallies to learn from, and those to judge by, none of which ``is_known``."""
    if len(rallies) < FEWEST_RALLIES:
        return list(rallies), []
    shuffled = np.random.default_rng(seed).permutation(len(rallies)).tolist()
    unknown = [index for index in shuffled if not is_known(rallies[index])]
    chosen = set(unknown[: round(HELD_OUT_SHARE * len(rallies))])
    learned = [rally for index, rally in enumerate(rallies) if index not in chosen]
    return learned, [rallies[index] for index in sorted(chosen)]


def _has_learned(info: ModelInfo, names: set[str], rally: Rally) -> bool:
    """Say whether a model has seen any of a rally. It may have seen all of the videos ``names``."""
    known = [info.videos.get(clip.content or "") for clip in rally]
    times = [time for video in known if video for time in video.learned]
    if not times:
        return rally[0].video in names
    slack = 0.25  # seconds by which the first or the last event may have been moved since
    start, end = np.nan_to_num([rally[0].time, rally[-1].time])
    return any(start - slack <= time <= end + slack for time in times)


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
    """Compare two models by whether each has each held-out event right. A tie goes to the old one.

    ``rallies`` numbers each event's rally, which is the unit of the test. So many were ``given``
    in all. The keys of the result are those of ``gar adapt --json``.
    """
    review_more = "Review more rallies, and keep the old model until then."
    if not len(rallies):
        reason = f"With fewer than {FEWEST_RALLIES} rallies none is held out"
        if given >= FEWEST_RALLIES:
            reason = "No rally is left that the old model has not learned"
        verdict = f"{reason}, so it is not known which model is better. {review_more}"
        return {"before": None, "after": None, "p": None, "better": None, "verdict": verdict}

    gains = after.astype(int) - before.astype(int)
    gain = int(gains.sum())
    p = paired_difference(gains, [str(rally) for rally in rallies]).p
    ahead = f"The new model is ahead by {gain} of {len(gains)} events"
    better: str | None = "old"
    if gain < 0:
        verdict = f"The old model is better, by {-gain} of {len(gains)} events. Keep it."
    elif gain == 0:
        verdict = "The old model is as good as the new one. Keep it."
    elif len(gains) < FEWEST_EVENTS:
        better = None
        verdict = f"{ahead}, but they are too few to judge by. {review_more}"
    else:
        better = "new"
        odds = "may be" if p > 0.05 else "is unlikely to be"
        verdict = f"{ahead}, which {odds} chance (p = {p:.2g})."

    scores = {
        name: {"right": int(right.sum()), "accuracy": 100 * float(right.mean())}
        for name, right in (("before", before), ("after", after))
    }
    return {**scores, "p": p, "better": better, "verdict": verdict}


def read_rallies(
    paths: Sequence[Path], info: ModelInfo, data: DataSettings, for_reader: bool = False
) -> list[Rally]:
    """Return the rallies of reviewed folders, tables and datasets that this model can learn."""
    # A rally that is there twice could be learned and held out at once.
    for path, count in Counter(path.resolve() for path in paths).items():
        if count > 1:
            raise bad_input(path, "it is given twice", "Give it once.")

    rallies = []
    source_of: dict[str, Path] = {}
    for path in paths:
        if (path / TIMELINE).exists() or (path / CORRECTIONS_FILE).exists():
            found = _reviewed_rallies(path, info.actors, data)
        else:
            found = _dataset_rallies(path, info, data)
        for clip in chain(*found):
            if clip.content and source_of.setdefault(clip.content, path) != path:
                cause = f"its video {clip.video} is also in {source_of[clip.content]}"
                raise bad_input(path, cause, "Give each video once.")
        if for_reader:
            found = _touches_in_rallies(found, ReviewedFolder(path).match())
        labels = SPORTS[info.sport].result_labels(info.labels) if for_reader else info.labels
        rallies += _usable(found, labels, info, path)
    return rallies


def _touches_in_rallies(rallies: Sequence[Rally], match: Match) -> list[Rally]:
    """The reader learns a point as its rally's winner, and a touch only as part of a rally."""
    marked = [rally for rally in rallies if match.rally_at(rally[0].time) is not None]
    return [[clip for clip in rally if not is_point(clip.label)] for rally in marked]


def _reviewed_rallies(path: Path, actors: ActorSettings, data: DataSettings) -> list[Rally]:
    """Return each rally in which anything was changed or confirmed, with all of its events.

    Nobody may have looked at the other rallies, and a model learns nothing from its own answers.
    """
    if actors.precomputed:
        cause = "it holds boxes, and the model reads only ready-made features"
        raise bad_input(path, cause, "Give an .npz of features, or another --model.")

    folder = ReviewedFolder(path)
    match = folder.match()
    marks = [change.now or change.was for change in folder.corrections.events.values()]
    times = [mark[0] for mark in marks if mark is not None]
    times += [(rally.start + rally.end) / 2 for rally in match.rallies if rally.checked]
    if not times:
        fix = f"Correct or confirm some events first, with gar review {path}."
        raise bad_input(path, "no event or rally in this folder has been corrected", fix)

    clips = _event_clips(folder, match, actors, data)
    rallies = [[clips[index] for index in indices] for indices in match.event_indices if indices]
    rallies += split_at_pauses(clip for clip in clips if match.rally_at(clip.time) is None)
    reviewed = []
    for rally in rallies:
        marked = match.rally_at(rally[0].time)
        start = rally[0].time if marked is None else match.rallies[marked].start
        end = rally[-1].time if marked is None else match.rallies[marked].end
        if any(start <= time <= end for time in times):
            reviewed.append(rally)
    if len(reviewed) < len(rallies):
        unseen = f"{len(rallies) - len(reviewed)} of {len(rallies)} rallies"
        notice(f"{path}: {unseen} are left out, as nothing in them was changed or confirmed.")
    return reviewed


def _event_clips(
    folder: ReviewedFolder, match: Match, actors: ActorSettings, data: DataSettings
) -> list[Clip]:
    """Return the window around each event as prediction saw it, so that no detector runs again."""
    prediction = match.prediction
    players = folder.players()
    content = folder.origin().content or None
    ball = np.array(prediction.ball).reshape(-1, 3)
    video_file = None if actors.backbone is None else folder.source().path

    clips = []
    for event in match.events:
        step_times = (event.time + actors.offset_seconds).round(TIME_DECIMALS)
        tracks, _ = players.window(step_times.tolist(), actors.count)
        clip = Clip(
            name=f"{prediction.name}@{event.time:.3f}",
            video=prediction.name,
            time=event.time,
            label=event.label,
            tracks=tracks,
            aspect=prediction.width / prediction.height,
            track_source="predicted",
            content=content,
        )
        if actors.ball is not None and data.ball:
            clip.ball = ball_at(ball, event.time + actors.ball.offset_seconds)
        if video_file is not None:
            clip.footage = video_steps(video_file, event.time, data, actors)
        clips.append(clip)
    return clips


def _dataset_rallies(path: Path, info: ModelInfo, data: DataSettings) -> list[Rally]:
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
    return split_at_pauses(clip for clip in dataset.clips if clip.split in ("train", "val"))


def split_at_pauses(clips: Iterable[Clip], longest_pause: float = GAP_EDGES[-1]) -> list[Rally]:
    """Group clips that follow each other in one video. Those without times go by their video."""
    rallies: list[Rally] = []
    for clip in sorted(clips, key=lambda clip: (clip.video, clip.time)):
        last = rallies[-1][-1] if rallies else None
        if last is None or last.video != clip.video or clip.time - last.time > longest_pause:
            rallies.append([])
        rallies[-1].append(clip)
    return rallies


def _usable(
    rallies: Sequence[Rally], labels: list[str], info: ModelInfo, path: Path
) -> list[Rally]:
    """Leave out the clips that the model has no use for, and say how many and why.

    The others are named after ``path``, since two sources can have videos of one name.
    """
    nobody = "at which no player was tracked"
    reasons: Counter[str] = Counter()
    usable = []
    for rally in rallies:
        kept = []
        for clip in rally:
            if clip.label not in labels:
                reasons[_why_unknown(clip, info, path)] += 1
            elif clip.tracks is not None and not clip.tracks.visible.any():
                reasons[nobody] += 1
            else:
                kept.append(replace(clip, name=f"{path}: {clip.name}"))
        if kept:
            usable.append(kept)

    left_out = [f"{count} event(s) {reason}" for reason, count in reasons.items()]
    if not usable:
        cause = "; ".join(["it has nothing to learn from", *left_out])
        fix = "Give the touches of whole rallies, with the model's labels."
        if nobody in reasons:
            fix = "Check that its tracks show the players, or run gar predict again."
        raise bad_input(path, cause, fix)
    for phrase in left_out:
        notice(f"{path}: left out {phrase}.")
    return usable


def _why_unknown(clip: Clip, info: ModelInfo, path: Path) -> str:
    """Say why the model lacks a clip's label, and refuse one that is only misspelt."""
    if clip.label in SPORTS[info.sport].view_labels(info.labels, "end"):
        return "seen from behind the end line, which is learned only together with the ball"
    meant = misspelt_label(clip.label, info.labels)
    if meant is not None:
        cause = f"the model has no label '{clip.label}'"
        raise bad_input(path, cause, f"Did you mean '{meant}'?", clip.line)
    return f"labelled '{clip.label}', which the model does not know"
