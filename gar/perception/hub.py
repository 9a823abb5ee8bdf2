"""Finding people with an object detector from the Hugging Face hub."""

import json
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from gar.core import limits
from gar.core.devices import keeping_random_state, pick_dtype, seed_cpu
from gar.core.errors import bad_input, first_line
from gar.core.files import fingerprint, list_folder
from gar.core.progress import notice
from gar.core.tensors import fetch, fold_batch_norms, local_file
from gar.perception.detector import Detections, containment, iou
from gar.perception.detr import Detr, DetrSizes
from gar.perception.int8 import (
    Integers,
    QuantisedResNet,
    cached_integers,
    is_plain_resnet,
    quantise,
)
from gar.perception.settings import DetectorSettings
from gar.video.images import resize_image

# A generated image that stands in for a photograph when a network is quantised.


LEAVES = 2500  # the number of ellipses
MIN_LEAF_RADIUS = 3  # pixels
INVERSE_AREA_RANGE = (0.002, 1)  # the smallest leaf's area over a leaf's own
LEAF_STRETCH_RANGE = (0.3, 3)  # each axis of a leaf over its radius
LEAF_TINT = 50  # grey levels; the standard deviation of each colour about a leaf's grey


def dead_leaves(height: int = 320, width: int = 480) -> np.ndarray:
    """Draw an RGB image of overlapping ellipses of all sizes, which is the same every time.

    This is the dead leaves model, whose edges and contrasts resemble a photograph's.
    """
    random = np.random.default_rng(0)
    image = np.full((height, width, 3), 128, np.uint8)
    radii = MIN_LEAF_RADIUS / np.sqrt(random.uniform(*INVERSE_AREA_RANGE, LEAVES))
    for radius in radii.tolist():
        grey = random.uniform(0, 255)
        tint = random.normal(0, LEAF_TINT, 3)
        colour = (grey + tint).clip(0, 255)
        centre = random.uniform(0, (width, height))
        axes = radius * random.uniform(*LEAF_STRETCH_RANGE, 2)
        angle = random.uniform(0, 180)
        ellipse = (centre.tolist(), axes.tolist(), angle)
        cv2.ellipse(image, ellipse, colour.tolist(), cv2.FILLED, cv2.LINE_AA)
    return image


# Loading an object detector of the Hugging Face hub, with transformers only where it is needed.
#
# Only JSON and safetensors are read, so no code from the hub runs.


RANDOM = "random"
"""The name of a detector that needs no download, and is only good for measuring speed."""

CERTAIN_LOGIT = 10.0
"""It outweighs whatever random weights add, so the stages after the detector have work to do."""

DETR_FILES = ("config.json", "preprocessor_config.json", "model.safetensors")

DETR_ARCHITECTURE = {
    "model_type": "detr",
    "backbone": "resnet50",
    "dilation": False,
    "position_embedding_type": "sine",
    "activation_function": "relu",
    "auxiliary_loss": False,
}
"""What a ``config.json`` must say for ``Detr`` to be the network that it describes."""

DETR_PREFIXES = {
    "model.backbone.conv_encoder.model.": "backbone.",
    "model.query_position_embeddings.weight": "queries",
    "model.": "",
}
"""How the names in the weights' file begin, and how they begin in ``Detr``."""


class Objects(NamedTuple):
    """What a network finds in one image: classes ``[P]``, scores ``[P]`` and corners ``[P, 4]``."""

    labels: Tensor
    scores: Tensor
    boxes: Tensor


@dataclass(frozen=True)
class InputFormat:
    """The images that a network expects.

    Attributes:
        size: Their height and width, or None if any will do.
        mean: What is subtracted from each colour, on a scale from 0 to 1.
        std: What each colour is then divided by.
    """

    size: tuple[int, int] | None = None
    mean: tuple[float, ...] = (0.0, 0.0, 0.0)
    std: tuple[float, ...] = (1.0, 1.0, 1.0)

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> "InputFormat":
        """Read the settings of an image processor."""
        sides = settings["size"]
        size = (sides.get("height"), sides.get("width")) if sides.get("height") else None
        if not settings.get("do_normalize"):
            return cls(size)
        return cls(size, tuple(settings["image_mean"]), tuple(settings["image_std"]))


class Published(Protocol):
    """A network with its published weights, and what it takes to use it.

    ``weights_file`` is None unless one known file holds all the weights.
    """

    network: Any
    class_names: dict[Any, str]
    input_format: InputFormat
    weights_file: Path | None
    is_detr: bool

    def plain_resnet_path(self) -> str | None:
        """Return the name in ``network`` of a ResNet that can be quantised, if it has one."""

    def find(self, pixels: Tensor, threshold: float) -> list[Objects]:
        """Return, on the CPU, the objects in each of the normalised images ``[B, 3, H, W]``."""


