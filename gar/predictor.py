"""A loaded model that turns videos into timelines and latents."""

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch

from gar.app.folder import ResultsFolder
from gar.app.teams import keeps_score
from gar.app.videos import choose_reels
from gar.core.config import validate
from gar.core.devices import announce_device, pick_device, pick_dtype
from gar.core.errors import GarError, as_path, bad_input, suggest
from gar.core.files import lock_directory
from gar.core.progress import notice
from gar.core.results import Interrupted, Prediction, View
from gar.core.sport import SPORTS
from gar.models.recogniser import ClipClassifier
from gar.models.store import ModelPath, load_model
from gar.perception.detector import Detector
from gar.perception.given_ball import read_ball
from gar.perception.pipeline import Plugins
from gar.perception.players import Court
from gar.perception.settings import DetectorSettings
from gar.perception.tracker import Tracker
from gar.predict.encoding import Encoding, encode_clip, encode_video
from gar.predict.given_clip import clip_inputs
from gar.predict.job import VideoJob
from gar.predict.tracking import LONGEST_GAP
from gar.video.frames import Reader
from gar.video.joined import JoinedSource, next_chapter
from gar.video.read import open_source

Footage = Path | str | Sequence[Path | str]


class Predictor:
    """A model, with the detector and the tracker that feed it. ``gar.load`` makes one.

    The detector is loaded on first use, and is kept for later videos.

    Arguments:
        model: A saved model or a run folder. The default is the bundled model.
        device: ``cpu``, ``cuda``, ``mps`` or ``auto``.
        precision: ``fp32``, ``bf16``, ``fp16`` or ``auto``, for the detector and the backbone.
        detector: A ``Detector`` to use in place of the model's own.
        tracker: A ``Tracker`` to use in place of gar's own.
        detector_settings: Changes to the model's ``actors.detector``, such as ``rate=2``.

    Attributes:
        model: The ``Recogniser``, a torch module. ``model.latent`` is its ``InterLatent``.

    Example:
        >>> predictor = Predictor(device="cpu")
        >>> boxes = np.tile([0.1, 0.2, 0.2, 0.6], (3, 12, 1))  # 3 steps of 12 actors
        >>> probabilities = predictor.classify(boxes, visible=np.ones((3, 12)), aspect=16 / 9)
        >>> probabilities.shape, len(predictor.labels)
        ((8,), 8)
    """

    def __init__(
        self,
        model: ModelPath = None,
        device: str = "auto",
        precision: str = "auto",
        *,
        detector: Detector | None = None,
        tracker: Tracker | None = None,
        **detector_settings: object,
    ) -> None:
        self.plugins = Plugins(detector, tracker)
        self.device = pick_device(device)
        self.precision = precision
        self._requested_device = device
        self._dtype = pick_dtype(self.device, precision)

        self.model = load_model(model).to(self.device)
        info = self.model.info
        self._name = "the model" if model is None else os.fspath(model)
        self._sport = SPORTS[info.sport]

        changes = {key: value for key, value in detector_settings.items() if value is not None}
        tree = info.actors.detector.model_dump() | changes
        settings = validate(DetectorSettings, tree, "the detector", "Give another value.")
        settings = settings.for_sport(self._sport)
        actors = info.actors.model_copy(update={"detector": settings})
        self.model.info = info.model_copy(update={"actors": actors})
        self._pipeline = self.plugins.pipeline(settings, self.device, precision)
        self._longest_gap = 1 / settings.rate if "rate" in changes else LONGEST_GAP

    @property
    def labels(self) -> list[str]:
        """The activities that the model knows, in the order of its probabilities."""
        return list(self.model.info.labels)

    @property
    def step_seconds(self) -> float:
        """The time between two steps of the model's clips, which ``classify`` needs too."""
        return self.model.info.actors.step_seconds

    def predict(
        self,
        path: Footage,
        *,
        out: Path | str | None = None,
        tracks: Path | str | None = None,
        ball: Path | str | None = None,
        render: bool = False,
        clips: Sequence[str] = (),
        court: str | None = None,
        fps: float | None = None,
        reader: Reader = "pyav",
        overwrite: bool = False,
        view: str = "auto",
    ) -> Prediction:
        """Return the timeline of a video or of a folder of frames.

        Arguments:
            path: The video or the folder. A list of them is read as one match, with one clock.
            out: A folder for the exports and the report page. Interrupted work there is carried on.
            tracks: Boxes in MOT text format, to use in place of the detector.
            ball: A table of ``time,x,y``, to use in place of the search for the ball.
            render: Also write an annotated video to ``out``.
            clips: Labels, for each of which a highlight reel is written to ``out``.
            court: A polygon, ``x,y x,y x,y ...``. Whoever stands in it is a player.
            fps: The rate of a folder of frames. The default is the rate of the model's training.
            reader: The library that decodes the video.
            overwrite: Replace another video's results in ``out``, and set your own files aside.
            view: Where the camera stands: ``side``, ``end`` or ``auto``.

        Raises:
            GarError: For input that cannot be used.
            KeyboardInterrupt: On Ctrl-C, after saving the events so far. It carries them as
                ``prediction``.
        """
        reels = choose_reels(clips, self.labels, self._sport)
        if out is None and (render or reels):
            raise GarError("Rendering and highlight reels need somewhere to go. Pass out=FOLDER.")
        views = {"auto": None, **{name: name for name in get_args(View)}}
        if view not in views:
            raise bad_input(f"view '{view}'", "there is no such view", suggest(str(view), views))
        job, remarks = self._open(path, tracks, ball, court, fps, reader)

        folder = None if out is None else as_path(out, "out")
        inputs = [Path(file) for file in (tracks, ball) if file]
        results = ResultsFolder(folder, inputs) if folder else None
        if results:
            results.check_for(job.source, overwrite, render, reels, keeps_score(self._sport))

        with lock_directory(folder) if folder else nullcontext():
            self._announce(detects=not tracks)
            video, prediction = replace(job, folder=folder, view=views[view]).run()
            prediction.warnings[:0] = remarks
            for reel in reels:
                if not reel.select(prediction.events):
                    prediction.warnings.append(f"no {reel.name} was found, so it has no reel")
            if results:
                caption = "trained on simulated data" if self.model.info.simulated else ""
                results.write_prediction(video, prediction, render, reels, caption)

        if not prediction.complete:
            raise Interrupted(prediction)
        return prediction

    def encode(
        self,
        path: Footage | Mapping[str, Any],
        *,
        tracks: Path | str | None = None,
        ball: Path | str | None = None,
        step: float | None = None,
        court: str | None = None,
        fps: float | None = None,
        reader: Reader = "pyav",
    ) -> Encoding:
        """Return every actor's latents, visibility and box, all through a video or in one clip.

        Arguments:
            path: A video, or else a clip: an item of a ``VolleyballDataset``, or a dictionary of
                the arguments of ``classify``. A clip also gets its probabilities and influence.
            step: The seconds between the result's steps. The default is the model's own step.

        The other arguments are those of ``predict``.
        """
        if isinstance(path, Mapping):
            classifier = ClipClassifier(self.model)
            inputs, is_batch = clip_inputs(classifier, path, self._dtype)
            if is_batch:
                raise ValueError("encode takes one clip, so leave out the axis of the batch.")
            return encode_clip(classifier, inputs)

        if step is None:
            step = self.step_seconds
        if not 0.001 <= step < math.inf:  # a mistyped step could fill the memory
            fix = "Give seconds, at least 0.001."
            raise bad_input(f"step={step}", "this cannot be the time between two steps", fix)

        job, warnings = self._open(path, tracks, ball, court, fps, reader)
        self._announce(detects=not tracks)
        video = job.track_everywhere()
        if not video.tracks.complete:
            raise KeyboardInterrupt
        encoding = encode_video(self.model, video, self._dtype, step)

        warnings += video.warnings
        if not encoding.visible.any():
            warnings.append("nobody was found, so every latent is zero")
        for warning in warnings:
            notice(f"Warning: {warning}")
        return encoding

    @torch.no_grad()
    def classify(
        self,
        boxes: Any = None,
        visible: Any = None,
        aspect: Any = None,
        appearance: Any = None,
        ball: Any = None,
        scene: Any = None,
        *,
        features: Any = None,
        poses: Any = None,
    ) -> np.ndarray:
        """Return the probabilities ``[C]`` of one clip, or ``[B, C]`` of a batch of clips.

        The clip may have any number of steps and of actors, and its key frame is step T // 2. Its
        steps must be ``step_seconds`` apart, as those of ``encode`` are. The exported ONNX graph
        computes the same from the same arrays.

        Arguments:
            boxes: ``[T, N, 4]``, each x1 y1 x2 y2 in fractions of the image.
            visible: ``[T, N]`` of any dtype, zero where an actor is missing.
            aspect: The image's width over its height.
            appearance: ``[T, N, A]``, which a model with a backbone needs. ``encode`` gives it.
            ball: ``[K, 2]``, the ball's centre in fractions of the image, and NaN where it is out
                of sight. Its times are ``model.info.actors.ball.offset_seconds``. By default it is
                missing, and a model that sees no ball ignores it.
            scene: ``[T, A]``, which a model that sees the scene needs. ``encode`` gives it.
            features: ``[T, N, D]``, for a model that was trained on an ``.npz`` with those. An
                actor is missing where they are all NaN, so ``visible`` may be left out.
            poses: ``[T, N, joints, 2 or 3]``, likewise.
        """
        classifier = ClipClassifier(self.model)
        given = {"visible": visible, "boxes": boxes, "aspect": aspect, "appearance": appearance}
        given |= {"ball": ball, "scene": scene, "features": features, "poses": poses}
        inputs, is_batch = clip_inputs(classifier, given, self._dtype)
        probabilities = classifier(**inputs).cpu().numpy()
        return probabilities if is_batch else probabilities[0]

    def _open(
        self,
        path: Footage,
        tracks: Path | str | None,
        ball: Path | str | None,
        court: str | None,
        fps: float | None,
        reader: Reader,
    ) -> tuple[VideoJob, list[str]]:
        """Check the options, and return the work on one video and any warnings about them."""
        if self.model.info.actors.precomputed:
            cause = "this model reads ready-made features and cannot read a video"
            raise bad_input(self._name, cause, "Use gar test, or classify(features=...) in Python.")
        track_file = as_path(tracks, "tracks") if tracks else None
        outline = Court.parse(court) if court else None
        if reader not in get_args(Reader):
            fix = suggest(str(reader), get_args(Reader))
            raise bad_input(f"reader '{reader}'", "there is no such reader", fix)
        rate = fps or self.model.info.actors.fps
        if not 0 < rate < math.inf:
            raise bad_input(f"fps={fps}", "this is not a frame rate", "Give a number above 0.")
        listed = path if isinstance(path, list | tuple) else [path]
        paths = [as_path(each, "path") for each in listed]
        if not paths:
            raise bad_input("path", "the list is empty", "Give a video.")
        parts = [open_source(each, reader, rate) for each in paths]
        source = parts[0]
        if len(parts) > 1:
            source = JoinedSource(parts)
            notice(f"Reading {', '.join(each.name for each in paths)} as one match")

        # These are one run's warnings, so they stay out of the log that a later run resumes from.
        remarks = [outline.check(source.width, source.height)] if outline else []
        if fps and not source.path.is_dir():
            remarks.append("--fps has no effect, because a video states its own times")
        later = next_chapter(paths[-1])
        if later is not None and later.exists():
            remarks.append(f"it goes on in {later.name}; give both, to read them as one match")

        pipeline = replace(self._pipeline, court=outline)
        job = VideoJob(
            self.model, self._dtype, source, pipeline, track_file, longest_gap=self._longest_gap
        )
        if ball and self.model.info.actors.ball is None and job.rally_decoder() is None:
            remarks.append("--ball has no effect, because this model sees no ball")
        warnings = [f"{source.path.name}: {remark}" for remark in remarks if remark]
        if ball:
            passages, faults = read_ball(as_path(ball, "ball"), source)
            job = replace(job, given_ball=passages)
            warnings += faults
        return job, warnings

    def _announce(self, detects: bool) -> None:
        announce_device(
            self._requested_device,
            self.device,
            detector=self._pipeline.detector_dtype if detects else None,
            backbone=self._dtype if self.model.describer.backbone else None,
            model=torch.float32,
        )
        if detects:
            warnings = self.plugins.missing_warnings(self.model.info.plugins)
        else:
            warnings = self.plugins.unused_warnings("because the tracks are given")
        for warning in warnings:
            notice(f"Warning: {warning}")
