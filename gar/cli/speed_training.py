"""The benchmarks of ``gar speed`` that concern training, and the stopwatches of all of them."""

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
from statistics import mean, median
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
from gar.datasets.extraction import ReadyClip
from gar.datasets.loader import ClipDataset, can_decode_on_device
from gar.datasets.opening import mirror_indices
from gar.datasets.volleyball_labels import LABELS, MIRROR_PAIRS
from gar.latent.flows import LOG_ROOT_TWO_PI, ConditionalFlow
from gar.latent.observed import Observed
from gar.latent.priors import TransitionPrior
from gar.models.backbone import Backbone, clip_pixels
from gar.models.features import sample_of
from gar.models.recogniser import ModelInfo, Recogniser
from gar.models.settings import BackboneSettings
from gar.perception.hub import RANDOM
from gar.perception.tracks import Tracks
from gar.training.checkpoint import Checkpointer
from gar.training.config import TrainConfig, TrainSettings, load_train_config
from gar.training.loop import Stage, Step, fit
from gar.training.losses import ClassifierObjective, LatentObjective
from gar.training.run import classifier_stage, latent_stage
from gar.training.runtime import Batch, Runtime
from gar.training.setup import TrainSetup, announce_networks, cache_filler
from gar.video.images import one_opencv_thread
from gar.volleyball.simulator.drawing import HEIGHT, WIDTH
from gar.volleyball.simulator.match import simulate_clips, write_dataset

VOLLEYBALL_CLIPS = {"train": 2152, "val": 1341, "test": 1337}
"""The real dataset's size, which generated clips stand for."""

PROCESS_FAILED = "The measured process failed. Its message is above."


class Cost(NamedTuple):
    """What a job took: seconds on the clock, and the CPU's seconds summed over all its threads."""

    seconds: float
    cpu_seconds: float


def cost_of(job: Callable[[], object]) -> Cost:
    cpu_began = time.process_time()
    began = time.perf_counter()
    job()
    if torch.cuda.is_available():  # a GPU works on after the call has returned
        torch.cuda.synchronize()
    elif torch.backends.mps.is_available():
        torch.mps.synchronize()
    return Cost(time.perf_counter() - began, time.process_time() - cpu_began)


def seconds(job: Callable[[], object], repeats: int = 3) -> float:
    """Return the median wall time of ``repeats`` runs of ``job``, after one run to warm up."""
    cost_of(job)
    return median(cost_of(job).seconds for _ in range(repeats))


def cost_of_process(arguments: Sequence[str]) -> Cost:
    """Run Python with ``arguments`` in a new process. Windows tells none of its CPU seconds."""
    before = os.times()
    began = time.perf_counter()
    outcome = subprocess.run([sys.executable, *arguments], capture_output=True, check=False)
    elapsed = time.perf_counter() - began
    after = os.times()
    if outcome.returncode != 0:
        sys.stderr.write(outcome.stderr.decode(errors="replace"))
        raise GarError(PROCESS_FAILED)
    user = after.children_user - before.children_user
    return Cost(elapsed, user + after.children_system - before.children_system)


def peak_megabytes(arguments: Sequence[str]) -> float:
    """Run Python with ``arguments`` in a new process, and return its peak resident memory."""
    if os.name != "posix":
        raise GarError("Memory benchmarks need Linux or macOS.")

    # A new process counts its parent's peak memory as its own, so a small one has to start it.
    launcher = (
        "import resource, subprocess, sys\n"
        "status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)\n"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)\n"
        "sys.exit(status)"
    )
    command = [sys.executable, "-c", launcher, sys.executable, *arguments]
    outcome = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if outcome.returncode != 0:
        raise GarError(PROCESS_FAILED)
    return int(outcome.stdout) / (2**20 if sys.platform == "darwin" else 2**10)  # bytes, or KiB