@dataclass
class OwnDetr:
    """A DETR that runs on gar's own code."""

    network: Any
    class_names: dict[Any, str]
    input_format: InputFormat
    weights_file: Path | None = None
    is_detr: bool = True

    def plain_resnet_path(self) -> str | None:
        return "backbone"

    def find(self, pixels: Tensor, threshold: float) -> list[Objects]:
        logits, boxes = self.network(pixels)
        probabilities = logits.float().cpu().softmax(-1)
        scores, labels = probabilities[..., :-1].max(-1)  # the last class is for no object
        centres, sizes = boxes.float().cpu().chunk(2, dim=-1)
        corners = torch.cat([centres - sizes / 2, centres + sizes / 2], dim=-1)

        found = []
        for image, kept in enumerate(scores > threshold):
            found.append(Objects(labels[image, kept], scores[image, kept], corners[image, kept]))
        return found


class TransformersDetector:
    """Any object detector that transformers can run."""

    def __init__(self, network: Any, processor: Any) -> None:
        fold_batch_norms(network)  # only then can a plain ResNet be recognised
        self.network = network
        self.weights_file: Path | None = None
        self.processor = processor
        self.class_names = network.config.id2label
        self.is_detr = network.config.model_type == "detr"

        names = ("size", "do_normalize", "image_mean", "image_std")
        settings = {name: getattr(processor, name, None) for name in names}
        self.input_format = InputFormat.from_settings(settings)

    def plain_resnet_path(self) -> str | None:
        if not self.is_detr:
            return None
        path = "model.backbone.model"
        if hasattr(self.network.model.backbone, "conv_encoder"):  # as in transformers 4
            path = "model.backbone.conv_encoder.model"
        return path if is_plain_resnet(self.network.get_submodule(path)) else None

    def find(self, pixels: Tensor, threshold: float) -> list[Objects]:
        output = self.network(pixel_values=pixels)
        output.logits = output.logits.float().cpu()
        output.pred_boxes = output.pred_boxes.float().cpu()
        found = self.processor.post_process_object_detection(output, threshold=threshold)
        return [Objects(image["labels"], image["scores"], image["boxes"]) for image in found]


def load_published(name: str) -> Published:
    """Load the detector that the hub or a folder of this name holds."""
    if name == RANDOM:
        return _random_detr()
    own = read_own_detr(name)
    if own is not None:
        return own
    network, processor = load_with_transformers(name)
    # The files may have been downloaded only now, and the first run must equal the later ones.
    return read_own_detr(name) or TransformersDetector(network, processor)


def _random_detr() -> OwnDetr:
    """Return a DETR as costly as the published one, which sees a person in any image."""
    with keeping_random_state():
        seed_cpu(0)
        network = Detr(DetrSizes(), classes=1).eval().requires_grad_(False)
    network.class_labels_classifier.bias[0] = CERTAIN_LOGIT
    return OwnDetr(network, {0: "person"}, InputFormat())


