"""A prediction together with its corrections, and what the report page is told of the two."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from gar.app.corrections import (
    CORRECTIONS_FILE,
    Corrections,
    EventCorrection,
    RallyCorrection,
    model_id,
    rebase,
)
from gar.app.datavolley import Touch, parse_dvw
from gar.app.figures import figures_of, text_of
from gar.app.match import Match, Scouting
from gar.app.teams import ReviewedRally, keeps_score
from gar.core.hashing import hash_of
from gar.core.results import Event, Prediction
from gar.core.sport import END_SIDES, GENERIC, SIDES, SPORTS, Sport, side_of

Scouted = TypeVar("Scouted")


@dataclass(frozen=True)
class Review:
    """A prediction, and corrections whose ids refer to it."""

    prediction: Prediction
    corrections: Corrections

    @classmethod
    def of(cls, prediction: Prediction, folder: Path | None = None) -> "Review":
        """Take the corrections that ``folder`` holds, if any, over to this prediction."""
        if folder is None or not (folder / CORRECTIONS_FILE).exists():
            return cls(prediction, Corrections.none_of(prediction))
        return cls(prediction, rebase(Corrections.load(folder / CORRECTIONS_FILE), prediction))

    @cached_property
    def sport(self) -> Sport:
        """The sport that has all the prediction's labels."""
        labels = set(self.prediction.probabilities)
        sports = (SPORTS[name] for name in SPORTS)
        fitting = (sport for sport in sports if labels <= set(sport.result_labels(sport.labels)))
        return next(fitting, GENERIC)

    @cached_property
    def match(self) -> Match:
        events = list(self.events.values())
        rallies = list(self.rallies.values())
        teams = self.corrections.teams
        return Match(
            self.prediction, events, rallies, teams, keeps_score(self.sport), self._scouting
        )

    @property
    def _scouting(self) -> Scouting | None:
        stored = self.corrections.scout_file
        if stored is None:
            return None
        file = parse_dvw(stored.text, stored.encoding, Path(CORRECTIONS_FILE))
        touches = _by_index(self.events, self.corrections.events, file.touch_at)
        rally_at = {rally.line: rally for rally in file.rallies}
        rallies = _by_index(self.rallies, self.corrections.rallies, rally_at)
        gone = {own.line for own in self.corrections.rallies.values() if own.now is None}
        removed = [rally for rally in file.rallies if rally.line in gone]
        return Scouting(file, touches, rallies, removed, stored.rough_times)

    @cached_property
    def labels(self) -> list[str]:
        """Those of the video's view, and any others that its events have or had."""
        events = [*self.prediction.events, *self.match.events]
        return list(dict.fromkeys([*self.prediction.probabilities, *(e.label for e in events)]))

    @property
    def allowed_labels(self) -> list[str]:
        return self.sport.result_labels(self.labels) + list(self.sport.labels)

    @property
    def basis(self) -> str:
        """A hash of what the ids refer to."""
        return hash_of(self.corrections.model_events, self.corrections.model_rallies)

    @cached_property
    def events(self) -> dict[str, Event]:
        return self.corrections.events_by_id(self.prediction)

    @cached_property
    def rallies(self) -> dict[str, ReviewedRally]:
        return self.corrections.rallies_by_id(self.prediction)

    def for_page(self) -> dict[str, Any]:
        """Return what ``page/types.js`` calls a ``Match``."""
        match = self.match
        event_ids = list(self.events)
        rally_ids = list(self.rallies)
        marks = enumerate(self.corrections.model_events)
        predicted = {model_id(index): label for index, (_, label) in marks}

        events = []
        for index, (key, event) in enumerate(self.events.items()):
            rally = match.rally_at(event.time)
            touch = match.scouted_touch(index)
            row = {
                "id": key,
                "time": event.time,
                "label": event.label,
                "checked": key in self.corrections.events,
                "predicted": predicted.get(key),
                "confidence": event.confidence,
                "rally": None if rally is None else rally_ids[rally],
                "team": match.event_teams[index],
                "scouted": self._for_page(touch),
                "player": event.player,
                "influential": [each.id for each in event.players[:3] if each.influence > 0],
            }
            events.append(row)

        rallies = []
        for index, (key, state) in enumerate(self.rallies.items()):
            standing = match.standings[index]._asdict() if match.standings else None
            told = match.scouting.rallies.get(index) if match.scouting else None
            row = {"id": key, "state": state.model_dump(), "standing": standing}
            rallies.append(row | {"scouted": self._for_page(told.serve if told else None)})

        figures = []
        for figure in figures_of(match):
            row = {"title": figure.title, "team": figure.team, "player": figure.player}
            row["text"] = text_of(figure.title, figure.count, figure.of)
            row["rallies"] = [rally_ids[index] for index in figure.rallies]
            row["events"] = [event_ids[index] for index in figure.events]
            figures.append(row)

        # In any other view, "near" is an ordinary word, as in near_miss.
        sides = (
            (*SIDES, *END_SIDES) if self.prediction.view == "end" or match.keeps_score else SIDES
        )
        return {
            "revision": self.corrections.revision,
            "basis": self.basis,
            "labels": [{"name": name, "side": side_of(name, sides)} for name in self.labels],
            "teams": match.teams.model_dump() if match.keeps_score else None,
            "is_scouted": match.scouting is not None,
            "events": events,
            "rallies": rallies,
            "figures": figures,
        }

    def _for_page(self, touch: Touch | None) -> dict[str, str | None] | None:
        if touch is None or self.match.scouting is None:
            return None
        return {
            "player": self.match.scouting.file.player(touch),
            "grade": touch.evaluation.strip("~"),
        }


def _by_index(
    keys: Iterable[str],
    corrections: Mapping[str, EventCorrection | RallyCorrection],
    by_line: Mapping[int, Scouted],
) -> dict[int, Scouted]:
    """Return what the scout's file has for each of these events or rallies that is from there."""
    lines = [corrections[key].line if key in corrections else None for key in keys]
    return {index: by_line[line] for index, line in enumerate(lines) if line and line in by_line}
