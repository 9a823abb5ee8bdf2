"""Timing each stage of a recipe with the code that trains it, and projecting the whole run."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.autograd.functional import jacobian
from torchvision.transforms import Compose, Normalize, Resize, ToTensor

from gar.core.devices import autotuned_convolutions, keeping_random_state, pick_dtype, threads
from gar.core.errors import GarError, bad_input
from gar.core.hashing import hash_of
from gar.datasets.cache import Cache
from gar.datasets.clips import Clip, FrameFiles, is_simulated
from gar.datasets.extraction import BallFinder, CacheFiller, ReadyClip
from gar.datasets.loader import ClipDataset, can_decode_on_device
from gar.datasets.opening import mirror_indices
from gar.datasets.volleyball_labels import LABELS, MIRROR_PAIRS
from gar.latent.flows import LOG_ROOT_TWO_PI, ConditionalFlow, MonotonicTransform
from gar.latent.observed import Observed
from gar.latent.priors import TransitionPrior
from gar.models.backbone import Backbone, Images, clip_pixels
from gar.models.features import Sample, sample_of
from gar.models.recogniser import ModelInfo, Recogniser
from gar.models.settings import BackboneSettings
from gar.perception.hub import RANDOM
from gar.perception.tracks import Tracks
from gar.training.checkpoint import Checkpointer
from gar.training.config import Schedule, TrainConfig, TrainSettings, load_train_config
from gar.training.loop import Stage, Step, fit
from gar.training.losses import ClassifierObjective, LatentObjective
from gar.training.run import Phases
from gar.training.runtime import Batch, Runtime
from gar.training.setup import TrainSetup, announce_networks, cache_filler
from gar.video.images import one_opencv_thread
from gar.volleyball.simulator.match import Match, write_dataset
from gar.volleyball.simulator.play import HEIGHT, WIDTH

# Measuring how long a job takes, and how much memory.


RSS_UNITS_PER_MEGABYTE = 2**20 if sys.platform == "darwin" else 2**10
"""macOS reports a process's peak memory in bytes, and Linux in kilobytes."""

# A new process counts its parent's peak memory as its own. The process to measure is therefore
# started by this small script, and not by gar, which may have run other benchmarks already.
_RUN_AND_PRINT_PEAK = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


def seconds(job: Callable[[], object], repeats: int = 3) -> float:
    """Return the median wall time of ``repeats`` runs of ``job``, after one run to warm up."""
    _time_once(job)
    times = [_time_once(job) for _ in range(repeats)]
    return median(times)


def _time_once(job: Callable[[], object]) -> float:
    began = time.perf_counter()
    job()
    # A GPU works on after the call has returned.
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    elif torch.backends.mps.is_available():
        torch.mps.synchronize()
    return time.perf_counter() - began


class Cost(NamedTuple):
    """What a job took: seconds on the clock, and the CPU's seconds summed over all its threads."""

    seconds: float
    cpu_seconds: float


def cost_of(job: Callable[[], object]) -> Cost:
    """Run ``job`` once in this process."""
    began = time.process_time()
    elapsed = _time_once(job)
    return Cost(elapsed, time.process_time() - began)


def cost_of_process(arguments: Sequence[str]) -> Cost:
    """Run Python with ``arguments`` in a new process, and measure it from its start to its exit.

    Windows does not tell the CPU's seconds of another process, so there they are zero.
    """
    cpu_before = _cpu_seconds_of_children()
    began = time.perf_counter()
    outcome = subprocess.run([sys.executable, *arguments], capture_output=True, check=False)
    elapsed = time.perf_counter() - began
    if outcome.returncode != 0:
        sys.stderr.write(outcome.stderr.decode(errors="replace"))
        raise GarError("The measured process failed. Its message is above.")
    return Cost(elapsed, _cpu_seconds_of_children() - cpu_before)


def _cpu_seconds_of_children() -> float:
    times = os.times()
    return times.children_user + times.children_system


