"""An invented match of any length, for testing and timing the report page."""

from gar.core.results import Event, Prediction, Rally, Serve, Side
from gar.datasets.volleyball_labels import LABELS

RALLY_SECONDS = 10  # from one rally's start to the next
SKILLS = ("pass", "set", "spike")
SIDES: tuple[Side, Side] = ("left", "right")


def example_prediction(rallies: int, attacks: int = 1) -> Prediction:
    """Return rallies of so many ``attacks``. The left team serves first, and then each winner."""
    events: list[Event] = []
    found = []
    side = 0
    gap = 6 / (len(SKILLS) * attacks)
    for number in range(rallies):
        start = number * RALLY_SECONDS
        serve = Serve(time=start + 1, side=SIDES[side])
        time = serve.time
        for _ in range(attacks):
            side = 1 - side
            for skill in SKILLS:
                time += gap
                label = f"{SIDES[side]}_{skill}"
                confidence = 0.5 if len(events) % 7 == 4 else 0.95
                events.append(
                    Event.rounded(time, time - gap / 2, time + gap / 2, label, confidence)
                )
        found.append(Rally(start=start, end=time + 1.5, serve=serve, winner=SIDES[side]))

    return Prediction(
        input="example.mp4",
        label=None,
        probabilities=dict.fromkeys(LABELS, 1 / len(LABELS)),
        events=events,
        warnings=[],
        duration=rallies * RALLY_SECONDS,
        width=1280,
        height=720,
        view="side",
        rallies=found,
    )
