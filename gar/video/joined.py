"""Several files of one match, read as one video with one clock."""

import re
from bisect import bisect_right
from collections.abc import Generator, Sequence
from contextlib import closing
from itertools import accumulate
from pathlib import Path

from gar.core.errors import bad_input
from gar.video.frames import EPSILON, Frame, Source

CHAPTER = re.compile(r"(G[HXP])(\d\d)(\d{4})(\.mp4)|GOPR(\d{4})(\.mp4)", re.IGNORECASE)
"""A GoPro's GX010042.MP4 goes on in GX020042.MP4, and an older one's GOPR0042 in GP010042."""


class JoinedSource(Source):
    """Plays its ``parts`` one after another. Each begins at its own of ``starts``, in seconds."""

    def __init__(self, parts: Sequence[Source]) -> None:
        first = parts[0]
        for index, part in enumerate(parts):
            if (part.width, part.height) != (first.width, first.height):
                other = f"{first.path.name} is {first.width}x{first.height}"
                cause = f"it is {part.width}x{part.height}, and {other}"
                raise bad_input(part.path, cause, "Join only files of one size.")
            if any(part.path.samefile(earlier.path) for earlier in parts[:index]):
                raise bad_input(part.path, "it is given twice", "Join each file once.")

        # Only a file with an index states its true length.
        lengths = [(part.can_seek and part.duration) or part.info().duration for part in parts]
        *self.starts, self.duration = accumulate(lengths, initial=0.0)
        self.parts = parts
        self.path = first.path
        self.width = first.width
        self.height = first.height
        self.fps = first.fps
        self.can_seek = all(part.can_seek for part in parts)
        self.warnings = [warning for part in parts for warning in part.warnings]

    @property
    def paths(self) -> list[Path]:
        return [part.path for part in self.parts]

    def spans(self) -> list[tuple[Source, float, float]]:
        """Return each part with its start and its end."""
        return list(zip(self.parts, self.starts, [*self.starts[1:], self.duration], strict=True))

    def frames(self, start: float = 0.0) -> Generator[Frame, None, None]:
        for part, begins, ends in self.spans():
            if ends <= start:
                continue
            reader = part.twin()
            reader.warnings = self.warnings
            with closing(reader.frames(max(0.0, start - begins))) as frames:
                for frame in frames:
                    frame.time += begins
                    if frame.time < ends - EPSILON:
                        yield frame
                    elif frame.time > ends + 0.5:
                        reader.warn("it is longer than it states, and the rest was left out")
                        break

    def key_times(self, times: list[float]) -> list[float]:
        found = []
        for index, (part, begins, _) in enumerate(self.spans()):
            own = [time - begins for time in times if bisect_right(self.starts, time) == index + 1]
            found += [begins + time for time in part.key_times(own)]
        return found


def next_chapter(path: Path) -> Path | None:
    """Return where a GoPro would have continued this file, if it has such a name."""
    match = CHAPTER.fullmatch(path.name)
    if match is None:
        return None
    prefix, chapter, number, suffix, first_number, first_suffix = match.groups()
    if first_number:
        return path.with_name(f"GP01{first_number}{first_suffix}")
    return path.with_name(f"{prefix}{int(chapter) + 1:02}{number}{suffix}")


def recordings_among(paths: Sequence[Path]) -> list[list[Path]]:
    """Gather a GoPro's chapters in order. Any other file is a recording by itself."""
    given = {path.resolve(): path for path in paths}
    following = {}
    for path in paths:
        later = next_chapter(path)
        if later is not None and later.resolve() in given:
            following[path] = given[later.resolve()]

    recordings = [[path] for path in paths if path not in following.values()]
    for recording in recordings:
        while recording[-1] in following:
            recording.append(following[recording[-1]])
    return recordings