def feature_speed(device: torch.device, weights: str, frames: int = 10) -> dict[str, Any]:
    """Time a plain float32 ResNet-18 on 720p frames against gar's, on frames and on crops."""
    scene, (event,) = simulate_clips(seed=0, clips=1, pillars=1, ball=False)
    rendered = list(scene.pictures(event.time + np.arange(frames) / 25))
    images = [frame.image.repeat(2, axis=0).repeat(2, axis=1) for frame in rendered]
    pixel_boxes = np.stack([frame.boxes for frame in rendered])
    tracks = Tracks.empty(*pixel_boxes.shape[:2])
    tracks.boxes[:] = pixel_boxes / (WIDTH, HEIGHT, WIDTH, HEIGHT)
    tracks.visible[:] = True

    @torch.inference_mode()
    def features(backbone: Backbone, planar: bool = False) -> Tensor:
        pixels = torch.from_numpy(clip_pixels(backbone.settings, images, tracks))
        if planar:  # channel by channel in memory, which is torch's default
            pixels = pixels.permute(0, 3, 1, 2).contiguous().permute(0, 2, 3, 1)
        boxes = torch.from_numpy(tracks.boxes).to(device)
        visible = torch.from_numpy(tracks.visible).to(device)
        return backbone(pixels.to(device), boxes, visible).cpu()

    dtype = pick_dtype(device)
    on_frames = Backbone(BackboneSettings(weights=weights))
    on_frames.load_pretrained()
    on_crops = Backbone(BackboneSettings(weights=weights, mode="crop", size=(128, 64)))
    on_crops.load_state_dict(on_frames.state_dict())
    fast = partial(features, on_frames.frozen(dtype).to(device))
    crops = partial(features, on_crops.frozen(dtype).to(device))
    on_frames.network.to(memory_format=torch.contiguous_format)
    plain = partial(features, on_frames.to(device), planar=True)

    fast_seconds = seconds(fast, repeats=2)
    crop_seconds = seconds(crops, repeats=2)
    plain_seconds = seconds(plain, repeats=2)
    return {
        "dtype": str(dtype).removeprefix("torch."),
        "plain_seconds_a_frame": plain_seconds / frames,
        "whole_frame_ratio": plain_seconds / fast_seconds,
        "crop_ratio": plain_seconds / crop_seconds,
        "least_cosine": float(torch.cosine_similarity(plain(), fast(), dim=-1).min()),
    }


def prior_speed(device: torch.device) -> dict[str, Any]:
    """Time the prior, forward and backward, at NCTRL's size: 64 sequences, 6 steps, 8 latents."""
    torch.manual_seed(0)
    prior = TransitionPrior(size=8, width=32, bends=2, lags=2).to(device)
    z = torch.randn(64, 6, 1, 8, device=device, requires_grad=True)
    for parameter in prior.parameters():  # at their start, much of the prior is the identity
        parameter.data += 0.05 * torch.randn_like(parameter)
    observed = Observed.of(z.detach())

    def fast() -> Tensor:
        return prior(z, observed).log_prob(z)

    plain = partial(reference_log_prob, prior, z, observed)
    fast_seconds = seconds(lambda: fast().sum().backward(), repeats=50)
    plain_seconds = seconds(lambda: plain().sum().backward())
    return {
        "seconds": fast_seconds,
        "ratio": plain_seconds / fast_seconds,
        "largest_difference": float((fast() - plain()).detach().abs().max()),
    }


def reference_log_prob(prior: TransitionPrior, z: Tensor, observed: Observed) -> Tensor:
    """Return each component's log density the plain way, shaped like ``z [B, T, N, L]``.

    It takes one component at a time, and asks autograd for the derivative that the prior has in
    closed form. That forms a Jacobian over all S = B T N blocks, so its cost grows with S².
    """
    context, conditioned = prior.context(z, observed)
    context = context.flatten(0, 2)  # [S, C]
    conditioned = conditioned.expand_as(z).flatten(0, 2)  # [S, L]

    log_probs = []
    for component, values in enumerate(z.flatten(0, 2).T):
        noise_of = partial(_noise, prior.flow, component, conditioned[:, component])
        inputs = torch.cat([context, values[:, None]], dim=1)
        whole = jacobian(noise_of, inputs, create_graph=True, vectorize=True)  # [S, S, C + 1]
        log_slope = whole[:, :, -1].diagonal().abs().log()
        log_probs.append(log_slope - 0.5 * noise_of(inputs).square() - LOG_ROOT_TWO_PI)
    return torch.stack(log_probs, dim=1).reshape(z.shape)


