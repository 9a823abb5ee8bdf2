"""Finding people with an object detector from the Hugging Face hub.

Only JSON and safetensors are read, so no code from the hub runs.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor

from gar.core import limits
from gar.core.devices import keeping_random_state, pick_dtype, seed_cpu
from gar.core.errors import bad_input, first_line
from gar.core.files import fingerprint, list_folder
from gar.core.progress import notice
from gar.core.tensors import fetch, fold_batch_norms, local_file
from gar.perception import int8
from gar.perception.detector import Detections, containment, iou
from gar.perception.detr import SIZES, Detr, load_detr
from gar.perception.settings import DetectorSettings
from gar.video.images import resize_image

RANDOM = "random"  # a detector that needs no download, and is only good for measuring speed
GPU_BATCH_SIZE = 8  # a CPU gains nothing from batches, and would only need more memory

SAME_PERSON_IOU = 0.6  # of two boxes that overlap more than this, only the surer is kept
FRAGMENT_OVERLAP = 0.7  # of the smaller box; two boxes that share more may show one person
SURE_SCORE = 0.97  # a box with a higher score is a whole person, whatever it overlaps

_LOADING = Lock()


class HubDetector:
    """A Hugging Face object detector, made quick to run, that reports only people.

    A ``dtype`` of ``torch.int8`` applies only to DETR's ResNet, and everything else then computes
    in the device's fastest float type.
    """

    def __init__(
        self, settings: DetectorSettings, device: torch.device, dtype: torch.dtype
    ) -> None:
        self.settings = settings
        self.device = device
        self.dtype = pick_dtype(device) if dtype == torch.int8 else dtype
        self.published = load_published(settings.name)
        self.network = self.published.network
        self.mean = 255 * torch.tensor(self.published.mean, device=device)
        self.std = 255 * torch.tensor(self.published.std, device=device)

        names = self.published.class_names
        index_of = {str(name).lower(): int(index) for index, name in names.items()}
        people = [index_of[name] for name in ("person", "player") if name in index_of]
        if not people:
            cause = "this detector has no class 'person' or 'player'"
            raise bad_input(settings.name, cause, "Choose another.")
        self.person_classes = torch.tensor(people)

        is_detr = isinstance(self.network, Detr) or self.network.config.model_type == "detr"
        if is_detr and dtype == torch.int8:
            self._quantise_resnet()
        fold_batch_norms(self.network)

        # DETR's boxes stay in float32, since bfloat16 would round them to several pixels.
        box_head = deepcopy(self.network.bbox_predictor).float() if is_detr else None
        self.network.to(device, self.dtype, memory_format=torch.channels_last)
        if box_head is not None:
            box_head.register_forward_pre_hook(lambda _, inputs: (inputs[0].float(),))
            self.network.bbox_predictor = box_head.to(device)

    def detect(self, image: np.ndarray) -> Detections:
        """Find the people in an RGB image ``[H, W, 3]``, the surest first."""
        return self.detect_batch([image])[0]

    @torch.inference_mode()
    def detect_batch(self, images: Sequence[np.ndarray]) -> list[Detections]:
        """Do the same for each image. Neighbours of one size pass through the network together."""
        found = []
        for size, alike in groupby(images, self._input_size):
            resized = np.stack([resize_image(image, *size) for image in alike])
            pixels = self._normalise(resized).to(self.dtype)
            for labels, scores, boxes in self.published.find(pixels, self.settings.threshold):
                is_person = torch.isin(labels, self.person_classes)
                people = Detections(boxes[is_person].clamp(0, 1).numpy(), scores[is_person].numpy())
                found.append(one_box_each(people))
        return found

    def _input_size(self, image: np.ndarray) -> tuple[int, int]:
        """Return the height and the width, in whole cells of 32 pixels, at which it is seen."""
        if self.published.size:
            return self.published.size
        height, width = image.shape[:2]
        scale = self.settings.height * (16 / 9 / (height * width)) ** 0.5
        rows = max(1, round(height * scale / 32))
        columns = max(1, round(width * scale / 32))
        return 32 * rows, 32 * columns

    def _normalise(self, images: np.ndarray) -> Tensor:
        """Turn RGB images ``[B, H, W, 3]`` into the network's input ``[B, 3, H, W]``."""
        rows = torch.from_numpy(images).to(self.device).flatten(2).float()  # quicker than by pixel
        width = images.shape[2]
        rows.sub_(self.mean.repeat(width)).div_(self.std.repeat(width))
        return rows.view(images.shape).permute(0, 3, 1, 2)

    def _quantise_resnet(self) -> None:
        """Replace DETR's ResNet by one in integers, if it is of a kind that can be."""
        if isinstance(self.network, Detr):
            parent = self.network
            name = "backbone"
        else:
            backbone = self.network.model.backbone
            parent = getattr(backbone, "conv_encoder", backbone)  # transformers 4 has this level
            name = "model"
            fold_batch_norms(parent)  # only then can a plain ResNet be recognised
            if not int8.is_plain_resnet(parent.get_submodule(name)):
                return
        resnet = parent.get_submodule(name)

        def quantise() -> int8.Integers:
            fold_batch_norms(resnet)
            return int8.quantise(resnet, example=self._normalise(int8.dead_leaves()[None]))

        try:
            colours = (self.published.mean, self.published.std)
            integers = int8.cached_integers(self.published.weights_file, colours, quantise)
            setattr(parent, name, int8.QuantisedResNet(resnet, integers))
        except RuntimeError as error:  # the operators are not part of torch's stable interface
            notice(
                "This torch cannot run the detector in integers, "
                f"so it will be slower ({first_line(error)})."
            )


