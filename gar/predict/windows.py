"""The model's input at any time of a tracked video. A window is the clip around one time."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from gar.core.results import Event, Player
from gar.models.backbone import AppearanceExtractor, Backbone
from gar.models.features import Sample, collate, sample_of
from gar.models.recogniser import Recogniser
from gar.perception.tracks import Tracks
from gar.predict.tracking import TrackedVideo
from gar.video.frames import FrameCursor

WINDOWS_AT_ONCE = 64
"""The batch in which the windows of a video are classified."""

TIME_DECIMALS = 5
"""Times are rounded, so that the steps which two windows share are equal numbers."""

SCENE_ID = -2
"""Stands for the scene among the ids of the tracks. It is neither a track's nor ``NOBODY``."""

AppearanceById = dict[int, np.ndarray]


class Windows:
    """Cuts windows out of a video's trajectories, in the form that training batches have.

    A model with a backbone also needs the frames. They are streamed, and each is described once
    however many windows hold it, so ask for windows in order of time and then call ``close``.

    Arguments:
        model: Says how long a window is, and on which device it is needed.
        video: The video and its players.
        dtype: What the backbone computes in.
    """

    def __init__(self, model: Recogniser, video: TrackedVideo, dtype: torch.dtype) -> None:
        self.settings = model.info.actors
        self.device = model.device
        self.video = video

        backbone = model.describer.backbone
        self._extractor = AppearanceExtractor(backbone, self.device, dtype) if backbone else None
        self._cursor = FrameCursor(video.source)
        self._described: dict[float, AppearanceById] = {}

    def batch(self, centres: Sequence[float]) -> tuple[dict[str, Tensor], np.ndarray]:
        """Return the windows around ``centres`` as a batch, and the id ``[B, N]`` in each slot."""
        step_times = np.add.outer(centres, self.settings.offset_seconds).round(TIME_DECIMALS)
        if self._extractor is not None:
            self._describe_frames(self._extractor, np.unique(step_times).tolist())

        samples = []
        slot_ids = []
        for centre, times in zip(centres, step_times.tolist(), strict=True):
            tracks, ids = self.video.players.window(times, self.settings.count)
            sample = sample_of(tracks, self.video.aspect)
            if self.settings.ball is not None:
                sample["ball"] = self.video.ball_at(centre + self.settings.ball.offset_seconds)
            if self._extractor is not None:
                sample |= self._appearance(times, ids, tracks, self._extractor.backbone)
            samples.append(sample)
            slot_ids.append(ids)

        batch = {name: values.to(self.device) for name, values in collate(samples).items()}
        return batch, np.stack(slot_ids)

    def close(self) -> None:
        """Release the video file."""
        self._cursor.close()

    def _describe_frames(self, extractor: AppearanceExtractor, times: Sequence[float]) -> None:
        """Hold the players' appearance at these rising ``times``, and forget all other times."""
        earlier = self._described
        self._described = {}
        for time in times:
            if time in earlier:
                self._described[time] = earlier[time]
            else:
                self._described[time] = self._describe_frame(extractor, time)

    def _describe_frame(self, extractor: AppearanceExtractor, time: float) -> AppearanceById:
        state = self.video.players.at(time)
        state = state.select(state.visible)
        if not len(state.ids):
            return {}
        frame = self._cursor.advance_to(time)
        if frame is None:
            return {}
        tracks = Tracks.on_key_frame(state.boxes, steps=1)
        (appearance,) = extractor.describe([frame.image], tracks)
        ids = state.ids.tolist()
        if self.settings.has_scene:
            ids.append(SCENE_ID)
        return dict(zip(ids, appearance, strict=True))

    def _appearance(
        self, times: Sequence[float], ids: np.ndarray, tracks: Tracks, backbone: Backbone
    ) -> Sample:
        """Return a window's features and ``visible``. An actor with no frame is missing."""
        wanted = tracks.visible
        if self.settings.has_scene:
            ids = np.append(ids, SCENE_ID)
            wanted = np.column_stack([wanted, wanted.any(1)])

        appearance = np.zeros((*wanted.shape, backbone.size), np.float16)
        found = np.zeros_like(wanted)
        for step, slot in np.argwhere(wanted):
            features = self._described[times[step]].get(ids[slot])
            if features is not None:
                appearance[step, slot] = features
                found[step, slot] = True
        return {**backbone.by_key(appearance), "visible": found[:, : self.settings.count]}


# The players of an event, and how much its label depends on each.


BOX_DECIMALS = 4
INFLUENCE_DECIMALS = 3


def with_players(event: Event, model: Recogniser, windows: Windows) -> Event:
    """Return the event with the players at its time, the most influential first."""
    influence_of = _influences(event, model, windows)
    state = windows.video.players.at(event.time)
    boxes = state.boxes.astype(float).round(BOX_DECIMALS).tolist()
    players = []
    for track_id, box, visible in zip(state.ids.tolist(), boxes, state.visible, strict=True):
        influence = round(influence_of.get(track_id, 0.0), INFLUENCE_DECIMALS)
        players.append(Player(id=track_id, box=box, influence=influence, hidden=not visible))

    players.sort(key=lambda player: player.influence, reverse=True)
    return event.model_copy(update={"players": tuple(players)})


def _influences(event: Event, model: Recogniser, windows: Windows) -> dict[int, float]:
    """Return each track's share. A label that is not the model's rests on the toucher alone."""
    if event.label not in model.info.labels:
        return {} if event.player is None else {event.player: 1.0}
    batch, (ids,) = windows.batch([event.time])
    label = torch.tensor([model.info.labels.index(event.label)], device=model.device)
    (shares,) = model.influence(batch, label).tolist()
    return dict(zip(ids.tolist(), shares, strict=True))
