"""All that comes before the first step: an untrained model, and its clips' actors in the cache."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from gar.core.config import validate
from gar.core.devices import announce_device, keeping_random_state, seed_cpu
from gar.core.errors import bad_input
from gar.core.progress import notice
from gar.core.sport import SPORTS, misspelt_label
from gar.datasets.clips import Clip, Dataset, examples
from gar.datasets.extraction import BallFinder, CacheFiller, Extraction
from gar.datasets.opening import EVERY_SPLIT, in_split, mirror_indices, open_dataset
from gar.datasets.settings import DataSettings
from gar.datasets.table import TABLE_SUFFIXES
from gar.models.backbone import AppearanceExtractor
from gar.models.reader import Reader
from gar.models.recogniser import ModelInfo, Recogniser
from gar.models.settings import ActorSettings
from gar.models.store import load_model
from gar.perception.pipeline import NO_PLUGINS, Plugins
from gar.perception.settings import AUTO, EVERYONE
from gar.perception.tracks import NO_ACTION
from gar.training.config import TrainConfig
from gar.training.known_videos import add_contents, keep_split
from gar.training.runtime import Runtime


@dataclass(frozen=True)
class TrainSetup:
    """A dataset, and all that is needed to build fresh models for it."""

    config: TrainConfig  # as the user gave it
    dataset: Dataset  # with the clips of every split
    info: ModelInfo  # the settings and the labels of the model to be trained
    start: Recogniser | None  # the model that train.init names, but for its reader
    start_reader: Reader | None = None

    @classmethod
    def make(cls, config: TrainConfig, data: Path) -> "TrainSetup":
        """Read the dataset at ``data``, and settle the model's sport, labels and shapes."""
        start = load_model(config.train.init) if config.train.init else None
        reader = start.reader if start else None
        if start:
            start.set_reader(None)
        old = start.info if start else None
        if old and "model" in config.model_fields_set:
            notice(f"The architecture is that of {config.train.init}, and not the config's.")
        dataset = _open(config, data, old)
        actors = _actor_settings(config, dataset, old)
        if old:
            check_fits(old, dataset, "train.init", "Train without train.init.")
        else:
            actors = fitted_to(actors, dataset)

        # The model is tested with these. A table has one set of labels, so it chooses no set.
        reading = config.data.model_dump(mode="json", exclude={"ball", "cache", "sport"})
        is_table = data.suffix.lower() in TABLE_SUFFIXES
        if old and is_table and "labels" not in config.data.model_fields_set:
            reading["labels"] = old.data.get("labels", reading["labels"])

        labels = _labels(dataset, old)
        flips = config.train.augment.flip and not actors.precomputed
        info = ModelInfo(
            actors=actors,
            model=old.model if old else config.model,
            by_players=bool(old and old.by_players),
            labels=labels,
            sport=dataset.sport.name,
            mirror=_mirror(labels, dataset, old) if flips else None,
            data=reading,
            arrays=dataset.arrays,
        )
        return cls(config, dataset, info, start, reader)

    @property
    def flips(self) -> bool:
        return self.info.mirror is not None

    def new_model(self) -> Recogniser:
        """Return a seeded model, with the pretrained backbone or the weights of ``train.init``."""
        with keeping_random_state():
            seed_cpu(self.config.train.seed)
            model = Recogniser(self.info)
            if self.start is None:
                if model.describer.backbone is not None:
                    model.describer.backbone.load_pretrained()
                return model

        weights = self.start.state_dict()
        if self.start.info.labels != self.info.labels:  # the layer that gives logits stays new
            for name, fresh in model.state_dict().items():
                if ".classify." in name or weights[name].shape != fresh.shape:
                    weights[name] = fresh
        model.load_state_dict(weights)
        return model


def _open(config: TrainConfig, path: Path, start: ModelInfo | None) -> Dataset:
    """Read the dataset. If ``start`` knows all of its labels, it is taken to be of that sport."""
    actors = start.actors if start else config.actors
    dataset = open_dataset(path, config.data, actors)
    if start and config.data.sport is None and start.sport != dataset.sport.name:
        spelt = map(SPORTS[start.sport].spell, dataset.labels)
        if set(spelt) <= set(start.labels):
            data = config.data.model_copy(update={"sport": start.sport})
            dataset = open_dataset(path, data, actors)
    dataset.check()
    add_contents(dataset)
    if start:
        keep_split(dataset, start, trains=True)
        _refuse_misspelt_labels(dataset, start, intended=config.data.merge.values())
    dataset.announce()
    return dataset


