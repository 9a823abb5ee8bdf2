"""The figures of one match or of a season. This is what ``gar stats`` prints."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gar.app.figures import figures_of, value_of
from gar.app.match import Match
from gar.app.names import TIMELINE
from gar.app.review import Review
from gar.app.teams import Teams
from gar.core.errors import bad_input
from gar.core.results import Prediction
from gar.core.sport import SIDES_OF_VIEW
from gar.core.tables import write_csv

COLUMNS = ("team", "player", "figure", "count", "of", "value")


def season_stats(folders: Sequence[Path]) -> dict[str, Any]:
    """Return each match's sets and figures, and the sums of those by the names of the teams."""
    matches = []
    totals: dict[tuple[str, str | None, str], dict[str, Any]] = {}
    warnings = []
    distinct = {folder.resolve(): folder for folder in folders}
    for folder in distinct.values():
        match = Review.of(Prediction.load(folder / TIMELINE), folder).match
        if not match.keeps_score:
            raise bad_input(
                folder, "its sport has no teams and no score", "Give a volleyball match."
            )
        names = list(match.teams.names)
        for team, unnamed in enumerate(Teams().names):
            if len(distinct) > 1 and names[team] == unnamed:
                names[team] += f" of {folder}"
        if set(match.teams.names) & set(Teams().names):
            sides = SIDES_OF_VIEW[match.prediction.view or "side"]
            start = f"{names[0]} starts on the {sides[not match.teams.first_starts_left]} side"
            warnings.append(f"{folder}: {start}; name the teams in gar review to sum their matches")
        warnings += [f"{folder}: {line}" for line in doubts_of(match)]

        rows = []
        for title, team, count, of, _, _, player in figures_of(match):
            row = dict(zip(COLUMNS, (names[team], player, title, count, of), strict=False))
            rows.append(row | {"value": value_of(title, count, of)})
            total = totals.setdefault((names[team], player, title), row | {"count": 0, "of": 0})
            total["count"] = round(total["count"] + count, 1)
            total["of"] = None if of is None else total["of"] + of
            total["value"] = value_of(title, total["count"], total["of"])
        about = {"folder": str(folder), "video": match.prediction.name, "teams": names}
        matches.append(about | {"sets": sets_of(match), "figures": rows})
    return {"matches": matches, "figures": list(totals.values()), "warnings": warnings}


def sets_of(match: Match) -> list[dict[str, Any]]:
    return [
        {"set": each.set_number, "points": list(each.points), "is_sure": each.is_sure}
        for each in match.sets
    ]


def doubts_of(match: Match) -> list[str]:
    """Return a line for each doubt about the score, with the number of its set and its rally."""
    return [
        f"set {standing.set_number}, rally {number}: {standing.doubt}"
        for number, standing in enumerate(match.standings, start=1)
        if standing.doubt
    ]


def write_stats_csv(path: Path, stats: dict[str, Any]) -> None:
    """Write a row for each figure of each match. Those of a season follow, with no match."""
    tables = [(match["folder"], match["figures"]) for match in stats["matches"]]
    if len(tables) > 1:
        tables.append((None, stats["figures"]))
    rows = [[name, *(row[key] for key in COLUMNS)] for name, table in tables for row in table]
    write_csv(path, ("match", *COLUMNS), rows)