def peak_megabytes(arguments: Sequence[str]) -> float:
    """Run Python with ``arguments`` in a new process, and return its peak resident memory."""
    if os.name != "posix":
        raise GarError("Memory benchmarks need Linux or macOS.")

    measured = [sys.executable, *arguments]
    launcher = [sys.executable, "-c", _RUN_AND_PRINT_PEAK]
    outcome = subprocess.run([*launcher, *measured], stdout=subprocess.PIPE, check=False)
    if outcome.returncode != 0:
        raise GarError("The measured process failed. Its message is above.")
    return int(outcome.stdout) / RSS_UNITS_PER_MEGABYTE


# The transition prior computed the plain way, to check the fast one and to time it against.
#
# It takes one component at a time, and asks autograd for the derivative that ``ComponentFlow``
# has in closed form. S is the number of blocks in the batch, B * T * N.


def _loc_and_log_scale(
    flow: ConditionalFlow, component: int, context: Tensor
) -> tuple[Tensor, Tensor]:
    """Run one component's MLP on ``context [S, C]``. Both results are ``[S]``."""
    per_component = flow.output.shape[:2]
    hidden_weight = flow.hidden.weight.unflatten(0, per_component)[component]
    hidden_bias = flow.hidden.bias.unflatten(0, per_component)[component]

    units = torch.tanh(context @ hidden_weight.T + hidden_bias)
    outputs = units @ flow.output[component] + flow.bias[:, component]
    loc, log_scale = outputs.T
    return loc + context @ flow.skip[component], log_scale


def _warp(warp: MonotonicTransform, component: int, u: Tensor) -> Tensor:
    """Apply one component's monotonic transform to ``u [S]``."""
    if not warp.bends:
        return u
    slopes, rates = warp.slopes_and_rates()
    slope = slopes[:, component]
    rate = rates[:, component]
    shift = warp.shift[:, component]
    bent = torch.tanh(u[:, None] * rate + shift)
    return u + (slope / rate * bent).sum(1)


def _noise(flow: ConditionalFlow, component: int, conditioned: Tensor, inputs: Tensor) -> Tensor:
    """Return one component's ε ``[S]``. A row of ``inputs`` is the context, then the value."""
    context = inputs[:, :-1]
    value = inputs[:, -1]
    loc, log_scale = _loc_and_log_scale(flow, component, context)
    loc = torch.where(conditioned, loc, flow.unconditional[0, component])
    log_scale = torch.where(conditioned, log_scale, flow.unconditional[1, component])
    u = (value - loc) / log_scale.exp()
    return _warp(flow.warp, component, u)


def reference_log_prob(prior: TransitionPrior, z: Tensor, observed: Observed) -> Tensor:
    """Return each component's log density, shaped like ``z [B, T, N, L]``.

    It forms each component's whole batch-by-batch Jacobian and keeps one entry per sample, so its
    cost grows with the square of the batch.
    """
    context, conditioned = prior.context(z, observed)
    context = context.flatten(0, 2)  # [S, C]
    conditioned = conditioned.expand_as(z).flatten(0, 2)  # [S, L]
    samples = z.flatten(0, 2)  # [S, L]

    log_probs = []
    for component, values in enumerate(samples.T):
        noise_of = partial(_noise, prior.flow, component, conditioned[:, component])
        inputs = torch.cat([context, values[:, None]], dim=1)
        whole = jacobian(noise_of, inputs, create_graph=True, vectorize=True)  # [S, S, C + 1]
        slope = whole[:, :, -1].diagonal()
        log_slope = slope.abs().log()
        noise = noise_of(inputs)
        log_probs.append(log_slope - 0.5 * noise.square() - LOG_ROOT_TWO_PI)
    return torch.stack(log_probs, dim=1).reshape(z.shape)


# The backbone and the prior, each against a plain version of itself.


FIRST_FRAME = 20
FRAMES = 10
"""The timed clip has the Volleyball presets' length, and surrounds the match's first event."""

CROP_SIZE = (128, 64)
"""The height and the width of an actor's crop, as in ``volleyball-crops``."""

PERTURBATION = 0.05
"""Moves the prior's weights off their start, where much of it is the identity."""


