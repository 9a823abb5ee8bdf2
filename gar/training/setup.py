"""From a config and a dataset's path to an untrained model."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from gar.core.devices import announce_device, keeping_random_state, seed_cpu
from gar.core.errors import bad_input
from gar.core.progress import notice
from gar.core.sport import SPORTS, Sport, misspelt_label
from gar.datasets.clips import Clip, Dataset, examples
from gar.datasets.extraction import BallFinder, CacheFiller, Extraction
from gar.datasets.opening import EVERY_SPLIT, in_split, mirror_indices, open_dataset
from gar.datasets.settings import DataSettings
from gar.datasets.table import TABLE_SUFFIXES
from gar.models.backbone import AppearanceExtractor
from gar.models.recogniser import ModelInfo, Recogniser
from gar.models.settings import ActorSettings
from gar.models.store import load_model
from gar.perception.pipeline import NO_PLUGINS, Plugins
from gar.perception.settings import AUTO, EVERYONE
from gar.perception.tracks import NO_ACTION
from gar.training.config import TrainConfig
from gar.training.known_videos import add_contents, keep_split
from gar.training.runtime import Runtime


def fitted_to(actors: ActorSettings, dataset: Dataset) -> ActorSettings:
    """Return the settings, with the shape of the dataset's ready-made features if it has those."""
    features = dataset.clips[0].features
    if features is not None:
        steps, count, size = features.shape
        return ActorSettings(frames=steps, count=count, precomputed=size, geometry=False)

    reads_clips = actors.geometry or actors.backbone is not None
    if actors.precomputed or not reads_clips:
        cause = "this dataset has no ready-made features, and the model reads nothing else"
        fix = "Give an .npz of features, or use a model with actors.geometry or actors.backbone."
        raise bad_input(dataset.path, cause, fix)
    return actors


@dataclass(frozen=True)
class TrainSetup:
    """A dataset, and all that is needed to build fresh models for it.

    Attributes:
        config: The config as the user gave it.
        dataset: The clips of every split.
        info: The settings and the labels of the model to be trained.
        start: The model that ``train.init`` names, if it names one.
    """

    config: TrainConfig
    dataset: Dataset
    info: ModelInfo
    start: Recogniser | None

    @classmethod
    def make(cls, config: TrainConfig, data: Path) -> "TrainSetup":
        """Read the dataset at ``data``, and settle the model's sport, labels and shapes."""
        start = load_model(config.train.init) if config.train.init else None
        start_info = start.info if start else None
        if start and "model" in config.model_fields_set:
            notice(f"The architecture is that of {config.train.init}, and not the config's.")
        dataset = _open(config, data, start_info)
        actors = fitted_to(_actor_settings(config, dataset.sport, start_info), dataset)
        if start_info and actors.precomputed != start_info.actors.precomputed:
            cause = "its features are not those of train.init"
            raise bad_input(data, cause, "Train without train.init.")

        labels = _labels(dataset, start_info)
        flips = config.train.augment.flip and not actors.precomputed
        info = ModelInfo(
            actors=actors,
            model=start_info.model if start_info else config.model,
            labels=labels,
            sport=dataset.sport.name,
            mirror=_mirror(labels, dataset, start_info) if flips else None,
            data=_stored_data_settings(config, data, start_info),
        )
        return cls(config, dataset, info, start)

    @property
    def resolved_config(self) -> TrainConfig:
        """The config with the sport and the players that were settled for this dataset."""
        config = self.config
        data = config.data.model_copy(update={"sport": self.info.sport})
        detector = config.actors.detector.for_sport(self.dataset.sport)
        actors = config.actors.model_copy(update={"detector": detector})
        return config.model_copy(update={"data": data, "actors": actors})

    def new_model(self) -> Recogniser:
        """Return a seeded model, with the pretrained backbone or the weights of ``train.init``."""
        with keeping_random_state():
            seed_cpu(self.config.train.seed)
            model = Recogniser(self.info)
            if self.start is not None:
                _copy_weights(self.start, model)
            elif model.describer.backbone is not None:
                model.describer.backbone.load_pretrained()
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
    new_labels = set(dataset.labels) - set(map(dataset.sport.spell, intended))
    for clip in dataset.clips:
        if clip.label not in new_labels:
            continue
        new_labels.remove(clip.label)
        meant = misspelt_label(clip.label, start.labels)
        if meant is not None:
            cause = f"the label '{clip.label}' is unknown to the model that training starts from"
            declaration = f"data.merge={{{clip.label}: {clip.label}}}"
            fix = f"Did you mean '{meant}'? If it is a new label, pass \"{declaration}\"."
            raise bad_input(dataset.path, cause, fix, clip.line)