def _refuse_misspelt_labels(dataset: Dataset, start: ModelInfo, intended: Iterable[str]) -> None:
    """Refuse a label that is nearly one of ``start``, since a new label resets the last layer."""
    unchecked = set(dataset.labels) - set(map(dataset.sport.spell, intended))
    for clip in dataset.clips:
        meant = misspelt_label(clip.label, start.labels) if clip.label in unchecked else None
        if meant is not None:
            cause = f"the label '{clip.label}' is unknown to the model that training starts from"
            declaration = f"data.merge={{{clip.label}: {clip.label}}}"
            fix = f"Did you mean '{meant}'? If it is a new label, pass \"{declaration}\"."
            raise bad_input(dataset.path, cause, fix, clip.line)
        unchecked.discard(clip.label)


def _actor_settings(
    config: TrainConfig, dataset: Dataset, start: ModelInfo | None
) -> ActorSettings:
    """Return those of ``start`` if there is one. The config may still choose another detector."""
    actors = start.actors if start else config.actors
    detector = actors.detector
    if not config.keeps_detector_of_init:
        detector = config.actors.detector
        if start and start.actors.detector.players == EVERYONE and detector.players == AUTO:
            detector = detector.model_copy(update={"players": EVERYONE})
    elif start and start.sport != dataset.sport.name and detector.players == start.sport:
        detector = detector.model_copy(update={"players": AUTO})
    return actors.model_copy(update={"detector": detector.for_sport(dataset.sport)})


def fitted_to(actors: ActorSettings, dataset: Dataset) -> ActorSettings:
    """Return the settings of a new model. A dataset of arrays decides its shapes and its inputs."""
    if not dataset.is_arrays:
        if actors.precomputed or not (actors.geometry or actors.backbone):
            cause = "this dataset has no ready-made features, and the model reads nothing else"
            fix = (
                "Give an .npz of features, or use a model with actors.geometry or actors.backbone."
            )
            raise bad_input(dataset.path, cause, fix)
        if actors.ball is not None and actors.ball.fps < 10:
            cause = "so few points a second do not show how a ball flies"
            raise bad_input(f"actors.ball.fps={actors.ball.fps:g}", cause, "Give 10 or more.")
        return actors

    clip = dataset.clips[0]
    shapes = _shapes(clip)
    if clip.tracks is None:
        return ActorSettings(**shapes, geometry=False)

    ball = None
    if clip.ball is not None:
        is_at_steps = len(clip.ball) == shapes["frames"]
        fps = actors.ball.fps if actors.ball else actors.fps
        ball = {"frames": len(clip.ball), "fps": 1 / actors.step_seconds if is_at_steps else fps}
    geometry = actors.geometry or clip.features is None
    tree = actors.model_dump() | shapes | {"geometry": geometry, "backbone": None, "ball": ball}
    return validate(ActorSettings, tree, dataset.path, "Change the arrays, or actors.stride.")


def _shapes(clip: Clip) -> dict[str, Any]:
    """Return the keys of ``actors`` that a clip of arrays settles."""
    if clip.features is None:
        assert clip.tracks is not None
        steps, count, size = *clip.tracks.visible.shape, 0
    else:
        steps, count, size = clip.features.shape
    return {"frames": steps, "count": count, "precomputed": size}


def check_fits(info: ModelInfo, dataset: Dataset, model: str, fix: str) -> None:
    """Refuse a dataset that lacks what a trained ``model`` reads, or has it in other shapes."""
    actors = info.actors
    clip = dataset.clips[0]
    found = _shapes(clip) if dataset.is_arrays else {"precomputed": 0}
    wanted = {key: getattr(actors, key) for key in found}
    if dataset.is_arrays and actors.ball is not None and clip.ball is not None:
        found["ball.frames"] = len(clip.ball)
        wanted["ball.frames"] = actors.ball.frames

    differing = [key for key in found if wanted[key] != found[key]]
    faults = [f"actors.{key}={wanted[key]}, and not {found[key]}" for key in differing]
    if faults:
        lacking = [name for name in ("features", "poses") if name not in dataset.arrays]
        faults[:0] = [f"the array '{name}'" for name in lacking if name in info.arrays]
    if dataset.is_arrays and actors.reads_boxes and clip.tracks is None:
        faults.append("boxes")
    if dataset.is_arrays and actors.backbone is not None:
        faults.append("frames")
    if faults:
        cause = f"its features are not those that {model} was trained on: it needs {faults[0]}"
        raise bad_input(dataset.path, cause, fix)