def _simulated_clip() -> tuple[Images, Tracks]:
    """Return frames at 720p, with twelve players who are all visible."""
    match = Match(0, 2)
    frames = [match.render(FIRST_FRAME + step) for step in range(FRAMES)]
    images = [frame.image.repeat(2, axis=0).repeat(2, axis=1) for frame in frames]

    pixel_boxes = np.stack([frame.boxes for frame in frames])
    tracks = Tracks.empty(*pixel_boxes.shape[:2])
    tracks.boxes[:] = pixel_boxes / (WIDTH, HEIGHT, WIDTH, HEIGHT)
    tracks.visible[:] = True
    return images, tracks


@torch.inference_mode()
def _describe(backbone: Backbone, images: Images, tracks: Tracks, planar: bool = False) -> Tensor:
    """With ``planar``, the pixels lie in memory channel by channel, which is torch's default."""
    pixels = torch.from_numpy(clip_pixels(backbone.settings, images, tracks))
    if planar:
        pixels = pixels.permute(0, 3, 1, 2).contiguous().permute(0, 2, 3, 1)
    device = backbone.mean.device
    boxes = torch.from_numpy(tracks.boxes).to(device)
    visible = torch.from_numpy(tracks.visible).to(device)
    return backbone(pixels.to(device), boxes, visible).cpu()


def feature_speed(device: torch.device, weights: str) -> dict[str, Any]:
    """Time a plain float32 ResNet-18 on whole frames against gar's, on frames and on crops."""
    images, tracks = _simulated_clip()
    dtype = pick_dtype(device)
    on_frames = Backbone(BackboneSettings(weights=weights))
    on_frames.load_pretrained()
    on_crops = Backbone(BackboneSettings(weights=weights, mode="crop", size=CROP_SIZE))
    on_crops.load_state_dict(on_frames.state_dict())

    fast = partial(_describe, on_frames.frozen(dtype).to(device), images, tracks)
    crops = partial(_describe, on_crops.frozen(dtype).to(device), images, tracks)
    on_frames.network.to(memory_format=torch.contiguous_format)
    plain = partial(_describe, on_frames.to(device), images, tracks, planar=True)

    fast_seconds = seconds(fast, repeats=2)
    crop_seconds = seconds(crops, repeats=2)
    plain_seconds = seconds(plain, repeats=2)
    similarity = torch.cosine_similarity(plain(), fast(), dim=-1)
    return {
        "dtype": str(dtype).removeprefix("torch."),
        "plain_seconds_a_frame": plain_seconds / FRAMES,
        "whole_frame_ratio": plain_seconds / fast_seconds,
        "crop_ratio": plain_seconds / crop_seconds,
        "least_cosine": float(similarity.min()),
    }


def prior_speed(device: torch.device) -> dict[str, Any]:
    """Time the prior, forward and backward, at NCTRL's size: 64 sequences, 6 steps, 8 latents."""
    torch.manual_seed(0)
    prior = TransitionPrior(size=8, width=32, bends=2, lags=2).to(device)
    z = torch.randn(64, 6, 1, 8, device=device, requires_grad=True)
    for parameter in prior.parameters():
        parameter.data += PERTURBATION * torch.randn_like(parameter)
    observed = Observed.of(z.detach())

    def fast() -> Tensor:
        return prior(z, observed).log_prob(z)

    def plain() -> Tensor:
        return reference_log_prob(prior, z, observed)

    fast_seconds = seconds(lambda: fast().sum().backward(), repeats=50)
    plain_seconds = seconds(lambda: plain().sum().backward())
    difference = (fast() - plain()).detach().abs()
    return {
        "seconds": fast_seconds,
        "ratio": plain_seconds / fast_seconds,
        "largest_difference": float(difference.max()),
    }


# A few clips to time a recipe on: some of the user's own, or generated ones.


VOLLEYBALL_CLIPS = {"train": 2152, "val": 1341, "test": 1337}
"""The real dataset's size, which generated clips stand for."""

FRAME_SIZE = (1280, 720)
"""The width and the height of most of its frames."""

