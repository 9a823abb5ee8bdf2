"""The results folder of a prediction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gar.core.contents import content_hash, has_format
from gar.core.errors import OTHER_OUT, GarError, bad_input
from gar.core.hashing import hash_of
from gar.core.outputs import Origin, OutputFolder, is_same_place
from gar.review.exports import (
    write_ball_csv,
    write_events_csv,
    write_rallies_csv,
    write_sportscode,
    write_webvtt,
)
from gar.review.overlay import cut_highlights, highlight_spans, render
from gar.review.reels import Reel
from gar.review.report import provide_video, write_report
from gar.timeline.results import FORMAT, Prediction
from gar.timeline.tracked_video import TrackedVideo
from gar.tracking.mot import write_mot
from gar.video.images import list_images
from gar.video.source import Source

COMMAND = "predict"

TIMELINE = "timeline.json"
EVENTS = "events.csv"
RALLIES = "rallies.csv"
BALL = "ball.csv"
SUBTITLES = "events.vtt"
SPORTSCODE = "events.xml"
TRACKS = "tracks.txt"
REPORT = "report.html"
ANNOTATED = "annotated.mp4"
VIDEO = "video.mp4"
VIDEO_COPY = "video-copy.mp4"
"""The page's video has this name in a folder whose ``video.mp4`` is the user's own footage."""

ADDED_IN_VERSION_2 = (RALLIES, BALL)
"""Beside a timeline of version 1, files of these names are the user's own."""

SAME_DURATION = 1.0
"""Seconds. A header's length is this near to the true one."""

KEPT_EARLIER = "the folder still shows the earlier results, because those are complete"


@dataclass(frozen=True)
class ResultsFolder:
    """Where one input's results go, and which of them were asked for.

    Attributes:
        path: The folder.
        render: Whether to write the annotated video.
        reels: The highlight reels to cut.
        track_file: The user's own tracks, which are an input and are never replaced.

    Example:
        >>> ResultsFolder(Path("clips")).refuse_to_replace(Path("clips/events.csv"))
        Traceback (most recent call last):
        gar.core.errors.GarError: ...: the results would replace this input. Choose another --out.
    """

    path: Path
    render: bool = False
    reels: Sequence[Reel] = ()
    track_file: Path | None = None

    def check(self, source: Source, overwrite: bool) -> None:
        """Refuse to replace an input, another video's results, or files that are not gar's."""
        outputs = self._outputs(source)
        outputs.check(overwrite=True)  # an input is refused first, as no option allows that
        if overwrite:
            return
        other = self._other_video(outputs, source)
        if other is not None:
            raise bad_input(self.path, f"it holds the results of {other}", OTHER_OUT)
        outputs.check(overwrite=False)

    def refuse_to_replace(self, path: Path) -> None:
        """Refuse an input that is one of the results."""
        names = [*self._table_names, VIDEO]
        OutputFolder(self.path, Origin(command=COMMAND), names, [path]).check(overwrite=True)

    def write(self, video: TrackedVideo, prediction: Prediction, caption: str) -> None:
        """Write all the results. ``caption`` is shown on every frame of the annotated video.

        An interrupted prediction gets no annotated video and no reels, which would take long, and
        it never replaces a complete one.
        """
        earlier = self._earlier_prediction()
        if not prediction.complete and earlier is not None and earlier.complete:
            prediction.warnings.append(KEPT_EARLIER)
            return

        outputs = self._outputs(video.source)
        is_damaged = earlier is None and outputs.earlier_origin() is not None
        is_other_video = is_damaged or self._other_video(outputs, video.source) is not None
        with outputs.replacing(whole=is_other_video) as staging:
            write_tables(staging, prediction)
            if TRACKS in outputs.names:
                states = map(video.players.at, video.tracks.times)
                write_mot(staging / TRACKS, states, video.source.width, video.source.height)

            if self.render and prediction.complete:
                write_report(staging / REPORT, prediction, ANNOTATED)
                render(staging / ANNOTATED, video.source, video.players, prediction, caption)
            else:
                name = VIDEO_COPY if VIDEO_COPY in outputs.names else VIDEO
                write_report(staging / REPORT, prediction, name)
                if name in outputs.names:
                    provide_video(staging / name, video.source, prediction)

            if prediction.complete:
                self._cut_reels(staging, video, prediction)

    @property
    def _table_names(self) -> list[str]:
        return [TIMELINE, EVENTS, RALLIES, BALL, SUBTITLES, SPORTSCODE, TRACKS, REPORT]

    def _outputs(self, source: Source) -> OutputFolder:
        """Name the results. A video or tracks that already stand where they belong are left out."""
        origin = Origin(command=COMMAND, input=str(source.path.resolve()), content=_hash(source))
        inputs = [source.path] if self.track_file is None else [source.path, self.track_file]
        earlier = self._earlier_prediction()
        outputs = OutputFolder(self.path, origin, [], inputs, self._unrecorded_names(earlier))

        names = [*self._table_names, *(reel.file_name for reel in self.reels)]
        if self.render:
            names.append(ANNOTATED)
        if self._is(TRACKS, self.track_file):
            names.remove(TRACKS)
        if not self._is(VIDEO, source.path):
            was_input = earlier is not None and self._is(VIDEO, Path(earlier.input))
            is_footage = (self.path / VIDEO).exists() and (was_input or outputs.was_input(VIDEO))
            names.append(VIDEO_COPY if is_footage else VIDEO)
        return replace(outputs, names=names)

    def _earlier_prediction(self) -> Prediction | None:
        try:
            return Prediction.load(self.path / TIMELINE)
        except GarError:
            return None

    def _unrecorded_names(self, earlier: Prediction | None) -> list[str]:
        """Return what a release may have written beside the timeline of ``earlier``."""
        if earlier is None:
            return []
        reels = [path.name for path in self.path.glob("highlights-*.mp4")]
        names = [*self._table_names, ANNOTATED, VIDEO, *reels]
        is_version_1 = "rallies" not in earlier.model_fields_set
        if is_version_1:
            names = [name for name in names if name not in ADDED_IN_VERSION_2]
        return [name for name in names if not self._is(name, Path(earlier.input))]

    def _other_video(self, outputs: OutputFolder, source: Source) -> str | None:
        """Name the video whose results the folder holds, unless that is ``source``."""
        recorded = outputs.earlier_origin()
        if recorded is not None and recorded.content:
            is_same = recorded.content == outputs.origin.content
            earlier_path = recorded.input
        elif has_format(self.path / TIMELINE, FORMAT):
            earlier = Prediction.load(self.path / TIMELINE)
            is_same = earlier.input == outputs.origin.input and _could_be_of(earlier, source)
            earlier_path = earlier.input
        else:
            return None

        if is_same:
            return None
        if earlier_path == outputs.origin.input:
            return f"another video that had the path {earlier_path}"
        return earlier_path

    def _is(self, name: str, path: Path | None) -> bool:
        """Say whether the result called ``name`` would be the file at ``path``."""
        return path is not None and is_same_place(self.path / name, path)

    def _cut_reels(self, folder: Path, video: TrackedVideo, prediction: Prediction) -> None:
        for reel in self.reels:
            events = reel.select(prediction.events)
            if events:
                spans = highlight_spans(events, prediction.duration)
                cut_highlights(folder / reel.file_name, video.source, spans)