def _labels(dataset: Dataset, start: ModelInfo | None) -> list[str]:
    if start and set(dataset.labels) <= set(start.labels):
        return start.labels
    if len(dataset.labels) < 2:
        cause = f"all its clips have the label '{dataset.labels[0]}'"
        raise bad_input(dataset.path, cause, "Add clips of another label.")
    if start:
        new_labels = [label for label in dataset.labels if label not in start.labels]
        notice(f"The model gets a new last layer, as it does not know {examples(new_labels)}.")
    return dataset.labels


def _mirror(labels: list[str], dataset: Dataset, start: ModelInfo | None) -> list[int] | None:
    """Return the index of each label's mirror image, or None if clips cannot be flipped."""
    inherited = []
    if start and start.mirror and start.labels == labels:
        inherited = [(labels[own], labels[partner]) for own, partner in enumerate(start.mirror)]
    mirror = mirror_indices(labels, inherited + dataset.mirror)
    if mirror is None:
        notice(
            "Clips are not flipped: a label names a side, "
            "and data.mirror gives it no partner in the data."
        )
    return mirror


def fill_cache(config: TrainConfig, data: Path, shard: str | None = None) -> dict[str, Any]:
    """``gar extract``: extract every clip that is in a split, or part I of N for ``"I/N"``."""
    parsed = re.fullmatch(r"(?P<part>[0-9]{1,6})/(?P<parts>[0-9]{1,6})", shard or "0/1")
    if parsed is None or int(parsed["part"]) >= int(parsed["parts"]):
        fix = "Write 0/4, 1/4, 2/4 or 3/4, for example."
        raise bad_input(f"--shard {shard}", "this is not a part of a whole", fix)

    runtime = Runtime(config.runtime)
    setup = TrainSetup.make(config, data)
    clips = [clip for clip in setup.dataset.clips if clip.split]
    clips = clips[int(parsed["part"]) :: int(parsed["parts"])]
    filler = cache_filler(setup.new_model(), config.data, runtime, flips=setup.flips)
    announce_networks(filler, clips, runtime)
    own = filler.run(clips[runtime.rank :: runtime.processes])

    failures = runtime.gather(own.failures)
    _notice_empty(runtime.gather([clip.name for clip in own.empty]), len(clips))
    return {
        "done": sum(runtime.gather([own.done])),
        "reused": sum(runtime.gather([own.reused])),
        "failed": len(failures),
        "failures": failures,
        "cache": filler.cache.root,
    }


def cache_filler(
    model: Recogniser,
    data: DataSettings,
    runtime: Runtime,
    plugins: Plugins = NO_PLUGINS,
    flips: bool = False,
) -> CacheFiller:
    """Return what extracts the actors of clips as ``model`` needs them."""
    actors = model.info.actors
    pipeline = plugins.pipeline(actors.detector, runtime.device, runtime.settings.precision)
    appearance = None
    if model.describer.backbone is not None:
        appearance = AppearanceExtractor(model.describer.backbone, runtime.device, runtime.dtype)

    finder = None
    if actors.ball and data.tracks_ball and (check := SPORTS[model.info.sport].ball_check()):
        finder = BallFinder(check, actors.ball, runtime.workers, runtime.settings.start_method)

    # On a CPU the networks keep every core busy, and a user's plugin may keep a state.
    overlaps_clips = runtime.device.type == "cuda" and not plugins.names
    threads = max(1, runtime.workers) if overlaps_clips else 1
    return CacheFiller(data, actors, pipeline, appearance, flips, finder, threads)


def extract_together(filler: CacheFiller, clips: Sequence[Clip], runtime: Runtime) -> Extraction:
    """Let each process extract its share, after which every one of them holds the whole result."""
    announce_networks(filler, clips, runtime)
    if filler.ball_finder is None and any(clip.ball_footage for clip in clips):
        notice("Warning: gar cannot follow the ball of this sport, so it is missing.")
    if runtime.processes > 1:
        filler.run(clips[runtime.rank :: runtime.processes])
        runtime.wait_for_everyone()
    extraction = filler.run(clips)

    failures = extraction.failures
    if failures:
        notice(f"{len(failures)} of {len(clips)} clips cannot be read. The first: {failures[0]}")
    _notice_empty([clip.name for clip in extraction.empty], len(extraction.ready))
    return extraction