def load_with_transformers(name: str) -> tuple[Any, Any]:
    """Load a network and its image processor, and download them if that is needed."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    def load(cached_only: bool) -> tuple[Any, Any]:
        options = {"local_files_only": cached_only, "trust_remote_code": False}
        processor = transformers.AutoImageProcessor.from_pretrained(name, **options)
        config = transformers.AutoConfig.from_pretrained(name, **options)
        # The detector's weights include its backbone's, which transformers 4 would fetch again.
        config.use_pretrained_backbone = False
        network = transformers.AutoModelForObjectDetection.from_pretrained(
            name, config=config, use_safetensors=True, **options
        )
        return network.eval().requires_grad_(False), processor

    return fetch(name, load, "--detector FOLDER or actors.detector.name=FOLDER")


def read_own_detr(name: str) -> OwnDetr | None:
    """Read a plain DETR from this machine's disk.

    Returns:
        None if the files are absent, damaged or of another network. Transformers then either
        loads them or says what is wrong.
    """
    try:
        config_file, processor_file, weights_file = (local_file(name, file) for file in DETR_FILES)
        config = json.loads(config_file.read_bytes())
        processor = json.loads(processor_file.read_bytes())
        is_plain = all(config[key] == value for key, value in DETR_ARCHITECTURE.items())
        if not is_plain or not processor["do_normalize"]:
            return None
        input_format = InputFormat.from_settings(processor)
        network = _read_network(config, weights_file)
        return OwnDetr(network, config["id2label"], input_format, weights_file)
    except _UNREADABLE:
        return None


# What a file raises that is missing or damaged, or whose values have other types or shapes.
_UNREADABLE = (
    OSError,
    SafetensorError,
    ValueError,
    KeyError,
    TypeError,
    AttributeError,
    RuntimeError,
)


def _read_network(config: dict[str, Any], weights_file: Path) -> Detr:
    sizes = DetrSizes(**{field.name: config[field.name] for field in fields(DetrSizes)})
    with torch.device("meta"):  # so that no random weights are drawn, only to be replaced
        network = Detr(sizes, classes=len(config["id2label"]))
    stored = load_file(weights_file)
    weights = {_own_name(name): tensor for name, tensor in stored.items()}
    network.load_state_dict(weights, assign=True)
    return network.float().eval().requires_grad_(False)


def _own_name(stored_name: str) -> str:
    for prefix, own_prefix in DETR_PREFIXES.items():
        if stored_name.startswith(prefix):
            return own_prefix + stored_name.removeprefix(prefix)
    return stored_name


PERSON_CLASSES = ("person", "player")
STRIDE = 32  # pixels, of the detector's feature map; images are scaled to multiples of it
REFERENCE_ASPECT = 16 / 9  # ``DetectorSettings.height`` is the height of an image of this shape

SAME_PERSON_IOU = 0.6  # of two boxes that overlap more than this, only the surer is kept
MIN_BOX_SIDE = 1e-3  # of the image; a thinner box lay outside the image before it was clipped
FRAGMENT_OVERLAP = 0.7  # of the smaller box; two boxes that share more may show one person
SURE_SCORE = 0.97  # a box with a higher score is a whole person, whatever it overlaps


class HubDetector:
    """A Hugging Face object detector, made quick to run, that reports only people.

    Its batch norms are folded into its convolutions, and its weights are stored channels-last.

    Arguments:
        settings: Which detector to load, at what size it sees an image, and its threshold.
        device: Where it runs.
        dtype: The type that it computes in. ``torch.int8`` applies only to DETR's ResNet, and
            everything else then computes in the device's fastest float type.
    """

    def __init__(
        self, settings: DetectorSettings, device: torch.device, dtype: torch.dtype
    ) -> None:
        self.settings = settings
        self.device = device
        self.dtype = pick_dtype(device) if dtype == torch.int8 else dtype
        self.published = load_published(settings.name)
        self.network = self.published.network
        self.person_classes = _person_classes(self.published.class_names, settings.name)
        self.mean = 255 * torch.tensor(self.published.input_format.mean, device=device)
        self.std = 255 * torch.tensor(self.published.input_format.std, device=device)

        if dtype == torch.int8:
            self._quantise_backbone()
        fold_batch_norms(self.network)

        # DETR's boxes stay in float32, since bfloat16 would round them to several pixels.
        box_head = _float32_copy(self.network.bbox_predictor) if self.published.is_detr else None
        self.network.to(device, self.dtype, memory_format=torch.channels_last)
        if box_head is not None:
            self.network.bbox_predictor = box_head.to(device)

    def detect(self, image: np.ndarray) -> Detections:
        """Find the people in an RGB image ``[H, W, 3]``, the surest first."""
        (found,) = self.detect_batch([image])
        return found

    @torch.inference_mode()
    def detect_batch(self, images: Sequence[np.ndarray]) -> list[Detections]:
        """Do the same for each image. Neighbours of one size pass through the network together."""
        found = []
        for size, alike in groupby(images, self._input_size):
            resized = np.stack([resize_image(image, *size) for image in alike])
            pixels = self._normalise(resized).to(self.dtype)
            found += self.published.find(pixels, self.settings.threshold)
        return [self._people(objects) for objects in found]

    def _people(self, objects: Objects) -> Detections:
        is_person = torch.isin(objects.labels, self.person_classes)
        boxes = objects.boxes[is_person].clamp(0, 1)
        scores = objects.scores[is_person]
        people = Detections(boxes.numpy(), scores.numpy())
        return without_fragments(_without_duplicates(people))

    def _input_size(self, image: np.ndarray) -> tuple[int, int]:
        """Return the height and width at which the network sees ``image``."""
        if self.published.input_format.size:
            return self.published.input_format.size

        height, width = image.shape[:2]
        scale = self.settings.height * (REFERENCE_ASPECT / (height * width)) ** 0.5
        return _round_to_stride(height * scale), _round_to_stride(width * scale)

    def _normalise(self, images: np.ndarray) -> Tensor:
        """Turn RGB images ``[B, H, W, 3]`` into the network's input ``[B, 3, H, W]``."""
        pixels = torch.from_numpy(images).to(self.device)
        pixels = (pixels - self.mean) / self.std
        return pixels.permute(0, 3, 1, 2)

    def _quantise_backbone(self) -> None:
        """Replace DETR's ResNet by one in integers, if it is of a kind that can be."""
        path = self.published.plain_resnet_path()
        if path is None:
            return

        resnet = self.network.get_submodule(path)
        try:
            quantised = QuantisedResNet(resnet, self._integers(resnet))
        except RuntimeError as error:  # the operators are not part of torch's stable interface
            notice(
                "This torch cannot run the detector in integers, "
                f"so it will be slower ({first_line(error)})."
            )
        else:
            parent, _, name = path.rpartition(".")
            setattr(self.network.get_submodule(parent), name, quantised)

    def _integers(self, resnet: nn.Module) -> Integers:
        def make() -> Integers:
            fold_batch_norms(resnet)
            return quantise(resnet, example=self._normalise(dead_leaves()[None]))

        if self.published.weights_file is None:
            return make()
        return cached_integers(self.published.weights_file, self.published.input_format, make)