GRAIN = 6
"""Grey levels. With so much noise and this quality, a file is about as large as a real one."""
JPEG_QUALITY = 92

FEWEST_CLIPS = 2
"""The first clip only warms the networks up."""


class Recipe(NamedTuple):
    """What the user wants timed. Without ``data``, the weights are random in any case."""

    config: str
    overrides: Sequence[str] = ()
    data: Path | None = None
    random_weights: bool = False

    def load(self) -> TrainConfig:
        config = load_train_config(self.config, self.overrides)
        if self.data is not None and not self.random_weights:
            return config

        overrides = [*self.overrides, f"actors.detector.name={RANDOM}"]
        if config.actors.backbone is not None:
            overrides.append("actors.backbone.weights=random")
        return load_train_config(self.config, overrides)


class SampleSample(NamedTuple):
    """Some consecutive clips, and how many each split of the whole dataset has."""

    setup: TrainSetup
    clips: list[Clip]
    counts: dict[str, int]
    simulated: bool


@contextmanager
def sample_sample_of(recipe: Recipe, count: int) -> Iterator[SampleSample]:
    """Yield up to ``count`` clips. Their cache is empty, and is deleted afterwards."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        config = recipe.load()
        own_cache = config.data.model_copy(update={"cache": str(folder / "cache")})
        config = config.model_copy(update={"data": own_cache})
        data = recipe.data or _generate(folder / "data", config, count)

        setup = TrainSetup.make(config, data)
        clips = _most_complete(setup.dataset.clips)[:count]
        if len(clips) < FEWEST_CLIPS:
            raise bad_input(data, "it has too few clips to time", "Leave out --data.")
        counts = setup.dataset.counts() if recipe.data else VOLLEYBALL_CLIPS
        yield SampleSample(setup, clips, counts, is_simulated(data))


def _most_complete(clips: list[Clip]) -> list[Clip]:
    """Return the clips that have frames, if any have."""
    return [clip for clip in clips if clip.footage is not None] or clips


def _generate(folder: Path, config: TrainConfig, count: int) -> Path:
    """Write one simulated match, with the frames that ``config`` reads."""
    actors = config.actors
    offsets = set(actors.offsets.tolist())
    if actors.ball is not None and config.data.tracks_ball:
        ball_offsets = np.round(actors.ball.offset_seconds * actors.fps).astype(int)
        offsets.update(ball_offsets.tolist())
    write_dataset(folder, (1, 0, 0), count, sorted(offsets), ball=True)

    width, height = FRAME_SIZE
    grain = np.random.default_rng(0).normal(0, GRAIN, (height, width, 1)).astype(np.int16)
    for path in folder.rglob("*.jpg"):
        with Image.open(path) as small:
            enlarged = np.asarray(small.resize(FRAME_SIZE, Image.Resampling.NEAREST))
        grainy = (enlarged + grain).clip(0, 255).astype(np.uint8)
        Image.fromarray(grainy).save(path, quality=JPEG_QUALITY)
    return folder


# A training epoch from the cache at the Volleyball dataset's size, on generated features.


DISTINCT_RECORDS = 64
"""All further records are hard links to these, so ten times the clips need no more disk."""

TRAINED_CLIPS = 320
"""The memory benchmark loads every clip, but trains on only so many."""

LOADED_AT_ONCE = 32
"""It loads them in batches of the preset's size."""

BOX_SIZE = 0.1
"""The width and the height of every generated box, in fractions of the image."""

HIDDEN_SHARE = 0.05
"""A few generated actors are missing, so that the masks have work to do."""


def _build(device: str) -> tuple[TrainConfig, Recogniser]:
    config = load_train_config("volleyball-frozen", ["actors.count=12", f"runtime.device={device}"])
    labels = list(LABELS)
    info = ModelInfo(
        actors=config.actors,
        model=config.model,
        labels=labels,
        sport="volleyball",
        mirror=mirror_indices(labels, list(MIRROR_PAIRS)),
    )
    return config, Recogniser(info)


