from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gar import Event, GarError, Rally
from gar.app.corrections import (
    ConflictError,
    Corrections,
    EventEdit,
    EventState,
    RallyEdit,
    rebase,
    with_edit,
)
from gar.app.examples import example_prediction
from gar.app.importing import Labelled, with_browser_changes, with_table
from gar.app.review import Review
from gar.app.teams import ReviewedRally
from gar.datasets.volleyball_labels import LABELS

PASS, SET, SPIKE, DIG = (
    (1.2, "right_pass"),
    (2.9, "right_set"),
    (4.4, "right_spike"),
    (4.7, "left_pass"),
)


def predicting(*marks, rallies=()):
    events = [Event.rounded(time, time - 0.15, time + 0.15, label, 0.9) for time, label in marks]
    spans = [Rally(start=start, end=end) for start, end in rallies]
    return example_prediction(rallies=2).model_copy(update={"events": events, "rallies": spans})


FIRST = predicting(PASS, SET, SPIKE, DIG, rallies=[(0, 6)])


def edited(*changes, corrections=None):
    """Make changes to ``FIRST``, each of an id and a mark or None."""
    corrections = corrections or Corrections.none_of(FIRST)
    for key, mark in changes:
        event = corrections.events_by_id(FIRST).get(key)
        checked = key in corrections.events
        before = event and EventState(time=event.time, label=event.label, checked=checked)
        after = mark and EventState(time=mark[0], label=mark[1], checked=True)
        edit = EventEdit(kind="event", id=key, before=before, after=after)
        corrections = with_edit(corrections, edit, FIRST, LABELS)
    return corrections


def with_rally(corrections, key, after):
    before = corrections.rallies_by_id(FIRST).get(key)
    edit = RallyEdit(kind="rally", id=key, before=before, after=after)
    return with_edit(corrections, edit, FIRST, LABELS)


def marks(corrections, prediction):
    match = Review(prediction, rebase(corrections, prediction)).match
    return [(event.time, event.label) for event in match.events]


def test_a_corrected_event_is_sure_and_the_others_keep_their_confidence():
    events = Review(FIRST, edited(("m1", (2.9, "left_set")))).match.events
    assert [event.confidence for event in events] == [0.9, 1.0, 0.9, 0.9]


def test_corrections_follow_their_events_to_another_prediction():
    corrections = edited(("m0", (1.2, "left_pass")), ("m1", None))
    again = predicting((1.23, "right_pass"), (2.6, "right_set"), (4.38, "right_spike"), DIG)
    assert marks(corrections, again) == [(1.2, "left_pass"), (4.38, "right_spike"), DIG]


def test_a_removal_does_not_take_a_neighbour_and_waits_for_its_event():
    corrections = edited(("m2", None))
    without = predicting(PASS, SET, (4.6, "left_pass"))
    assert marks(corrections, without) == [PASS, SET, (4.6, "left_pass")]
    assert marks(rebase(corrections, without), FIRST) == [PASS, SET, DIG]


def test_an_added_event_is_not_doubled_when_another_model_finds_it():
    corrections = edited(("a1", (6.0, "left_set")))
    again = predicting(PASS, SET, SPIKE, DIG, (6.3, "left_set"))
    assert marks(corrections, again) == [PASS, SET, SPIKE, DIG, (6.0, "left_set")]


def test_an_event_that_was_added_beside_another_leaves_that_one_alone():
    corrections = edited(("a1", (2.95, "left_pass")))
    again = predicting((2.93, "right_set"))
    assert marks(corrections, again) == [(2.93, "right_set"), (2.95, "left_pass")]


def test_a_corrected_event_stays_when_another_model_misses_it():
    assert marks(edited(("m1", (3.0, "left_set"))), predicting()) == [(3.0, "left_set")]


def test_a_rally_keeps_its_winner_even_if_another_model_splits_it():
    won = ReviewedRally(start=0, end=6, winner="left", checked=True)
    corrections = with_rally(edited(), "m0", won)
    again = predicting(rallies=[(0.2, 3), (3.5, 6.5), (12, 15)])
    rallies = Review(again, rebase(corrections, again)).match.rallies
    assert rallies == [won, ReviewedRally(start=12, end=15)]


def test_a_change_to_something_that_has_changed_since_is_refused():
    stale = EventState(time=2.9, label="right_set", checked=False)
    edit = EventEdit(kind="event", id="m1", before=stale, after=None)
    with pytest.raises(ConflictError):
        with_edit(edited(("m1", (2.9, "left_set"))), edit, FIRST, LABELS)


@pytest.mark.parametrize(
    ("mark", "cause"),
    [
        ((99.0, "left_set"), "from 0 to"),
        ((1.0, "dance"), "dance"),
        ((2.9, "left_set"), "Another event"),
    ],
)
def test_an_impossible_event_is_refused(mark, cause):
    with pytest.raises(GarError, match=cause):
        edited(("m0", mark))


def test_rallies_cannot_overlap():
    with pytest.raises(GarError, match="overlap"):
        with_rally(edited(), "a1", ReviewedRally(start=5, end=9))


def test_corrections_are_stored_whole():
    corrections = with_rally(edited(("m0", None)), "a1", ReviewedRally(start=7, end=9))
    corrections.save(Path("corrections.json"))
    assert Corrections.load(Path("corrections.json")) == corrections


def test_the_changes_that_the_released_page_stored_are_carried_over():
    changes = [(1.2, "right_set"), (2.9, ""), (8.0, "left_set")]
    corrections = with_browser_changes(edited(), changes)
    assert marks(corrections, FIRST) == [(1.2, "right_set"), SPIKE, DIG, (8.0, "left_set")]
    assert with_browser_changes(corrections, changes) == corrections


TIMES = st.integers(0, 100).map(lambda tenths: tenths / 10)
TABLES = st.lists(st.tuples(TIMES, st.sampled_from(LABELS)), max_size=8, unique_by=lambda m: m[0])


@given(TABLES, TABLES)
def test_an_imported_table_is_the_match_whatever_any_model_finds(table, found):
    corrections = with_table(edited(), Labelled(table))
    assert marks(corrections, FIRST) == sorted(table)
    assert marks(corrections, predicting(*sorted(found))) == sorted(table)

    events = Review(FIRST, corrections).match.events
    assert all(event.start <= event.time <= event.end for event in events)
    assert all(earlier.end <= later.start for earlier, later in pairwise(events))
