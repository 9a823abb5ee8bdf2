"""From a config and a dataset's path to an untrained model."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gar.core.devices import keeping_random_state, seed_cpu
from gar.core.errors import bad_input
from gar.core.labels import misspelt_label
from gar.core.progress import notice
from gar.datasets.clips import Dataset
from gar.datasets.label_table import TABLE_SUFFIXES
from gar.datasets.opening import mirror_indices, open_dataset
from gar.datasets.reading import examples
from gar.detection.settings import AUTO, EVERYONE
from gar.features.settings import ActorSettings
from gar.recognition.info import ModelInfo
from gar.recognition.model import Recogniser
from gar.recognition.store import load_model
from gar.registry import SPORTS
from gar.sport import Sport
from gar.training.config import TrainConfig
from gar.training.known_videos import add_contents, keep_split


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

    Example:
        >>> from gar.training.config import load_train_config
        >>> from gar.volleyball.simulator.writing import write_dataset
        >>> folder = getfixture("tmp_path")
        >>> write_dataset(folder, (1, 1, 1), 2, [0])
        >>> setup = TrainSetup.make(load_train_config("volleyball-boxes"), folder)
        >>> setup.new_model().info.sport
        'volleyball'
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