def _random_record(model: Recogniser, random: np.random.Generator) -> Sample:
    shape = (model.info.actors.frames, model.info.actors.count)
    corners = random.random((*shape, 2), np.float32) * (1 - BOX_SIZE)
    tracks = Tracks(
        boxes=np.concatenate([corners, corners + BOX_SIZE], axis=-1),
        visible=random.random(shape) > HIDDEN_SHARE,
        actions=np.zeros(shape[1], int),
    )
    both_views = random.random((2, *shape, model.describer.appearance_size))
    return {**sample_of(tracks, aspect=16 / 9), "appearance": both_views.astype(np.float16)}


def _generated_clips(model: Recogniser, folder: str, count: int) -> ClipDataset:
    cache = Cache(folder)
    random = np.random.default_rng(0)
    keys = [hash_of(index) for index in range(count)]
    clips = []
    for index, key in enumerate(keys):
        if index < DISTINCT_RECORDS:
            cache.put(key, _random_record(model, random))
        else:
            cache.path(key).parent.mkdir(exist_ok=True)
            os.link(cache.path(keys[index % DISTINCT_RECORDS]), cache.path(key))
        label = LABELS[index % len(LABELS)]
        clips.append(ReadyClip(Clip(key, "generated", 0.0, label), key))

    info = model.info
    return ClipDataset(clips, info.actors, info.labels, cache, info.mirror)


def _time_one_epoch(
    name: str,
    objective: LatentObjective | ClassifierObjective,
    data: ClipDataset,
    schedule: Schedule,
    runtime: Runtime,
) -> float:
    one_epoch = schedule.model_copy(update={"epochs": 1})
    stage = Stage(name, objective, data, one_epoch, trained=objective.trained)
    began = time.perf_counter()
    fit(stage, Checkpointer(runtime), 0)
    return time.perf_counter() - began


def _time_both_phases(
    config: TrainConfig, model: Recogniser, data: ClipDataset
) -> dict[str, float]:
    settings = config.train
    runtime = Runtime(config.runtime)
    latent = LatentObjective(model, settings)
    classifier = ClassifierObjective(model, settings, runtime)
    first_phase = _time_one_epoch("latent", latent, data, settings.latent, runtime)
    second_phase = _time_one_epoch("classifier", classifier, data, settings.classifier, runtime)
    return {"latent_seconds": first_phase, "classifier_seconds": second_phase}


def _use_memory(clips: int, device: str) -> None:
    """Load every batch of an epoch, and then train on a few while the whole set is still held."""
    config, model = _build(device)
    with TemporaryDirectory() as folder:
        data = _generated_clips(model, folder, clips)
        items = data.shuffled(np.random.default_rng(0))
        for start in range(0, clips, LOADED_AT_ONCE):
            data.batch(items[start : start + LOADED_AT_ONCE])
        few = ClipDataset(
            data.clips[:TRAINED_CLIPS], data.settings, LABELS, data.cache, data.mirror
        )
        _time_both_phases(config, model, few)


def epoch_speed(device: str, clips: int) -> dict[str, Any]:
    """Time an epoch of each phase of ``volleyball-frozen``, and see how memory grows with clips."""
    megabytes = peak_megabytes(["-m", __name__, str(clips), device])
    megabytes_at_ten_times = peak_megabytes(["-m", __name__, str(10 * clips), device])
    config, model = _build(device)
    with TemporaryDirectory() as folder:
        times = _time_both_phases(config, model, _generated_clips(model, folder, clips))
    return {
        "clips": clips,
        **times,
        "peak_megabytes": megabytes,
        "memory_ratio_at_ten_times": megabytes_at_ten_times / megabytes,
    }


if __name__ == "__main__":
    _use_memory(int(sys.argv[1]), sys.argv[2])


# The host's work for one training clip, against that of a plain loader.


