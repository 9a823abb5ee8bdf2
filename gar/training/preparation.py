"""Making clips ready for a model, with the work shared between the processes of a run."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from gar.core.devices import announce_device
from gar.core.errors import bad_input
from gar.core.progress import notice
from gar.datasets.ball_paths import BallFinder
from gar.datasets.clips import Clip
from gar.datasets.extraction import CacheFiller, Extraction
from gar.datasets.settings import DataSettings
from gar.datasets.splits import EVERY_SPLIT, in_split
from gar.features.appearance import AppearanceExtractor
from gar.recognition.info import ModelInfo
from gar.recognition.model import Recogniser
from gar.registry import SPORTS
from gar.tracking.plugins import NO_PLUGINS, Plugins
from gar.training.config import TrainConfig
from gar.training.runtime import Runtime
from gar.training.setup import TrainSetup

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