def without_fragments(detections: Detections) -> Detections:
    """Drop each doubtful box that lies within a surer one, or round it.

    Motion blur makes detectors box half a body.
    """
    overlap = containment(detections.boxes)
    surest_first = np.argsort(-detections.scores, kind="stable").tolist()
    kept: list[int] = []
    for index in surest_first:
        is_sure = detections.scores[index] > SURE_SCORE
        overlaps_a_surer_box = (overlap[index, kept] > FRAGMENT_OVERLAP).any()
        if is_sure or not overlaps_a_surer_box:
            kept.append(index)
    return Detections(detections.boxes[kept], detections.scores[kept])


def _without_duplicates(detections: Detections) -> Detections:
    """Keep the surest box of each person, and none that is too thin to show anyone.

    This is torchvision's ``nms``, whose import alone would cost as much as several detections.
    """
    is_same_person = iou(detections.boxes, detections.boxes) > SAME_PERSON_IOU
    surest_first = np.argsort(-detections.scores, kind="stable").tolist()
    kept: list[int] = []
    for index in surest_first:
        if not is_same_person[index, kept].any():
            kept.append(index)
    people = detections.select(np.array(kept[: limits.ACTORS_PER_FRAME], int))

    sides = people.boxes[:, 2:] - people.boxes[:, :2]
    return people.select((sides >= MIN_BOX_SIDE).all(1))


def _person_classes(class_names: dict[Any, str], detector_name: str) -> Tensor:
    """Return the indices of the detector's classes that are people."""
    index_of = {str(name).lower(): int(index) for index, name in class_names.items()}
    indices = [index_of[name] for name in PERSON_CLASSES if name in index_of]
    if not indices:
        cause = "this detector has no class 'person' or 'player'"
        raise bad_input(detector_name, cause, "Choose another.")
    return torch.tensor(indices)


def _round_to_stride(side: float) -> int:
    return max(STRIDE, round(side / STRIDE) * STRIDE)


def _float32_copy(module: nn.Module) -> nn.Module:
    """Return a copy of ``module`` that computes in float32, whatever the type of its input."""
    copy = deepcopy(module).float()
    copy.register_forward_pre_hook(lambda _, inputs: (inputs[0].float(),))
    return copy


# The default detector, which is loaded only once it has an image to look at.


GPU_BATCH_SIZE = 8
"""Images. A CPU gains nothing from batches, and would only need more memory."""


@dataclass(frozen=True)
class LazyHubDetector:
    """A ``HubDetector`` that work from a cache or from a track file never has to download."""

    settings: DetectorSettings
    device: torch.device
    dtype: torch.dtype

    @cached_property
    def _loaded(self) -> HubDetector:
        return HubDetector(self.settings, self.device, self.dtype)

    def detect(self, image: np.ndarray) -> Detections:
        return self._loaded.detect(image)

    @property
    def batch_size(self) -> int:
        return 1 if self.device.type == "cpu" else GPU_BATCH_SIZE

    def detect_batch(self, images: Sequence[np.ndarray]) -> list[Detections]:
        return self._loaded.detect_batch(images)

    def local_files(self) -> list[Any]:
        """A fingerprint of each file, if the detector comes from a folder and not from the hub."""
        folder = Path(self.settings.name)
        if not folder.is_dir():
            return []
        return [fingerprint(path) for path in list_folder(folder)]