CLIPS = 8
EPOCHS = 3

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def loader_speed(recipe: Recipe) -> dict[str, Any]:
    """Return the host's CPU seconds for a clip, with the frames decoded here or on the device.

    The plain loader reads as many frames of each clip as the recipe shows in training.
    """
    backbone = recipe.load().actors.backbone
    if backbone is None or backbone.mode != "roi":
        cause = "this benchmark needs a backbone on whole frames"
        raise bad_input(recipe.config, cause, "Try --config volleyball.")

    with sample_sample_of(recipe, CLIPS) as sample, threads(1), one_opencv_thread():
        info = sample.setup.info
        actors = info.actors
        no_boxes = Tracks.empty(actors.frames, actors.count)
        clips = [ReadyClip(replace(clip, tracks=no_boxes)) for clip in sample.clips]
        if not can_decode_on_device(clips, actors):
            cause = "this benchmark needs frames in JPEG files, and torchvision's decoder of them"
            fix = "Leave out --data, and use torchvision 0.20 or later."
            raise bad_input(sample.setup.dataset.path, cause, fix)

        shown_steps = sample.setup.config.train.augment.frames
        frames = min(shown_steps or actors.frames, actors.frames)
        dataset = partial(ClipDataset, clips, actors, info.labels, Cache(), info.mirror)
        decoded = dataset(pixels=True, shown_steps=shown_steps)
        encoded = dataset(pixels=True, shown_steps=shown_steps, encoded=True)
        on_host = _cpu_seconds(partial(_own_epoch, decoded))
        on_device = _cpu_seconds(partial(_own_epoch, encoded))
        plain = _cpu_seconds(partial(_plain_epoch, clips, frames, backbone.size))

    return {
        "simulated": sample.simulated,
        "frames_a_clip": frames,
        "plain_cpu_seconds_a_clip": plain / len(clips),
        "share_with_host_decoding": on_host / plain,
        "share_with_device_decoding": on_device / plain,
    }


def _cpu_seconds(epoch: Callable[[], None]) -> float:
    epoch()  # so that every loader finds the files in memory
    return sum(cost_of(epoch).cpu_seconds for _ in range(EPOCHS)) / EPOCHS


def _own_epoch(data: ClipDataset) -> None:
    for item in data.shuffled(np.random.default_rng(0)):
        data.batch(item[None])


def _plain_epoch(clips: Sequence[ReadyClip], frames: int, size: tuple[int, int]) -> None:
    transform = Compose([Resize(size), ToTensor(), Normalize(IMAGENET_MEAN, IMAGENET_STD)])

    def load(path: Path) -> Tensor:
        with Image.open(path) as image:
            return transform(image.convert("RGB"))

    for ready in clips:
        assert isinstance(ready.clip.footage, FrameFiles)
        paths = [path for path in ready.clip.footage.paths if path is not None]
        torch.stack([load(path) for path in paths[:frames]])


SECONDS_A_MINUTE = 60
BYTES_A_GIGABYTE = 1e9


class _Effort(NamedTuple):
    """How many clips are extracted, and how many steps warm up and are timed in each phase."""

    clips: int
    warm_steps: int
    timed_steps: int


ON_A_GPU = _Effort(clips=25, warm_steps=12, timed_steps=30)
"""The warm-up uses up the batches that the loaders make ahead, which would hide a slow loader."""

ON_A_CPU = _Effort(clips=4, warm_steps=1, timed_steps=1)
"""A step takes many seconds, and varies little."""


def recipe_speed(recipe: Recipe) -> dict[str, Any]:
    """Return each stage's seconds for one clip, and its minutes in a whole run and test."""
    runtime = Runtime(recipe.load().runtime)
    effort = ON_A_CPU if runtime.device.type == "cpu" else ON_A_GPU
    with sample_sample_of(recipe, effort.clips) as sample, keeping_random_state():
        seconds, record_bytes = _time_stages(sample, runtime, effort)

    result: dict[str, Any] = {"config": recipe.config, "simulated": sample.simulated}
    result["clips"] = sum(sample.counts.values())
    passes = clips_through_stages(sample.setup.config.train, sample.counts)
    minutes = {stage: seconds[stage] * passes[stage] / SECONDS_A_MINUTE for stage in seconds}
    for stage in seconds:
        result[f"{stage}_seconds_a_clip"] = seconds[stage]
        result[f"{stage}_minutes"] = minutes[stage]
    result["total_minutes"] = sum(minutes.values())
    result["cache_gigabytes"] = record_bytes * result["clips"] / BYTES_A_GIGABYTE
    if runtime.device.type == "cuda":
        result["device_gigabytes"] = torch.cuda.max_memory_reserved() / BYTES_A_GIGABYTE
    return result