def _hash(source: Source) -> str:
    """Return a hash of a video's content, or of some frames of a folder."""
    if not source.path.is_dir():
        return content_hash(source.path)
    images = list_images(source.path)
    samples = [images[0], images[len(images) // 2], images[-1]]
    return hash_of(len(images), [content_hash(image) for image in samples])


def _could_be_of(earlier: Prediction, source: Source) -> bool:
    """Say whether a timeline that has no hash of its video fits this one's size and length."""
    if (earlier.width, earlier.height) != (source.width, source.height):
        return False
    knows_lengths = earlier.complete and source.duration > 0 and not source.path.is_dir()
    if not knows_lengths or abs(earlier.duration - source.duration) <= SAME_DURATION:
        return True
    return abs(earlier.duration - source.info().duration) <= SAME_DURATION  # a header can lie


def write_tables(folder: Path, prediction: Prediction) -> None:
    """Write the results that need only the prediction, and not its video."""
    prediction.save(folder / TIMELINE)
    write_events_csv(folder / EVENTS, prediction)
    write_rallies_csv(folder / RALLIES, prediction)
    write_ball_csv(folder / BALL, prediction)
    write_webvtt(folder / SUBTITLES, prediction)
    write_sportscode(folder / SPORTSCODE, prediction)


def folders_for(inputs: Sequence[Path], out: Path | None, needed: bool) -> list[Path | None]:
    """Return where each input's results go.

    A lone input's go to ``out``, and several inputs get a subfolder each. Without ``out``, they go
    under ``results`` if a folder is ``needed``, and otherwise nowhere.

    Example:
        >>> folders = folders_for([Path("a/set.mp4"), Path("b/Set.mov")], Path("out"), needed=False)
        >>> [folder.name for folder in folders]
        ['set', 'Set-2']
    """
    if out is None and not needed:
        return [None] * len(inputs)
    if out is not None and len(inputs) == 1:
        return [out]
    return list(subfolders_for(inputs, out or Path("results")))


def subfolders_for(inputs: Sequence[Path], parent: Path) -> list[Path]:
    """Return a folder in ``parent`` for each input, named after it."""
    folders = []
    taken = set()  # in lower case, since some file systems ignore case
    for path in inputs:
        stem = path.resolve().stem
        name = stem
        number = 1
        while name.lower() in taken:
            number += 1
            name = f"{stem}-{number}"
        taken.add(name.lower())
        folders.append(parent / name)
    return folders