def _noise(flow: ConditionalFlow, component: int, conditioned: Tensor, inputs: Tensor) -> Tensor:
    """Return one component's ε ``[S]``. A row of ``inputs`` is the context, then the value."""
    context = inputs[:, :-1]
    weight = flow.hidden.weight.unflatten(0, flow.output.shape[:2])[component]
    bias = flow.hidden.bias.unflatten(0, flow.output.shape[:2])[component]
    units = torch.tanh(context @ weight.T + bias)
    loc, log_scale = (units @ flow.output[component] + flow.bias[:, component]).T
    loc = loc + context @ flow.skip[component]
    loc = torch.where(conditioned, loc, flow.unconditional[0, component])
    log_scale = torch.where(conditioned, log_scale, flow.unconditional[1, component])
    u = (inputs[:, -1] - loc) / log_scale.exp()
    if not flow.warp.bends:
        return u

    slopes, rates = flow.warp.slopes_and_rates()
    bent = torch.tanh(u[:, None] * rates[:, component] + flow.warp.shift[:, component])
    return u + (slopes[:, component] / rates[:, component] * bent).sum(1)


def epoch_speed(device: str, clips: int) -> dict[str, Any]:
    """Time an epoch of each phase of ``volleyball-frozen``, and see how memory grows with clips."""
    megabytes = peak_megabytes(["-m", __name__, device, str(clips)])
    megabytes_at_ten_times = peak_megabytes(["-m", __name__, device, str(10 * clips)])
    return {
        "clips": clips,
        **time_epochs(device, clips),
        "peak_megabytes": megabytes,
        "memory_ratio_at_ten_times": megabytes_at_ten_times / megabytes,
    }


def time_epochs(device: str, clips: int, trained: int | None = None) -> dict[str, float]:
    """Train on generated features. With ``trained``, all are loaded, and only so many learned."""
    config = load_train_config("volleyball-frozen", ["actors.count=12", f"runtime.device={device}"])
    labels = list(LABELS)
    mirror = mirror_indices(labels, list(MIRROR_PAIRS))
    info = ModelInfo(
        actors=config.actors, model=config.model, labels=labels, sport="volleyball", mirror=mirror
    )
    model = Recogniser(info)
    runtime = Runtime(config.runtime)
    phases: dict[str, LatentObjective | ClassifierObjective] = {
        "latent": LatentObjective(model, config.train),
        "classifier": ClassifierObjective(model, config.train, runtime),
    }

    times = {}
    with TemporaryDirectory() as folder:
        cache = Cache(folder)
        ready = _generated_features(model, cache, clips)
        everything = ClipDataset(ready, info.actors, labels, cache, mirror)
        data = everything
        if trained is not None:
            items = everything.shuffled(np.random.default_rng(0))
            for start in range(0, clips, config.train.latent.batch):
                everything.batch(items[start : start + config.train.latent.batch])
            data = ClipDataset(ready[:trained], info.actors, labels, cache, mirror)

        for name, objective in phases.items():
            one_epoch = getattr(config.train, name).model_copy(update={"epochs": 1})
            stage = Stage(name, objective, data, one_epoch, trained=objective.trained)
            times[f"{name}_seconds"] = cost_of(
                partial(fit, stage, Checkpointer(runtime), 0)
            ).seconds
    return times


def _generated_features(model: Recogniser, cache: Cache, count: int) -> list[ReadyClip]:
    distinct = 64  # all further records are hard links, so more clips need no more disk
    shape = (model.info.actors.frames, model.info.actors.count)
    random = np.random.default_rng(0)
    keys = [hash_of(index) for index in range(count)]
    clips = []
    for index, key in enumerate(keys):
        if index < distinct:
            corners = random.random((*shape, 2), np.float32) * 0.9
            boxes = np.concatenate([corners, corners + 0.1], axis=-1)
            visible = random.random(shape) > 0.05  # so that the masks have work to do
            tracks = Tracks(boxes=boxes, visible=visible, actions=np.zeros(shape[1], int))
            views = random.random((2, *shape, model.describer.appearance_size)).astype(np.float16)
            cache.put(key, {**sample_of(tracks, aspect=16 / 9), "appearance": views})
        else:
            cache.path(key).parent.mkdir(exist_ok=True)
            os.link(cache.path(keys[index % distinct]), cache.path(key))
        clips.append(ReadyClip(Clip(key, "generated", 0.0, LABELS[index % len(LABELS)]), key))
    return clips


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

    @contextmanager
    def sample(self, count: int) -> Iterator[tuple[TrainSetup, list[Clip]]]:
        """Yield up to ``count`` clips, with frames if any have them, and a cache that is empty."""
        with TemporaryDirectory() as folder:
            config = self.load()
            own_cache = config.data.model_copy(update={"cache": str(Path(folder, "cache"))})
            config = config.model_copy(update={"data": own_cache})
            data = self.data or _generated_match(Path(folder, "data"), config, count)

            setup = TrainSetup.make(config, data)
            with_frames = [clip for clip in setup.dataset.clips if clip.footage is not None]
            clips = (with_frames or setup.dataset.clips)[:count]
            if len(clips) < 2:  # the first only warms the networks up
                raise bad_input(data, "it has too few clips to time", "Leave out --data.")
            yield setup, clips


