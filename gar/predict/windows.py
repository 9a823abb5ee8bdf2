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
TIME_DECIMALS = 5  # times are rounded, so that the steps which two windows share are equal numbers
SCENE_ID = -2  # stands for the scene among the ids; it is neither a track's nor NOBODY


class Windows:
    """Cuts windows out of a video's trajectories, in the form that training batches have.

    A model with a backbone, which computes in ``dtype``, also needs the frames. They are streamed,
    and each passes the backbone once however many windows hold it. So ask for windows in order of
    time, and then call ``close``.
    """

    def __init__(self, model: Recogniser, video: TrackedVideo, dtype: torch.dtype) -> None:
        self.settings = model.info.actors
        self.device = model.device
        self.video = video

        backbone = model.describer.backbone
        self._extractor = AppearanceExtractor(backbone, self.device, dtype) if backbone else None
        self._cursor = FrameCursor(video.source)
        self._features: dict[float, dict[int, np.ndarray]] = {}  # by time, and then by id

    def batch(self, centres: Sequence[float]) -> tuple[dict[str, Tensor], np.ndarray]:
        """Return the windows around ``centres`` as a batch, and the id ``[B, N]`` in each slot."""
        step_times = np.add.outer(centres, self.settings.offset_seconds).round(TIME_DECIMALS)
        if self._extractor is not None:
            earlier = self._features
            self._features = {
                time: earlier[time] if time in earlier else self._extract(self._extractor, time)
                for time in np.unique(step_times).tolist()
            }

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

    def _extract(self, extractor: AppearanceExtractor, time: float) -> dict[int, np.ndarray]:
        """Return the appearance of everyone who is visible at ``time``, by id."""
        state = self.video.players.at(time)
        state = state.select(state.visible)
        frame = self._cursor.advance_to(time) if len(state.ids) else None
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
            features = self._features[times[step]].get(ids[slot])
            if features is not None:
                appearance[step, slot] = features
                found[step, slot] = True
        return {**backbone.by_key(appearance), "visible": found[:, : self.settings.count]}


def with_players(event: Event, model: Recogniser, windows: Windows) -> Event:
    """Return the event with the players at its time, the most influential first."""
    if event.label in model.info.labels:
        batch, (ids,) = windows.batch([event.time])
        label = torch.tensor([model.info.labels.index(event.label)], device=model.device)
        (shares,) = model.influence(batch, label).tolist()
        influence_of = dict(zip(ids.tolist(), shares, strict=True))
    else:  # a label that is not the model's rests on the toucher alone
        influence_of = {event.player: 1.0}

    state = windows.video.players.at(event.time)
    boxes = state.boxes.astype(float).round(4).tolist()
    players = []
    for track_id, box, visible in zip(state.ids.tolist(), boxes, state.visible, strict=True):
        influence = round(influence_of.get(track_id, 0.0), 3)
        players.append(Player(id=track_id, box=box, influence=influence, hidden=not visible))

    players.sort(key=lambda player: player.influence, reverse=True)
    return event.model_copy(update={"players": tuple(players)})