def clips_through_stages(settings: TrainSettings, counts: dict[str, int]) -> dict[str, int]:
    """Count the clips that pass through each stage, if the last epoch is the one chosen."""
    trained = 0
    if settings.protocol != "final":
        trained += counts["train"]
    if settings.protocol != "select":
        trained += counts["train"] + counts["val"]
    return {
        "ball": sum(counts.values()),
        "actors": sum(counts.values()),
        "latent": trained * settings.latent.epochs,
        "classifier": trained * settings.classifier.epochs,
    }


def _time_stages(
    sample: SampleSample, runtime: Runtime, effort: _Effort
) -> tuple[dict[str, float], float]:
    """Return the seconds for one clip of each stage that runs, and a clip's bytes in the cache."""
    setup = sample.setup
    model = setup.new_model()
    filler = cache_filler(model, setup.config.data, runtime, flips=setup.info.mirror is not None)
    announce_networks(filler, sample.clips, runtime)

    seconds = {}
    if filler.ball_finder is not None:
        seconds["ball"] = _time_ball(filler.ball_finder, sample.clips, filler.cache)
    seconds["actors"] = _time_actors(filler, sample.clips)
    extraction = filler.run(sample.clips)
    if extraction.failures:
        cause = f"a clip cannot be read{extraction.first_failure}"
        raise bad_input(setup.dataset.path, cause, "gar inspect lists its problems.")

    settings = setup.config.train
    phases = Phases(setup, filler.cache, runtime, "timing", model)
    latent_stage = phases.latent_stage(_repeated(extraction.ready, settings.latent, effort))
    if latent_stage is not None:
        seconds["latent"] = _time_steps(latent_stage, runtime, effort)
    clips = _repeated(extraction.ready, settings.classifier, effort)
    with autotuned_convolutions():
        seconds["classifier"] = _time_steps(phases.classifier_stage(clips, [], 1), runtime, effort)

    cached_bytes = sum(path.stat().st_size for path in filler.cache.root.rglob("*.npy"))
    return seconds, cached_bytes / len(sample.clips)


def _time_ball(finder: BallFinder, clips: Sequence[Clip], cache: Cache) -> float:
    """So few clips go to one process. In a whole run, each worker is taken to be as quick."""
    alone = replace(finder, workers=0)
    elapsed = cost_of(lambda: alone.find(clips, cache)).seconds
    return elapsed / len(clips) / max(1, finder.workers)


def _time_actors(filler: CacheFiller, clips: Sequence[Clip]) -> float:
    first, *others = clips
    filler.run([first])  # loads the networks
    return cost_of(lambda: filler.run(others)).seconds / len(others)


def _repeated(clips: Sequence[ReadyClip], schedule: Schedule, effort: _Effort) -> list[ReadyClip]:
    """Repeat the clips until they fill one epoch of just the steps that are needed."""
    steps = effort.warm_steps + effort.timed_steps
    return list(islice(cycle(clips), steps * schedule.batch))


def _time_steps(stage: Stage, runtime: Runtime, effort: _Effort) -> float:
    """Return the seconds for one clip, from the first step after the warm-up to the end."""
    began_at: dict[int, float] = {}

    def note_step(_: nn.Module, arguments: tuple[Batch, Step]) -> None:
        _batch, step = arguments
        began_at.setdefault(step.index, time.perf_counter())

    one_epoch = stage.schedule.model_copy(update={"epochs": 1})
    with stage.objective.register_forward_pre_hook(note_step):
        fit(replace(stage, schedule=one_epoch), Checkpointer(runtime), seed=0)
    elapsed = time.perf_counter() - began_at[effort.warm_steps]
    return elapsed / (effort.timed_steps * stage.schedule.batch)
