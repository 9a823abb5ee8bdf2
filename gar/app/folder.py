"""The results folder of a prediction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gar.app.corrections import CORRECTIONS_FILE, Corrections
from gar.app.corrections import FORMAT as CORRECTIONS_FORMAT
from gar.app.exports import write_ball_csv
from gar.app.names import (
    ANNOTATED,
    BALL,
    COMMAND,
    LISTED_REELS,
    MOVEMENT,
    OF_THE_MATCH,
    OF_THE_MODEL,
    REELS,
    TIMELINE,
    TRACKS,
    VIDEO,
    VIDEO_COPY,
    copy_name,
    names_beside,
)
from gar.app.report import Footage, Movement, provide_video, write_match_files, write_movement
from gar.app.review import Review
from gar.app.videos import Reel, cut_highlights, highlight_spans, render
from gar.core.errors import OTHER_OUT, GarError, bad_input
from gar.core.files import has_format
from gar.core.hashing import content_hash
from gar.core.outputs import Origin, OutputFolder, is_same_place
from gar.core.progress import notice
from gar.core.results import FORMAT, Prediction
from gar.perception.mot import write_mot
from gar.predict.tracking import TrackedVideo
from gar.video.frames import Source
from gar.video.pyav import PyAVSource
from gar.video.read import recording_of

# Telling whether a results folder belongs to a video.


SAME_DURATION = 0.1
"""Seconds. Two readings of one video's length differ by a frame or two at most."""


def could_be_of(folder: Path, earlier: Prediction, source: Source) -> bool:
    """Say whether a folder of release 0.1, which has no hash of its video, fits this one."""
    if (earlier.width, earlier.height) != (source.width, source.height):
        return False

    was_copied = isinstance(source, PyAVSource) and source.can_be_copied and source.as_stored
    copy = folder / VIDEO
    if was_copied and copy.exists() and content_hash(copy) != content_hash(source.path):
        return False

    knows_lengths = earlier.complete and source.duration > 0 and not source.path.is_dir()
    if not knows_lengths or abs(earlier.duration - source.duration) <= SAME_DURATION:
        return True
    return abs(earlier.duration - source.info().duration) <= SAME_DURATION  # a header can lie


KEPT_EARLIER = "the folder still shows the earlier results, because those are complete"


