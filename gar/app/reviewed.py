"""A results folder under review: its corrections, and the outputs that follow them."""

import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from gar.app import names
from gar.app.corrections import CORRECTIONS_FILE, Corrections
from gar.app.folder import ResultsFolder
from gar.app.match import Match
from gar.app.report import Movement, match_file_names, write_match_files, write_movement
from gar.app.review import Review
from gar.app.videos import cut_highlights, possible_reels, provide_video, render, write_reels
from gar.core.errors import GarError, bad_input
from gar.core.files import make_folder
from gar.core.outputs import next_aside
from gar.core.progress import notice
from gar.core.results import Original, Prediction
from gar.perception.tracks import Trajectories
from gar.predict.tracking import TrackedVideo
from gar.video.frames import DEFAULT_FPS, Source
from gar.video.read import open_source, recording_of
from gar.video.write import Span

CORRECTIONS_LOCK = "corrections.lock"

Change = Callable[[Review], Corrections]


class ReviewedFolder(ResultsFolder):
    """A folder that ``gar predict`` has written. It is read again whenever it has changed."""

    def __init__(self, path: Path, inputs: Sequence[Path] = ()) -> None:
        if not (path / names.TIMELINE).is_file():
            fix = "Give the folder that gar predict --out has written."
            raise bad_input(path, f"it has no {names.TIMELINE}", fix)
        super().__init__(path, inputs)
        self._loaded: tuple[object, Review] | None = None
        self.review()

    def review(self) -> Review:
        """Return the prediction, whose ``input`` is the folder's video, and its corrections."""
        fingerprints = self.fingerprints(names.TIMELINE, CORRECTIONS_FILE)
        if self._loaded is None or self._loaded[0] != fingerprints:
            stored = Prediction.load(self.path / names.TIMELINE)
            original = stored.original or Original(name=stored.name, hash="")
            video = str(self.path / self.video_name())
            prediction = stored.model_copy(update={"input": video, "original": original})
            self._loaded = (fingerprints, Review.of(prediction, self.path))
        return self._loaded[1]

    def timeline(self) -> Prediction:
        return self.review().prediction

    def match(self) -> Match:
        return self.review().match

    @property
    def corrections(self) -> Corrections:
        return self.review().corrections

    @property
    def is_read_only(self) -> bool:
        return not os.access(self.path, os.W_OK)

    def video_name(self) -> str:
        """Return the name of the video that the page plays."""
        choices = (names.VIDEO_COPY, names.VIDEO, names.ANNOTATED)
        return next((name for name in choices if (self.path / name).exists()), names.VIDEO)

    def source(self) -> Source:
        """Open the folder's copy of the video."""
        name = self.video_name()
        if name == names.ANNOTATED or not (self.path / name).exists():
            cause = f"it has no clean copy of the video {self.timeline().name}"
            raise bad_input(self.path, cause, "Predict that video into this folder again.")
        return open_source(self.path / name)

    def movement(self) -> Movement:
        if (self.path / names.MOVEMENT).exists():
            return Movement.read(self.path / names.MOVEMENT)
        video = self.path / self.video_name()
        fps = open_source(video).fps if video.exists() else DEFAULT_FPS
        return Movement.at_events(self.timeline(), fps)

    def players(self) -> Trajectories:
        if not (self.path / names.MOVEMENT).exists() and not self.is_read_only:
            self._upgrade()
        return self.movement().players()

    def rendered_videos(self) -> list[str]:
        """Return the names of the annotated video and the reels of labels that the folder holds."""
        reels = [reel.file_name for reel in possible_reels(self.review().allowed_labels)]
        written = self.outputs(self.origin()).written_names()
        return [name for name in (names.ANNOTATED, *reels) if name in written]

    def shared_names(self) -> list[str]:
        """Return the exports and the videos that the page may link to. None leads elsewhere."""
        videos = [self.video_name(), names.ANNOTATED, *sorted(self._matching(names.REELS))]
        wanted = dict.fromkeys([*match_file_names(self.match().keeps_score), *videos])
        present = [name for name in wanted if (self.path / name).is_file()]
        folder = self.path.resolve()
        return [name for name in present if (folder / name).resolve().parent == folder]

    def check(self, overwrite: bool, annotate: bool = False) -> None:
        """Refuse to replace files that are not gar's. ``annotate`` is as in ``update``."""
        written = [
            name for name in match_file_names(self.match().keeps_score) if not self.is_input(name)
        ]
        if annotate:
            written.append(names.ANNOTATED)
        self.outputs(self.origin(), written).check(overwrite)

    def correct(self, change: Change) -> Review:
        """Save what ``change`` makes of the latest corrections. Other processes wait meanwhile."""
        with self.outputs(self.origin()).locked(CORRECTIONS_LOCK):
            review = self._changed(change)
            review.corrections.save(self.path / CORRECTIONS_FILE)
            self._loaded = (self.fingerprints(names.TIMELINE, CORRECTIONS_FILE), review)
        return review

    def write_outputs(self) -> None:
        """Write the page and the exports again."""
        self._upgrade()
        with self.outputs(self.origin()).replacing(whole=False) as staging:
            self._write_match(staging, self.review())

    def update(self, change: Change | None = None, annotate: bool = False) -> None:
        """Make a change, and write all that shows the match. If anything fails, nothing changes.

        The corrections that it replaces are set aside. The folder's videos are made again, which
        takes about as long as playing them, and ``annotate`` adds the annotated video to them.
        """
        with self.outputs(self.origin()).locked(CORRECTIONS_LOCK):
            self._upgrade()
            before = self.corrections
            review = self.review() if change is None else self._changed(change)
            users = [] if change is None else [CORRECTIONS_FILE]
            kept_copy = f"{next_aside(self.path)}/{CORRECTIONS_FILE}"
            differs = review.corrections.with_changes(revision=before.revision) != before
            if differs and (self.path / CORRECTIONS_FILE).exists():
                users.insert(0, kept_copy)

            outputs = self.outputs(self.origin())
            videos = self.rendered_videos()
            spared = [name for name in outputs.written_names() if name not in videos]
            with outputs.replacing(spared=spared, users=users) as staging:
                if kept_copy in users:
                    make_folder((staging / kept_copy).parent)
                    shutil.copyfile(self.path / CORRECTIONS_FILE, staging / kept_copy)
                if users:
                    review.corrections.save(staging / CORRECTIONS_FILE)
                self._write_match(staging, review)

                corrected = review.match.as_prediction()
                if annotate or names.ANNOTATED in videos:
                    players = self.movement().players()
                    render(staging / names.ANNOTATED, self.source(), players, corrected)
                possible = possible_reels(review.allowed_labels)
                reels = [reel for reel in possible if reel.file_name in videos]
                if any(reel.select(corrected.events) for reel in reels):
                    write_reels(staging, self.source(), reels, corrected)

        for name in set(videos).difference(self.rendered_videos()):
            notice(f"Removed {name}, as the match no longer has such an event.")
        if kept_copy in users:
            notice(f"The corrections that this replaced are in {self.path / kept_copy}")

    def cut_reel(self, spans: Sequence[Span]) -> str:
        """Write these parts of the video as a new reel, and return its name."""
        duration = self.timeline().duration
        last_end = 0.0
        for start, end in spans:
            if not last_end <= start < min(end, duration):
                cause = f"its part from {start:g} s to {end:g} s is reversed, repeated or too late"
                fix = f"Give parts in order of time, within the video's {duration:g} s."
                raise bad_input("the reel", cause, fix)
            last_end = end

        numbered = (names.LISTED_REELS.replace("*", str(number)) for number in count(1))
        name = next(name for name in numbered if not (self.path / name).exists())
        within = [(start, min(end, duration)) for start, end in spans]
        with self.outputs(self.origin()).replacing(whole=False) as staging:
            cut_highlights(staging / name, self.source(), within)
        return name

    def _changed(self, change: Change) -> Review:
        review = self.review()
        corrections = change(review).with_changes(revision=review.corrections.revision + 1)
        return Review(review.prediction, corrections)

    def _write_match(self, staging: Path, review: Review) -> None:
        write_match_files(staging, review, self.video_name(), self.movement())
        for name in filter(self.is_input, match_file_names(review.match.keeps_score)):
            notice(f"{name} is the imported file, so it is left as it is.")
            (staging / name).unlink()

    def _upgrade(self) -> None:
        """Clean a folder of an earlier release, and make its movement from its track file."""
        stored = Prediction.load(self.path / names.TIMELINE)
        if stored.original is None:
            self._clean(stored)

        tracks = self.path / names.TRACKS
        if (self.path / names.MOVEMENT).exists() or not tracks.exists():
            return
        try:
            source = self.source()
            players = TrackedVideo.from_file(source, tracks, court=None).players
        except GarError as error:
            notice(f"Warning: the players are drawn only at the events. {error}")
            return
        with self.outputs(self.origin()).replacing(whole=False) as staging:
            write_movement(staging / names.MOVEMENT, players, self.timeline(), source.fps)

    def _clean(self, stored: Prediction) -> None:
        """Write the timeline without the video's path, and the video without its GPS tag."""
        origin = self.origin()
        footage = None
        with suppress(GarError):  # This is the last chance to hash the original, unless it is gone.
            original = open_source(Path(stored.input), fps=self.movement().fps)
            if self.is_of(original):
                footage = original
                _, content = recording_of(original.path)
                origin = origin.model_copy(update={"content": content})

        # What loses nothing but its private parts is recorded first, and so is not set aside.
        outputs = self.outputs(origin)
        copy = self.copy_name()
        renewed = {names.TIMELINE: self.path / names.TIMELINE}
        with suppress(GarError):  # The folder has no video that plays.
            footage = self.source()
            if footage.path.name == copy:
                renewed[copy] = footage.path
        outputs.take(renewed)

        with outputs.replacing(whole=False) as staging:
            if footage is not None:
                provide_video(staging / copy, footage, stored)
            known = Original(name=stored.name, hash=origin.content)
            cleaned = stored.model_copy(update={"input": copy, "original": known})
            cleaned.save(staging / names.TIMELINE)