def one_box_each(people: Detections) -> Detections:
    """Keep the surest box of each person, the surest first.

    The first step is torchvision's ``nms``, whose import would cost as much as several detections.
    """
    is_same_person = iou(people.boxes, people.boxes) > SAME_PERSON_IOU
    kept: list[int] = []
    for index in np.argsort(-people.scores, kind="stable").tolist():
        if not is_same_person[index, kept].any():
            kept.append(index)
    people = people.select(np.array(kept[: limits.ACTORS_PER_FRAME], int))

    # A very thin box lay outside the image before it was clipped.
    sides = people.boxes[:, 2:] - people.boxes[:, :2]
    people = people.select((sides >= 1e-3).all(1))

    # Motion blur makes detectors box half a body, within a surer box or round it.
    is_fragment = containment(people.boxes) > FRAGMENT_OVERLAP
    kept = []
    for index, score in enumerate(people.scores):
        if score > SURE_SCORE or not is_fragment[index, kept].any():
            kept.append(index)
    return people.select(np.array(kept, int))


@dataclass(frozen=True)
class LazyHubDetector:
    """A ``HubDetector`` that work from a cache or from a track file never has to download."""

    settings: DetectorSettings
    device: torch.device
    dtype: torch.dtype

    @property
    def _loaded(self) -> HubDetector:
        with _LOADING:  # several threads may want it at once
            return self._detector

    @cached_property
    def _detector(self) -> HubDetector:
        return HubDetector(self.settings, self.device, self.dtype)

    @property
    def batch_size(self) -> int:
        return 1 if self.device.type == "cpu" else GPU_BATCH_SIZE

    def detect(self, image: np.ndarray) -> Detections:
        return self._loaded.detect(image)

    def detect_batch(self, images: Sequence[np.ndarray]) -> list[Detections]:
        return self._loaded.detect_batch(images)

    def local_files(self) -> list[Any]:
        """A fingerprint of each file, if the detector comes from a folder and not from the hub."""
        folder = Path(self.settings.name)
        return [fingerprint(path) for path in list_folder(folder)] if folder.is_dir() else []


class Published:
    """A network with its published weights, and the images that it expects.

    It is a ``Detr``, or else a model of transformers with its image ``processor``. ``inputs`` are
    an image processor's settings. ``weights_file`` is given if one known file holds the weights.
    """

    def __init__(
        self,
        network: Any,
        class_names: dict[Any, str],
        inputs: dict[str, Any],
        weights_file: Path | None = None,
        processor: Any = None,
    ) -> None:
        self.network = network
        self.class_names = class_names
        self.weights_file = weights_file
        self.processor = processor
        sides = inputs["size"]
        self.size = (sides.get("height"), sides.get("width")) if sides.get("height") else None
        self.mean = tuple(inputs["image_mean"]) if inputs["do_normalize"] else (0.0, 0.0, 0.0)
        self.std = tuple(inputs["image_std"]) if inputs["do_normalize"] else (1.0, 1.0, 1.0)

    def find(self, pixels: Tensor, threshold: float) -> list[tuple[Tensor, Tensor, Tensor]]:
        """Return each image's classes ``[P]``, scores ``[P]`` and corners ``[P, 4]`` on the CPU."""
        if self.processor is not None:
            output = self.network(pixel_values=pixels)
            output.logits = output.logits.float().cpu()
            output.pred_boxes = output.pred_boxes.float().cpu()
            found = self.processor.post_process_object_detection(output, threshold=threshold)
            return [(image["labels"], image["scores"], image["boxes"]) for image in found]

        logits, boxes = self.network(pixels)
        probabilities = logits.float().cpu().softmax(-1)
        scores, labels = probabilities[..., :-1].max(-1)  # the last class is for no object
        centres, sizes = boxes.float().cpu().chunk(2, dim=-1)
        corners = torch.cat([centres - sizes / 2, centres + sizes / 2], dim=-1)
        return [
            (labels[image, kept], scores[image, kept], corners[image, kept])
            for image, kept in enumerate(scores > threshold)
        ]


def load_published(name: str) -> Published:
    """Load the detector of this name in the hub or on the disk, without transformers if it can."""
    if name == RANDOM:
        with keeping_random_state():
            seed_cpu(0)
            detr = Detr(SIZES, classes=1).eval().requires_grad_(False)
        detr.class_labels_classifier.bias[0] = 10.0  # it sees people, so later stages have work
        return Published(detr, {0: "person"}, {"size": {}, "do_normalize": False})

    if own := _read_own_detr(name):
        return own
    network, processor = load_with_transformers(name)
    if own := _read_own_detr(name):  # the run that downloads it must equal the later ones
        return own
    keys = ("size", "do_normalize", "image_mean", "image_std")
    inputs = {key: getattr(processor, key, None) for key in keys}
    return Published(network, network.config.id2label, inputs, processor=processor)


def _read_own_detr(name: str) -> Published | None:
    """Read a plain DETR from this machine's disk.

    Files that are absent, damaged or of another network are left to transformers, which either
    loads them or says what is wrong.
    """
    unreadable = (OSError, SafetensorError, ValueError)
    of_other_shapes = (KeyError, TypeError, AttributeError, RuntimeError)
    with suppress(*unreadable, *of_other_shapes):
        config = json.loads(local_file(name, "config.json").read_bytes())
        inputs = json.loads(local_file(name, "preprocessor_config.json").read_bytes())
        weights = local_file(name, "model.safetensors")
        if inputs["do_normalize"]:
            return Published(load_detr(config, weights), config["id2label"], inputs, weights)
    return None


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