@dataclass(frozen=True)
class ResultsFolder:
    """Where one input's results go, and which of them were asked for.

    Attributes:
        path: The folder.
        render: Whether to write the annotated video.
        reels: The highlight reels to cut.
        track_file: The user's own tracks, which are an input and are never replaced.
        scout_files: The names of the sport's own exports.
    """

    path: Path
    render: bool = False
    reels: Sequence[Reel] = ()
    track_file: Path | None = None
    scout_files: Sequence[str] = ()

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
        self._check_corrections()

    def _check_corrections(self) -> None:
        path = self.path / CORRECTIONS_FILE
        if has_format(path, CORRECTIONS_FORMAT):
            Corrections.load(path)
        elif path.exists():
            raise bad_input(path, "this file is damaged, or is not gar's", OTHER_OUT)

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

        source = video.source
        outputs = self._outputs(source)
        is_other_video = self._other_video(outputs, source) is not None
        has_own_corrections = has_format(self.path / CORRECTIONS_FILE, CORRECTIONS_FORMAT)
        is_corrected = has_own_corrections and not is_other_video
        copy = VIDEO_COPY if VIDEO_COPY in outputs.names else VIDEO
        stored = prediction.model_copy(update={"input": copy})
        review = Review.of(stored, self.path if is_corrected else None)
        corrected = review.match.as_prediction()
        if is_corrected:
            shown = f"The exports and the page show the corrections in {CORRECTIONS_FILE}"
            notice(f"{shown}. The result that is printed is the model's own.")

        spared = [] if is_other_video else self._videos_that_hold(outputs, earlier, stored)
        is_clean_copy = self._is(copy, source.path) and bool(earlier and earlier.original)
        videos = [name for name in outputs.written_names() if _shows_events(name)]
        replacing = outputs.replacing(
            keep_earlier=is_other_video and self._is_irreplaceable(outputs, source),
            also_aside=[] if is_corrected else [CORRECTIONS_FILE],
            spared=[*spared, copy] if is_clean_copy else spared,
        )
        with replacing as staging:
            stored.save(staging / TIMELINE)
            write_ball_csv(staging / BALL, review.match)
            write_movement(staging / MOVEMENT, video.players, prediction, source.fps)
            if TRACKS in outputs.names:
                states = map(video.players.at, video.tracks.times)
                write_mot(staging / TRACKS, states, source.width, source.height)

            write_match_files(staging, review, Footage(copy, Movement.read(staging / MOVEMENT)))
            if not is_clean_copy:
                provide_video(staging / copy, source, prediction)
            if self.render and prediction.complete:
                render(staging / ANNOTATED, source, video.players, corrected, caption)
            if prediction.complete:
                self._cut_reels(staging, video, corrected)

        gone = ", ".join(name for name in videos if not (self.path / name).exists())
        if gone and not is_other_video:
            notice(f"Removed as out of date: {gone}. --render and --clips make such videos anew.")

    def _videos_that_hold(
        self, outputs: OutputFolder, earlier: Prediction | None, prediction: Prediction
    ) -> list[str]:
        """Name the analyst's own reels, and the videos that already show this very match."""
        names = [path.name for path in self.path.glob(LISTED_REELS)]
        unseen = {"input", "original", "warnings"}
        before = earlier.model_dump(exclude=unseen) if earlier else None
        if before != prediction.model_dump(exclude=unseen):
            return names

        corrections = self.path / CORRECTIONS_FILE
        corrected_at = corrections.stat().st_mtime if corrections.exists() else 0
        for name in filter(_shows_events, outputs.written_names()):
            if (self.path / name).stat().st_mtime >= corrected_at:
                names.append(name)
        return names

    def _is_irreplaceable(self, outputs: OutputFolder, source: Source) -> bool:
        """Say whether the folder holds an analyst's work, or perhaps the last copy of its video.

        gar keeps no path to that video, so it can only look for it beside the new one.
        """
        if (self.path / CORRECTIONS_FILE).exists() or any(self.path.glob(LISTED_REELS)):
            return True
        earlier = outputs.earlier_origin()
        if earlier is None:
            return False
        neighbour = source.path.resolve().parent / earlier.input
        return not earlier.content or recording_of(neighbour)[1] != earlier.content

    @property
    def _table_names(self) -> list[str]:
        return [*OF_THE_MODEL, *OF_THE_MATCH, *self.scout_files]

    def _outputs(self, source: Source) -> OutputFolder:
        """Name the results. Tracks that already stand where they belong are left out."""
        name, content = recording_of(source.path)
        origin = Origin(command=COMMAND, input=name, content=content)
        earlier = self._earlier_prediction()
        unrecorded = [] if earlier is None else names_beside(self.path, earlier)
        outputs = OutputFolder(self.path, origin, [], [], unrecorded)

        copy = copy_name(outputs, earlier)
        is_own_copy = self._is(copy, source.path) and outputs.origin_of(copy) is not None
        if self._is(VIDEO, source.path) and not is_own_copy:
            copy = VIDEO_COPY
        inputs = [] if is_own_copy else [source.path]
        if self.track_file is not None:
            inputs.append(self.track_file)

        names = [*self._table_names, copy, *(reel.file_name for reel in self.reels)]
        if self.render:
            names.append(ANNOTATED)
        if self._is(TRACKS, self.track_file):
            names.remove(TRACKS)
        return replace(outputs, names=names, inputs=inputs)

    def _earlier_prediction(self) -> Prediction | None:
        try:
            return Prediction.load(self.path / TIMELINE)
        except GarError:
            return None

    def _other_video(self, outputs: OutputFolder, source: Source) -> str | None:
        """Name the video whose results the folder holds, unless that is ``source``."""
        known = outputs.earlier_origin()
        earlier = self._earlier_prediction()
        if earlier is not None and earlier.original is not None:
            name = earlier.name
            content = earlier.original.hash
        elif known is not None and known.content:
            name = known.input
            content = known.content
        elif has_format(self.path / TIMELINE, FORMAT):
            earlier = Prediction.load(self.path / TIMELINE)
            name = earlier.name
            content = ""
        else:
            return None

        is_same = content == outputs.origin.content
        if earlier is not None and not content:
            is_same = name == outputs.origin.input and could_be_of(self.path, earlier, source)
        if is_same:
            return None
        return f"another video called {name}" if name == outputs.origin.input else name

    def _is(self, name: str, path: Path | None) -> bool:
        """Say whether the result called ``name`` would be the file at ``path``."""
        return path is not None and is_same_place(self.path / name, path)

    def _cut_reels(self, folder: Path, video: TrackedVideo, prediction: Prediction) -> None:
        for reel in self.reels:
            events = reel.select(prediction.events)
            if events:
                spans = highlight_spans(events, prediction.duration)
                cut_highlights(folder / reel.file_name, video.source, spans)


def _shows_events(name: str) -> bool:
    return name == ANNOTATED or Path(name).match(REELS)


def folders_for(inputs: Sequence[Path], out: Path | None, needed: bool) -> list[Path | None]:
    """Return where each input's results go.

    A lone input's go to ``out``, and several inputs get a subfolder each. Without ``out``, they go
    under ``results`` if a folder is ``needed``, and otherwise nowhere.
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
