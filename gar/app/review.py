"""A prediction together with its corrections, and what the report page is told of the two."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from gar.app.corrections import CORRECTIONS_FILE, Corrections, model_id, rebase
from gar.app.datavolley import rules_of
from gar.app.match import Match, ReviewedRally
from gar.core.hashing import hash_of
from gar.core.results import Event, Prediction
from gar.core.sport import END_SIDES, GENERIC, SIDES, SPORTS, Sport, side_of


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
        events = list(self._events.values())
        rallies = list(self._rallies.values())
        return Match(self.prediction, events, rallies, self.corrections.teams, rules_of(self.sport))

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
    def _events(self) -> dict[str, Event]:
        return self.corrections.events_by_id(self.prediction)

    @cached_property
    def _rallies(self) -> dict[str, ReviewedRally]:
        return self.corrections.rallies_by_id(self.prediction)

    def for_page(self) -> dict[str, Any]:
        """Return what ``page/types.js`` calls a ``Match``."""
        match = self.match
        event_ids = list(self._events)
        rally_ids = list(self._rallies)
        marks = enumerate(self.corrections.model_events)
        predicted = {model_id(index): label for index, (_, label) in marks}

        events = []
        for key, event in self._events.items():
            rally = match.rally_at(event.time)
            row = {
                "id": key,
                "time": event.time,
                "label": event.label,
                "checked": key in self.corrections.events,
                "predicted": predicted.get(key),
                "confidence": event.confidence,
                "rally": None if rally is None else rally_ids[rally],
                "team": match.team_of(event),
                "player": event.player,
                "influential": [each.id for each in event.players[:3] if each.influence > 0],
            }
            events.append(row)

        rallies = []
        for index, (key, state) in enumerate(self._rallies.items()):
            standing = match.standings[index]._asdict() if match.standings else None
            rallies.append({"id": key, "state": state.model_dump(), "standing": standing})

        figures = []
        for figure in match.rules.figures(match) if match.rules else []:
            row = figure._asdict()
            row["rallies"] = [rally_ids[index] for index in figure.rallies]
            row["events"] = [event_ids[index] for index in figure.events]
            figures.append(row)

        # In any other view, "near" is an ordinary word, as in near_miss.
        sides = (*SIDES, *END_SIDES) if self.prediction.view == "end" or match.rules else SIDES
        return {
            "revision": self.corrections.revision,
            "basis": self.basis,
            "labels": [{"name": name, "side": side_of(name, sides)} for name in self.labels],
            "teams": match.teams.model_dump() if match.rules else None,
            "events": events,
            "rallies": rallies,
            "figures": figures,
        }
