"""A results folder: which video it is of, which files are gar's, and writing a prediction to it.

It holds the model's result, the analyst's corrections, and the page and the exports that show the
two together. It is handed on, so it knows its video by name and content, and never by path.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from gar.app import names
from gar.app.corrections import CORRECTIONS_FILE, Corrections
from gar.app.corrections import FORMAT as CORRECTIONS_FORMAT
from gar.app.exports import write_ball_csv
from gar.app.report import Movement, match_file_names, write_match_files, write_movement
from gar.app.review import Review
from gar.app.videos import Reel, provide_video, render, write_reels
from gar.core.errors import OTHER_OUT, GarError, bad_input
from gar.core.files import fingerprint, has_format
from gar.core.hashing import content_hash
from gar.core.outputs import Origin, OutputFolder, is_same_place
from gar.core.progress import notice
from gar.core.results import FORMAT, Prediction
from gar.perception.mot import write_mot
from gar.predict.tracking import TrackedVideo
from gar.video.frames import Source
from gar.video.pyav import PyAVSource
from gar.video.read import recording_of

COMMAND = "predict"
"""The command under which all the files are recorded, also when a review rewrites some."""


class ResultsFolder:
    """The folder at ``path``, which need not exist. ``inputs`` are files that it must not touch."""

    def __init__(self, path: Path, inputs: Sequence[Path] = ()) -> None:
        self.path = path
        self.inputs = inputs
        self._timeline: tuple[object, Prediction | None] = ([], None)

    def timeline(self) -> Prediction | None:
        """Return the prediction that the folder holds, if it has one that opens."""
        fingerprints = self.fingerprints(names.TIMELINE)
        if fingerprints != self._timeline[0]:  # a match's is slow to read
            self._timeline = (fingerprints, None)
            with suppress(GarError):
                self._timeline = (fingerprints, Prediction.load(self.path / names.TIMELINE))
        return self._timeline[1]

    def fingerprints(self, *files: str) -> list[object]:
        """Return what changes whenever one of these files does."""
        paths = [self.path / name for name in files]
        return [(fingerprint(path), path.stat().st_ino) for path in paths if path.exists()]

    def origin(self) -> Origin:
        """Return the name and the hash of the folder's video. What is not known is empty."""
        timeline = self.timeline()
        if timeline and timeline.original and timeline.original.hash:
            return Origin(command=COMMAND, input=timeline.name, content=timeline.original.hash)
        named = Origin(command=COMMAND, input=timeline.name if timeline else "")
        recorded = OutputFolder(self.path, named).earlier_origin()
        return recorded if recorded and recorded.content else named

    def is_of(self, source: Source) -> bool:
        """Say whether the folder is this video's, or nobody's yet."""
        known = self.origin().content
        if known:
            _, content = recording_of(*source.paths)
            return content == known
        earlier = self.timeline()
        if earlier is None:
            return True

        # A folder of release 0.1 has no hash, so all else that it knows of its video must fit.
        name, _ = recording_of(source.path)
        if (earlier.name, earlier.width, earlier.height) != (name, source.width, source.height):
            return False
        was_copied = isinstance(source, PyAVSource) and source.can_be_copied and source.as_stored
        copy = self.path / names.VIDEO
        if was_copied and copy.exists() and content_hash(copy) != content_hash(source.path):
            return False
        knows_lengths = earlier.complete and source.duration > 0 and not source.path.is_dir()
        tolerance = 0.1  # two readings of one video's length differ by a frame or two at most
        if not knows_lengths or abs(earlier.duration - source.duration) <= tolerance:
            return True
        return abs(earlier.duration - source.info().duration) <= tolerance  # a header can lie

    def outputs(
        self, origin: Origin, written: Sequence[str] = (), inputs: Sequence[Path] = ()
    ) -> OutputFolder:
        """Return the folder for writing. Without a record, gar's files are told by their names."""
        unrecorded = []
        timeline = self.timeline()
        if timeline is not None:
            usual = [names.TIMELINE, names.EVENTS, names.SUBTITLES, names.SPORTSCODE, names.TRACKS]
            usual += [names.REPORT, names.ANNOTATED, names.VIDEO, *self._matching(names.REELS)]
            if "rallies" in timeline.model_fields_set:  # these came with its version 2
                usual += [names.RALLIES, names.BALL, names.MOVEMENT, names.VIDEO_COPY]
                usual += self._matching("events.*")
            unrecorded = [name for name in usual if name != timeline.name]
        return OutputFolder(self.path, origin, written, inputs, unrecorded)

    def copy_name(self, footage: Path | None = None) -> str:
        """Return the name for the folder's copy of its video, which never takes the user's own."""
        if not (self.path / names.VIDEO).exists():
            return names.VIDEO
        outputs = self.outputs(self.origin())
        timeline = self.timeline()
        is_users = names.VIDEO in outputs.input_names()
        if timeline is not None and timeline.name == names.VIDEO:
            is_users |= names.VIDEO not in outputs.written_names()
        if footage is not None and is_same_place(self.path / names.VIDEO, footage):
            is_users |= outputs.origin_of(names.VIDEO) is None
        return names.VIDEO_COPY if is_users else names.VIDEO

    def is_input(self, name: str) -> bool:
        return any(is_same_place(self.path / name, path) for path in self.inputs)

    def refuse_to_replace(self, path: Path) -> None:
        """Refuse an input that is one of the results."""
        results = [*names.OF_THE_MODEL, *match_file_names(keeps_score=False), names.VIDEO]
        OutputFolder(self.path, Origin(command=COMMAND), results, [path]).check(overwrite=True)

    def check_for(
        self,
        source: Source,
        overwrite: bool,
        annotate: bool = False,
        reels: Sequence[Reel] = (),
        keeps_score: bool = False,
    ) -> None:
        """Refuse to replace an input, another video's results, or files that are not gar's."""
        copy = self.copy_name(source.path)
        written = [*names.OF_THE_MODEL, *match_file_names(keeps_score), copy]
        written += [reel.file_name for reel in reels]
        if annotate:
            written.append(names.ANNOTATED)
        for name in filter(self.is_input, (names.TRACKS, names.BALL)):
            written.remove(name)  # the user's own file already stands where it belongs
        outputs = self._outputs_for(source, copy, written)
        outputs.check(overwrite=True)  # an input is refused first, as no option allows that
        if overwrite:
            return

        known = self.origin().input
        if not self.is_of(source):
            other = f"another video called {known}" if known == outputs.origin.input else known
            raise bad_input(self.path, f"it holds the results of {other}", OTHER_OUT)
        if not known and has_format(self.path / names.TIMELINE, FORMAT):
            Prediction.load(self.path / names.TIMELINE)  # this says what is wrong with it
        outputs.check(overwrite=False)

        corrections = self.path / CORRECTIONS_FILE
        if has_format(corrections, CORRECTIONS_FORMAT):
            Corrections.load(corrections)
        elif corrections.exists():
            raise bad_input(corrections, "this file is damaged, or is not gar's", OTHER_OUT)

    def write_prediction(
        self,
        video: TrackedVideo,
        prediction: Prediction,
        annotate: bool = False,
        reels: Sequence[Reel] = (),
        caption: str = "",
    ) -> None:
        """Write all the results. ``caption`` is shown on every frame of the annotated video.

        An interrupted prediction gets no annotated video and no reels, which would take long, and
        it never replaces a complete one.
        """
        earlier = self.timeline()
        if not prediction.complete and earlier is not None and earlier.complete:
            kept = "the folder still shows the earlier results, because those are complete"
            prediction.warnings.append(kept)
            return

        source = video.source
        copy = self.copy_name(source.path)
        outputs = self._outputs_for(source, copy)
        stored = prediction.model_copy(update={"input": copy})
        is_same_video = self.is_of(source)
        corrections = self.path / CORRECTIONS_FILE
        is_corrected = is_same_video and has_format(corrections, CORRECTIONS_FORMAT)
        review = Review.of(stored, self.path if is_corrected else None)
        if is_corrected:
            shown = f"The exports and the page show the corrections in {CORRECTIONS_FILE}"
            notice(f"{shown}. The result that is printed is the model's own.")

        made = outputs.written_names() if is_same_video else []
        videos = [name for name in made if name == names.ANNOTATED or Path(name).match(names.REELS)]
        spared = self._videos_to_keep(videos, earlier, stored) if is_same_video else []
        has_copy = is_same_place(self.path / copy, source.path) and earlier and earlier.original
        with outputs.replacing(
            keep_earlier=not is_same_video and self._is_irreplaceable(source),
            also_aside=[] if is_corrected else [CORRECTIONS_FILE],
            spared=[*spared, copy] if has_copy else spared,
        ) as staging:
            stored.save(staging / names.TIMELINE)
            if not self.is_input(names.BALL):
                write_ball_csv(staging / names.BALL, stored)
            write_movement(staging / names.MOVEMENT, video.players, stored, source.fps)
            if not self.is_input(names.TRACKS):
                states = map(video.players.at, video.tracks.times)
                write_mot(staging / names.TRACKS, states, source.width, source.height)
            write_match_files(staging, review, copy, Movement.read(staging / names.MOVEMENT))
            if not has_copy:
                provide_video(staging / copy, source, stored)
            if prediction.complete:
                corrected = review.match.as_prediction()
                if annotate:
                    render(staging / names.ANNOTATED, source, video.players, corrected, caption)
                write_reels(staging, source, reels, corrected)

        gone = ", ".join(name for name in videos if not (self.path / name).exists())
        if gone:
            notice(f"Removed as out of date: {gone}. --render and --clips make such videos anew.")

    def _outputs_for(self, source: Source, copy: str, written: Sequence[str] = ()) -> OutputFolder:
        """The video is an input, unless it is the folder's own copy, which may be cleaned."""
        name, content = recording_of(*source.paths)
        origin = Origin(command=COMMAND, input=name, content=content)
        is_copy = is_same_place(self.path / copy, source.path)
        if is_copy and OutputFolder(self.path, origin).origin_of(copy):
            return self.outputs(origin, written, self.inputs)
        return self.outputs(origin, written, [*source.paths, *self.inputs])

    def _videos_to_keep(
        self, videos: Sequence[str], earlier: Prediction | None, prediction: Prediction
    ) -> list[str]:
        """Name the analyst's own reels, and those ``videos`` that already show this very match."""
        kept = self._matching(names.LISTED_REELS)
        unseen = {"input", "original", "warnings"}
        if earlier and earlier.model_dump(exclude=unseen) == prediction.model_dump(exclude=unseen):
            corrections = self.path / CORRECTIONS_FILE
            corrected_at = corrections.stat().st_mtime if corrections.exists() else 0
            kept += [name for name in videos if (self.path / name).stat().st_mtime >= corrected_at]
        return kept

    def _is_irreplaceable(self, other: Source) -> bool:
        """Say whether the folder holds an analyst's work, or perhaps the last copy of its video.

        gar keeps no path to that video, so it can only look for it beside the other one.
        """
        if (self.path / CORRECTIONS_FILE).exists() or self._matching(names.LISTED_REELS):
            return True
        origin = self.origin()
        if not origin.content:
            return True
        _, content = recording_of(other.path.resolve().parent / origin.input)
        return content != origin.content

    def _matching(self, pattern: str) -> list[str]:
        return [path.name for path in self.path.glob(pattern)]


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
    folders = {}  # by their names in lower case, since some file systems ignore case
    for path in inputs:
        stem = path.resolve().stem
        name = stem
        number = 1
        while name.lower() in folders:
            number += 1
            name = f"{stem}-{number}"
        folders[name.lower()] = parent / name
    return list(folders.values())