def _actor_settings(config: TrainConfig, sport: Sport, start: ModelInfo | None) -> ActorSettings:
    """Return those of ``start`` if there is one. The config may still choose another detector."""
    actors = start.actors if start else config.actors
    detector = actors.detector
    if not config.keeps_detector_of_init:
        detector = config.actors.detector
        if start and start.actors.detector.players == EVERYONE and detector.players == AUTO:
            detector = detector.model_copy(update={"players": EVERYONE})
    elif start and start.sport != sport.name and detector.players == start.sport:
        detector = detector.model_copy(update={"players": AUTO})
    return actors.model_copy(update={"detector": detector.for_sport(sport)})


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
    inherited_pairs = []
    if start and start.mirror and start.labels == labels:
        partners = [labels[index] for index in start.mirror]
        inherited_pairs = list(zip(labels, partners, strict=True))

    mirror = mirror_indices(labels, inherited_pairs + dataset.mirror)
    if mirror is None:
        notice(
            "Clips are not flipped: a label names a side, "
            "and data.mirror gives it no partner in the data."
        )
    return mirror


def _copy_weights(start: Recogniser, model: Recogniser) -> None:
    """Load the weights of ``start``. With other labels, the layer that gives logits stays new."""
    weights = start.state_dict()
    if start.info.labels != model.info.labels:
        for name, fresh in model.state_dict().items():
            if ".classify." in name or weights[name].shape != fresh.shape:
                weights[name] = fresh
    model.load_state_dict(weights)


def _stored_data_settings(
    config: TrainConfig, data: Path, start: ModelInfo | None
) -> dict[str, Any]:
    """Return the settings with which the model is to be tested.

    A table has only one set of labels, so it leaves the starting model's choice of set as it was.
    """
    stored = config.data.model_dump(mode="json", exclude={"ball", "cache", "sport"})
    is_table = data.suffix.lower() in TABLE_SUFFIXES
    if start is not None and is_table and "labels" not in config.data.model_fields_set:
        stored["labels"] = start.data.get("labels", stored["labels"])
    return stored


# Making clips ready for a model, with the work shared between the processes of a run.


SHARD = re.compile(r"(?P<part>[0-9]{1,6})/(?P<parts>[0-9]{1,6})")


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

    # On a CPU the networks keep every core busy, and a user's plugin may keep a state.
    overlaps_clips = runtime.device.type == "cuda" and not plugins.names
    threads = max(1, runtime.workers) if overlaps_clips else 1
    ball_finder = _ball_finder(model.info, data, runtime)
    return CacheFiller(data, actors, pipeline, appearance, flips, ball_finder, threads)


def _ball_finder(info: ModelInfo, data: DataSettings, runtime: Runtime) -> BallFinder | None:
    if info.actors.ball is None or not data.tracks_ball:
        return None
    check = SPORTS[info.sport].ball_check()
    if check is None:
        notice(
            f"Warning: gar cannot follow the ball of the sport '{info.sport}', so it is missing."
        )
        return None
    return BallFinder(check, info.actors.ball, runtime.workers, runtime.settings.start_method)


def needs_detector(clips: Sequence[Clip]) -> bool:
    """Say whether any of the clips has neither boxes nor ready-made features."""
    return any(clip.tracks is None and clip.features is None for clip in clips)


def announce_networks(filler: CacheFiller, clips: Sequence[Clip], runtime: Runtime) -> None:
    """Say on which device, and in which precision, each network that these clips need runs."""
    announce_device(
        runtime.settings.device,
        runtime.device,
        detector=filler.pipeline.detector_dtype if needs_detector(clips) else None,
        backbone=runtime.dtype if filler.appearance else None,
        model=torch.float32,
    )