def needs_detector(clips: Sequence[Clip]) -> bool:
    return any(clip.tracks is None and clip.features is None for clip in clips)


def has_actions(clip: Clip) -> bool:
    return clip.tracks is not None and bool((clip.tracks.actions != NO_ACTION).any())


def announce_networks(filler: CacheFiller, clips: Sequence[Clip], runtime: Runtime) -> None:
    """Say on which device, and in which precision, each network that these clips need runs."""
    announce_device(
        runtime.settings.device,
        runtime.device,
        detector=filler.pipeline.detector_dtype if needs_detector(clips) else None,
        backbone=runtime.dtype if filler.appearance else None,
        model=torch.float32,
    )


def _notice_empty(names: Sequence[str], total: int) -> None:
    if names:
        notice(f"{len(names)} of {total} clips have nobody in them. The first: {names[0]}")


def check_anyone_is_found(extraction: Extraction, split: str, info: ModelInfo, path: Path) -> None:
    """Refuse a split of the dataset at ``path`` whose clips all have nobody in them."""
    clips = [ready.clip for ready in extraction.ready if in_split(ready.clip, split)]
    empty = [clip for clip in extraction.empty if in_split(clip, split)]
    if not clips or len(empty) < len(clips):
        return

    sport = info.actors.detector.players_sport()
    if all(clip.track_source for clip in clips):
        fix = (
            "Check that the tracks have these clips, under the numbers of their videos and frames."
        )
    elif not needs_detector(clips):
        fix = "Check their boxes or features."
    elif sport.player_classifier() is None:
        fix = "Check that the detector finds people in these frames."
    else:
        fix = (
            f"Check the detector, or turn off the filter that keeps only {sport.name} players: "
            "train with actors.detector.players=everyone, or use gar.load(players='everyone')."
        )
    which = "clips" if split == EVERY_SPLIT else f"{split} clips"
    raise bad_input(path, f"nobody was found in any of its {which}", fix)


def plugin_warnings(plugins: Plugins, clips: Sequence[Clip], info: ModelInfo) -> list[str]:
    """Warn of plugins that these clips do not need, or of those that a trained model now lacks."""
    if needs_detector(clips):
        warnings = plugins.missing_warnings(info.plugins)
    elif info.actors.precomputed:
        warnings = plugins.unused_warnings("because the clips have ready-made features")
    else:
        reason = "because every clip has annotated boxes; data.boxes=detected ignores those"
        warnings = plugins.unused_warnings(reason)
    for warning in warnings:
        notice(f"Warning: {warning}")
    return warnings


def input_annotations(info: ModelInfo, clips: Sequence[Clip]) -> list[str]:
    """Return the kinds of annotation that reach the model together with these clips."""
    used = []
    if info.actors.reads_boxes and any(clip.tracks is not None for clip in clips):
        used.append("boxes")
    if info.actors.ball and any(clip.shows_ball and not clip.ball_footage for clip in clips):
        used.append("ball")
    has_filter = info.actors.detector.players_sport().player_classifier() is not None
    if has_filter and needs_detector(clips):
        used.append("player_filter")  # it has learned from annotated boxes
    if info.actors.precomputed:
        used.append("unknown")  # whatever went into the ready-made features
    return used


def training_annotations(
    config: TrainConfig, info: ModelInfo, clips: Sequence[Clip], start: ModelInfo | None
) -> list[str] | None:
    """Return the kinds that the weights learn from, or None if ``start`` does not say its own.

    A weakly supervised model has only ``labels``.
    """
    inherited = start.annotations if start else []
    if inherited is None:
        return None

    used = {"labels", *inherited, *input_annotations(info, clips)}
    simulates_ball = info.actors.ball is not None and config.train.augment.ball.simulate
    if (config.train.actions or simulates_ball) and any(map(has_actions, clips)):
        used.add("actions")
    kinds = ("labels", "boxes", "actions", "ball", "player_filter", "unknown")
    return [kind for kind in kinds if kind in used]


def describe_annotations(training: Iterable[str] | None, testing: Iterable[str]) -> str:
    in_training = "not recorded" if training is None else ", ".join(training)
    return f"{in_training} in training; {', '.join(testing) or 'none'} as input in testing"
