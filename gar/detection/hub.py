"""Finding people with an object detector from the Hugging Face hub."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gar.core import limits
from gar.core.devices import pick_dtype
from gar.core.errors import bad_input, first_line
from gar.core.pretrained import fold_batch_norms
from gar.core.progress import notice
from gar.detection.boxes import containment, iou
from gar.detection.dead_leaves import dead_leaves
from gar.detection.detector import Detections
from gar.detection.published import Objects, load_published
from gar.detection.quantised import Integers, QuantisedResNet, quantise
from gar.detection.quantised_cache import cached_integers
from gar.detection.settings import DetectorSettings
from gar.video.images import resize_image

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

    Example:
        The first use downloads the weights.

        >>> settings = DetectorSettings(height=360)
        >>> detector = HubDetector(settings, torch.device("cpu"), torch.float32)  # doctest: +SKIP
        >>> detector.detect(np.zeros((720, 1280, 3), np.uint8)).boxes.shape  # doctest: +SKIP
        (0, 4)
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