def _own_share(clips: Sequence[Clip], runtime: Runtime) -> Sequence[Clip]:
    return clips[runtime.rank :: runtime.processes]


def extract_together(filler: CacheFiller, clips: Sequence[Clip], runtime: Runtime) -> Extraction:
    """Let each process extract its share, after which every one of them holds the whole result."""
    announce_networks(filler, clips, runtime)
    if runtime.processes > 1:
        filler.run(_own_share(clips, runtime))
        runtime.wait_for_everyone()
    extraction = filler.run(clips)

    failures = extraction.failures
    if failures:
        notice(f"{len(failures)} of {len(clips)} clips cannot be read. The first: {failures[0]}")
    _notice_empty([clip.name for clip in extraction.empty], len(extraction.ready))
    return extraction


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


def _parse_shard(shard: str) -> slice:
    parsed = SHARD.fullmatch(shard)
    if parsed is None or int(parsed["part"]) >= int(parsed["parts"]):
        fix = "Write 0/4, 1/4, 2/4 or 3/4, for example."
        raise bad_input(f"--shard {shard}", "this is not a part of a whole", fix)
    return slice(int(parsed["part"]), None, int(parsed["parts"]))


def fill_cache(config: TrainConfig, data: Path, shard: str | None = None) -> dict[str, Any]:
    """``gar extract``: extract every clip that is in a split, or part I of N for ``"I/N"``."""
    part = _parse_shard(shard or "0/1")
    runtime = Runtime(config.runtime)
    setup = TrainSetup.make(config, data)
    clips = [clip for clip in setup.dataset.clips if clip.split][part]

    flips = setup.info.mirror is not None
    filler = cache_filler(setup.new_model(), config.data, runtime, flips=flips)
    announce_networks(filler, clips, runtime)
    own = filler.run(_own_share(clips, runtime))

    failures = runtime.gather(own.failures)
    _notice_empty(runtime.gather([clip.name for clip in own.empty]), len(clips))
    return {
        "done": sum(runtime.gather([own.done])),
        "reused": sum(runtime.gather([own.reused])),
        "failed": len(failures),
        "failures": failures,
        "cache": filler.cache.root,
    }


# Which of a dataset's annotations a result rests on. A weakly supervised one has only labels.


KINDS = ("labels", "boxes", "actions", "ball", "player_filter", "unknown")
"""They are JSON values. The filter counts because it has learned from annotated boxes. What went
into ready-made features is unknown."""


def input_annotations(info: ModelInfo, data: DataSettings, clips: Sequence[Clip]) -> list[str]:
    """Return the kinds of annotation that reach the model together with these clips."""
    used = []
    if any(clip.tracks is not None for clip in clips):
        used.append("boxes")
    if not data.tracks_ball and any(clip.shows_ball for clip in clips):
        used.append("ball")
    has_filter = info.actors.detector.players_sport().player_classifier() is not None
    if has_filter and needs_detector(clips):
        used.append("player_filter")
    if info.actors.precomputed:
        used.append("unknown")
    return used


def training_annotations(
    config: TrainConfig, info: ModelInfo, clips: Sequence[Clip], start: ModelInfo | None
) -> list[str] | None:
    """Return those that the weights learn from, or None if ``start`` does not say its own."""
    inherited = start.annotations if start else []
    if inherited is None:
        return None

    used = {"labels", *inherited, *input_annotations(info, config.data, clips)}
    simulates_ball = info.actors.ball is not None and config.train.augment.ball.simulate
    if (config.train.actions or simulates_ball) and any(map(has_actions, clips)):
        used.add("actions")
    return [kind for kind in KINDS if kind in used]


def has_actions(clip: Clip) -> bool:
    return clip.tracks is not None and bool((clip.tracks.actions != NO_ACTION).any())


def describe_annotations(training: Iterable[str] | None, testing: Iterable[str]) -> str:
    """Return both lists as text."""
    in_training = "not recorded" if training is None else ", ".join(training)
    in_testing = ", ".join(testing) or "none"
    return f"{in_training} in training; {in_testing} as input in testing"