def _generated_match(folder: Path, config: TrainConfig, count: int) -> Path:
    """Write the frames that ``config`` reads, at 720p and with files as large as real ones."""
    actors = config.actors
    offsets = set(actors.offsets.tolist())
    if actors.ball is not None and config.data.tracks_ball:
        offsets.update(np.round(actors.ball.offset_seconds * actors.fps).astype(int).tolist())
    write_dataset(folder, (1, 0, 0), count, sorted(offsets), ball=True)

    grain = np.random.default_rng(0).normal(0, 6, (720, 1280, 1)).astype(np.int16)
    for path in folder.rglob("*.jpg"):
        with Image.open(path) as small:
            enlarged = np.asarray(small.resize((1280, 720), Image.Resampling.NEAREST))
        Image.fromarray((enlarged + grain).clip(0, 255).astype(np.uint8)).save(path, quality=92)
    return folder


def loader_speed(recipe: Recipe) -> dict[str, Any]:
    """Return the host's CPU seconds for a clip, with the frames decoded here or on the device.

    They are shares of those of a plain loader, which reads as many frames as the recipe shows.
    """
    backbone = recipe.load().actors.backbone
    if backbone is None or backbone.mode != "roi":
        cause = "this benchmark needs a backbone on whole frames"
        raise bad_input(recipe.config, cause, "Try --config volleyball.")
    imagenet = Normalize(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
    transform = Compose([Resize(backbone.size), ToTensor(), imagenet])

    with recipe.sample(8) as (setup, sample), threads(1), one_opencv_thread():
        info = setup.info
        no_boxes = Tracks.empty(info.actors.frames, info.actors.count)
        clips = [ReadyClip(replace(clip, tracks=no_boxes)) for clip in sample]
        if not can_decode_on_device(clips, info.actors):
            cause = "this benchmark needs frames in JPEG files, and torchvision's decoder of them"
            fix = "Leave out --data, and use torchvision 0.20 or later."
            raise bad_input(setup.dataset.path, cause, fix)
        shown = setup.config.train.augment.frames
        frames = min(shown or info.actors.frames, info.actors.frames)

        def own_epoch(data: ClipDataset) -> None:
            for item in data.shuffled(np.random.default_rng(0)):
                data.batch(item[None])

        def plain_epoch() -> None:
            for clip in sample:
                assert isinstance(clip.footage, FrameFiles)
                paths = [path for path in clip.footage.paths if path is not None][:frames]
                torch.stack([transform(Image.open(path).convert("RGB")) for path in paths])

        def cpu_seconds(epoch: Callable[[], None]) -> float:
            epoch()  # so that every loader finds the files in memory
            return mean(cost_of(epoch).cpu_seconds for _ in range(3))

        dataset = partial(ClipDataset, clips, info.actors, info.labels, Cache(), info.mirror)
        decoded = dataset(pixels=True, shown_steps=shown)
        encoded = dataset(pixels=True, shown_steps=shown, encoded=True)
        on_host = cpu_seconds(partial(own_epoch, decoded))
        on_device = cpu_seconds(partial(own_epoch, encoded))
        plain = cpu_seconds(plain_epoch)
        return {
            "simulated": is_simulated(setup.dataset.path),
            "frames_a_clip": frames,
            "plain_cpu_seconds_a_clip": plain / len(clips),
            "share_with_host_decoding": on_host / plain,
            "share_with_device_decoding": on_device / plain,
        }


def recipe_speed(recipe: Recipe) -> dict[str, Any]:
    """Time each stage of a recipe with the code that trains it, and project a run and its test."""
    runtime = Runtime(recipe.load().runtime)
    count = 4 if runtime.device.type == "cpu" else 25
    with recipe.sample(count) as (setup, clips), keeping_random_state():
        seconds_a_clip, bytes_a_clip = _time_stages(setup, clips, runtime)
        simulated = is_simulated(setup.dataset.path)

    counts = setup.dataset.counts() if recipe.data else VOLLEYBALL_CLIPS
    passes = clips_through_stages(setup.config.train, counts)
    minutes = {stage: each * passes[stage] / 60 for stage, each in seconds_a_clip.items()}
    result: dict[str, Any] = {"config": recipe.config, "simulated": simulated}
    result["clips"] = sum(counts.values())
    for stage in minutes:
        result[f"{stage}_seconds_a_clip"] = seconds_a_clip[stage]
        result[f"{stage}_minutes"] = minutes[stage]
    result["total_minutes"] = sum(minutes.values())
    result["cache_gigabytes"] = bytes_a_clip * result["clips"] / 1e9
    if runtime.device.type == "cuda":
        result["device_gigabytes"] = torch.cuda.max_memory_reserved() / 1e9
    return result


def clips_through_stages(settings: TrainSettings, counts: dict[str, int]) -> dict[str, int]:
    """Count the clips that pass through each stage, if the last epoch is the one chosen."""
    trained = 0
    if settings.protocol != "final":
        trained += counts["train"]
    if settings.protocol not in ("select", "train"):
        trained += counts["train"] + counts["val"]
    return {
        "ball": sum(counts.values()),
        "actors": sum(counts.values()),
        "latent": trained * settings.latent.epochs,
        "classifier": trained * settings.classifier.epochs,
    }


def _time_stages(
    setup: TrainSetup, clips: Sequence[Clip], runtime: Runtime
) -> tuple[dict[str, float], float]:
    """Return the seconds for one clip of each stage that runs, and a clip's bytes in the cache."""
    model = setup.new_model()
    filler = cache_filler(model, setup.config.data, runtime, flips=setup.flips)
    cache = filler.cache
    announce_networks(filler, clips, runtime)

    times = {}
    finder = filler.ball_finder
    if finder is not None:  # So few clips go to one process, and each worker is taken to match it.
        alone = cost_of(lambda: replace(finder, workers=0).find(clips, cache)).seconds
        times["ball"] = alone / len(clips) / max(1, finder.workers)
    filler.run(clips[:1])  # loads the networks
    times["actors"] = cost_of(lambda: filler.run(clips[1:])).seconds / (len(clips) - 1)
    extraction = filler.run(clips)
    if extraction.failures:
        cause = f"a clip cannot be read{extraction.first_failure}"
        raise bad_input(setup.dataset.path, cause, "gar inspect lists its problems.")

    # On a CPU a step takes many seconds, and varies little. On a GPU, the warm-up uses up the
    # batches that the loaders make ahead, which would hide a slow loader.
    warm_steps = 1 if runtime.device.type == "cpu" else 12
    steps = warm_steps + (1 if runtime.device.type == "cpu" else 30)
    settings = setup.config.train
    repeated = list(islice(cycle(extraction.ready), steps * settings.latent.batch))
    stage = latent_stage("timing", setup, model, repeated, cache)
    if stage is not None:
        times["latent"] = _time_steps(stage, runtime, warm_steps)
    repeated = list(islice(cycle(extraction.ready), steps * settings.classifier.batch))
    stage = classifier_stage("timing", setup, model, repeated, [], 1, cache, runtime)
    with autotuned_convolutions():
        times["classifier"] = _time_steps(stage, runtime, warm_steps)
    return times, sum(path.stat().st_size for path in cache.root.rglob("*.npy")) / len(clips)


def _time_steps(stage: Stage, runtime: Runtime, warm_steps: int) -> float:
    """Return the seconds for one clip, from the first step after the warm-up to the epoch's end."""
    began_at: dict[int, float] = {}

    def note_step(_: nn.Module, arguments: tuple[Batch, Step]) -> None:
        began_at.setdefault(arguments[1].index, time.perf_counter())

    one_epoch = stage.schedule.model_copy(update={"epochs": 1})
    with stage.objective.register_forward_pre_hook(note_step):
        fit(replace(stage, schedule=one_epoch), Checkpointer(runtime), seed=0)
    elapsed = time.perf_counter() - began_at[warm_steps]
    return elapsed / ((stage.steps_per_epoch - warm_steps) * stage.batch_size)


if __name__ == "__main__":  # the process whose memory epoch_speed measures
    time_epochs(sys.argv[1], int(sys.argv[2]), trained=320)
