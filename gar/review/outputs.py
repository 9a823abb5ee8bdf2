"""The results folder of a prediction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gar.core.contents import content_hash, has_format
from gar.core.errors import OTHER_OUT, GarError, bad_input
from gar.core.outputs import Origin, OutputFolder, is_same_place
from gar.core.progress import notice
from gar.review.corrections import CORRECTIONS_FILE, Corrections
from gar.review.corrections import FORMAT as CORRECTIONS_FORMAT
from gar.review.exports import write_ball_csv
from gar.review.identity import could_be_of, source_hash
from gar.review.movement import Movement, write_movement
from gar.review.names import (
    ANNOTATED,
    BALL,
    COMMAND,
    LISTED_REELS,
    MOVEMENT,
    OF_THE_MATCH,
    OF_THE_MODEL,
    TIMELINE,
    TRACKS,
    VIDEO,
    VIDEO_COPY,
    names_beside,
)
from gar.review.overlay import cut_highlights, highlight_spans, render
from gar.review.reels import Reel
from gar.review.report import Footage, provide_video, write_match_files
from gar.review.review import Review
from gar.timeline.results import FORMAT, Prediction
from gar.timeline.tracked_video import TrackedVideo
from gar.tracking.mot import write_mot
from gar.video.source import Source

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

    Example:
        >>> ResultsFolder(Path("clips")).refuse_to_replace(Path("clips/events.csv"))
        Traceback (most recent call last):
        gar.core.errors.GarError: ...: the results would replace this input. Choose another --out.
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

        outputs = self._outputs(video.source)
        is_damaged = earlier is None and outputs.earlier_origin() is not None
        is_other_video = self._other_video(outputs, video.source) is not None
        has_own_corrections = has_format(self.path / CORRECTIONS_FILE, CORRECTIONS_FORMAT)
        is_corrected = has_own_corrections and not is_other_video
        review = Review.of(prediction, self.path if is_corrected else None)
        corrected = review.match.as_prediction()
        if is_corrected:
            shown = f"The exports and the page show the corrections in {CORRECTIONS_FILE}"
            notice(f"{shown}. The result that is printed is the model's own.")

        replacing = outputs.replacing(
            whole=is_other_video or is_damaged,
            keep_earlier=is_other_video and self._is_irreplaceable(outputs),
            also_aside=[] if is_corrected else [CORRECTIONS_FILE],
        )
        with replacing as staging:
            prediction.save(staging / TIMELINE)
            write_ball_csv(staging / BALL, review.match)
            write_movement(staging / MOVEMENT, video.players, prediction, video.source.fps)
            if TRACKS in outputs.names:
                states = map(video.players.at, video.tracks.times)
                write_mot(staging / TRACKS, states, video.source.width, video.source.height)

            name = VIDEO_COPY if VIDEO_COPY in outputs.names else VIDEO
            write_match_files(staging, review, Footage(name, Movement.read(staging / MOVEMENT)))
            if name in outputs.names:
                provide_video(staging / name, video.source, prediction)
            if self.render and prediction.complete:
                render(staging / ANNOTATED, video.source, video.players, corrected, caption)
            if prediction.complete:
                self._cut_reels(staging, video, corrected)

    def _is_irreplaceable(self, outputs: OutputFolder) -> bool:
        """Say whether the folder holds an analyst's work, or the last copy of its video."""
        if (self.path / CORRECTIONS_FILE).exists() or any(self.path.glob(LISTED_REELS)):
            return True
        earlier = outputs.earlier_origin()
        if earlier is None:
            return False
        original = Path(earlier.input)
        return not original.is_dir() and content_hash(original) != earlier.content

    @property
    def _table_names(self) -> list[str]:
        return [*OF_THE_MODEL, *OF_THE_MATCH, *self.scout_files]

    def _outputs(self, source: Source) -> OutputFolder:
        """Name the results. A video or tracks that already stand where they belong are left out."""
        origin = Origin(
            command=COMMAND, input=str(source.path.resolve()), content=source_hash(source)
        )
        inputs = [source.path] if self.track_file is None else [source.path, self.track_file]
        earlier = self._earlier_prediction()
        unrecorded = [] if earlier is None else names_beside(self.path, earlier)
        outputs = OutputFolder(self.path, origin, [], inputs, unrecorded)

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

    def _other_video(self, outputs: OutputFolder, source: Source) -> str | None:
        """Name the video whose results the folder holds, unless that is ``source``."""
        recorded = outputs.earlier_origin()
        if recorded is not None and recorded.content:
            is_same = recorded.content == outputs.origin.content
            earlier_path = recorded.input
        elif has_format(self.path / TIMELINE, FORMAT):
            earlier = Prediction.load(self.path / TIMELINE)
            has_same_path = earlier.input == outputs.origin.input
            is_same = has_same_path and could_be_of(self.path, earlier, source)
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
