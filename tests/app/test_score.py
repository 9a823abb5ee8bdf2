from itertools import permutations
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gar import Event, GarError, Prediction, Rally, Serve
from gar.app.score import (
    LabelledVideo,
    Moment,
    Outcome,
    Scorer,
    match_moments,
    match_times,
    read_labelled_videos,
)
from gar.core.sport import GENERIC
from gar.volleyball.sport import VOLLEYBALL

SCORER = Scorer(VOLLEYBALL.labels, VOLLEYBALL, tolerance=0.25)


def video(labels, name="v.mp4"):
    return LabelledVideo(name, Path(name), [Moment(*row) for row in labels.items()])


def prediction(labels, view=None, serve=None):
    events = []
    for time, label in labels.items():
        events.append(Event(time=time, start=time, end=time, label=label, confidence=1))
    return Prediction(
        input="v.mp4",
        label=None,
        probabilities={},
        events=events,
        warnings=[],
        duration=20,
        width=8,
        height=8,
        view=view,
        rallies=[Rally(start=0, end=10, serve=serve)],
    )


def counts(scores):
    return scores["found"], scores["missed"], scores["extra"]


@pytest.fixture
def result():
    side = {1: "left_serve", 2: "right_pass", 3: "right_set", 4: "right_spike", 6: "left_winpoint"}
    side_seen = {2.1: "right_pass", 2.8: "right_set", 4.05: "right_set", 7: "left_winpoint"}
    end = {1: "far_serve", 2: "near_pass", 3: "near_set", 8: "near_spike"}
    end_seen = {2: "near_pass", 3.4: "near_set"}
    videos = [video(side, "side.mp4"), video(end, "end.mp4")]
    predictions = [
        prediction(side_seen, "side", Serve(time=1.2, side="left")),
        prediction(end_seen, "end", Serve(time=1, side="near")),
    ]
    return SCORER.score(videos, predictions)


def test_the_percentages_follow_from_the_counts(result):
    assert counts(result) == (5, 4, 3)
    assert result["precision"] == pytest.approx(100 * 5 / 8)
    assert result["recall"] == pytest.approx(100 * 5 / 9)
    assert result["f1"] == pytest.approx(100 * 10 / 17)


def test_touches_serves_and_points_are_counted_apart(result):
    by_kind = {kind: counts(scores) for kind, scores in result["kinds"].items()}
    assert by_kind == {"touches": (3, 3, 2), "serves": (1, 1, 1), "points": (1, 0, 0)}


def test_each_view_video_and_label_is_counted_apart(result):
    assert counts(result["views"]["side"]["kinds"]["touches"]) == (2, 1, 1)
    assert counts(result["views"]["end"]["kinds"]["touches"]) == (1, 2, 1)
    side, end = result["videos"]
    assert (side["video"], side["view"], counts(side)) == ("side.mp4", "side", (4, 1, 1))
    assert (end["video"], end["view"], counts(end)) == ("end.mp4", "end", (1, 3, 2))
    assert counts(result["labels"]["right_set"]) == (1, 0, 1)


def test_the_timing_error_is_of_the_found_events_and_is_positive_when_late(result):
    of_touches = result["kinds"]["touches"]["timing_error"]  # of 0.1, -0.2 and 0
    assert of_touches == {"median_absolute": 0.1, "mean_absolute": 0.1, "mean_signed": -0.033}
    of_all = result["timing_error"]  # and of 0.2 and 1
    assert of_all == {"median_absolute": 0.2, "mean_absolute": 0.3, "mean_signed": 0.22}


def test_a_miss_is_listed_with_what_was_given_near_it(result):
    listed = [(miss["video"], miss["time"], miss["instead"]) for miss in result["misses"]]
    assert listed == [
        ("side.mp4", 4, {"time": 4.05, "label": "right_set"}),
        ("end.mp4", 1, {"time": 1, "label": "near_serve"}),
        ("end.mp4", 3, {"time": 3.4, "label": "near_set"}),
        ("end.mp4", 8, None),
    ]
    assert result["extras"][0] == {"video": "side.mp4", "time": 4.05, "label": "right_set"}
    assert len(result["extras"]) == 3


@pytest.mark.parametrize(("tolerance", "late", "found"), [(0.25, 1.6, 0), (2, 1.9, 1)])
def test_a_point_has_the_wider_of_the_two_tolerances(tolerance, late, found):
    scorer = Scorer(VOLLEYBALL.labels, VOLLEYBALL, tolerance)
    result = scorer.score([video({5: "left_winpoint"})], [prediction({5 + late: "left_winpoint"})])
    assert result["found"] == found


def test_a_misjudged_view_counts_against_the_labelled_one():
    result = SCORER.score([video({2: "near_pass"})], [prediction({2: "left_pass"}, "side")])

    assert list(result["views"]) == ["end"]
    assert result["videos"][0]["view"] == "side"
    assert result["videos"][0]["labelled_view"] == "end"


def test_with_no_prediction_there_is_no_precision_and_no_timing():
    result = SCORER.score([video({2: "left_pass"})], [prediction({})])

    assert (result["precision"], result["recall"], result["f1"]) == (None, 0, 0)
    assert result["timing_error"] is None


def test_serves_are_not_extra_when_the_table_lists_none():
    seen = prediction({2: "left_pass"}, serve=Serve(time=1, side="right"))
    result = SCORER.score([video({2: "left_pass"})], [seen])

    assert counts(result) == (1, 0, 0)
    (warning,) = result["warnings"]
    assert "serve" in warning


def test_a_model_with_a_label_for_serves_does_not_give_each_one_twice():
    scorer = Scorer([*VOLLEYBALL.labels, "left_serve"], VOLLEYBALL, tolerance=0.25)
    seen = prediction({1: "left_serve"}, serve=Serve(time=1, side="left"))
    assert counts(scorer.score([video({1: "left_serve"})], [seen])) == (1, 0, 0)


def test_another_sport_has_no_kinds_and_no_views():
    labels = {1: "near_miss", 3: "left_winpoint"}
    scorer = Scorer(list(labels.values()), GENERIC, tolerance=0.25)
    videos = [video({1: "near_miss"}), video({3: "left_winpoint"})]

    result = scorer.score(videos, [prediction({1: "near_miss"}), prediction({4: "left_winpoint"})])

    assert counts(result) == (1, 1, 1)
    assert list(result["kinds"]) == ["events"]
    assert list(result["views"]) == ["unknown"]


def test_labels_past_the_end_of_their_video_give_a_warning():
    result = SCORER.score([video({2: "left_pass", 50: "left_set"})], [prediction({})])
    (warning,) = result["warnings"]
    assert warning.startswith("v.mp4: 1 label")
    assert "20.00 s" in warning


@pytest.mark.parametrize("tolerance", [-0.1, float("nan"), float("inf")])
def test_a_tolerance_is_a_length_of_time(tolerance):
    with pytest.raises(GarError, match=f"tolerance {tolerance}"):
        Scorer(VOLLEYBALL.labels, VOLLEYBALL, tolerance)


TICK = 0.125  # exact in binary, so that sums can be compared
TIMES = st.lists(st.integers(0, 12).map(lambda ticks: ticks * TICK), max_size=4)


def best_by_trying_all(labelled, predicted, tolerance):
    """The most pairs that any pairing has, and the least total distance with so many."""
    no_partners = [float("inf")] * len(labelled)
    results = []
    for partners in permutations(predicted + no_partners, len(labelled)):
        distances = [abs(time - partner) for time, partner in zip(labelled, partners, strict=True)]
        allowed = [distance for distance in distances if distance <= tolerance]
        results.append((len(allowed), sum(allowed)))
    return min(results, key=lambda result: (-result[0], result[1]))


@given(TIMES, TIMES, st.sampled_from([0, 0.25, 1.0]))
def test_no_other_pairing_has_more_pairs_or_closer_ones(labelled, predicted, tolerance):
    pairs = match_times(labelled, predicted, tolerance)

    distance = sum(abs(labelled[row] - predicted[column]) for row, column in pairs)
    assert (len(pairs), distance) == best_by_trying_all(labelled, predicted, tolerance)
    assert len({column for _, column in pairs}) == len(pairs)


def test_a_long_chain_of_loose_pairs_beats_one_fewer_exact_ones():
    labelled = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]
    predicted = [time + 1 for time in labelled]
    assert len(match_times(labelled, predicted, tolerance=1.0)) == 6


@pytest.mark.parametrize(("time", "pairs"), [(0.55, 1), (0.05, 1), (0.551, 0), (0.049, 0)])
def test_the_tolerance_includes_its_ends(time, pairs):
    assert len(match_times([0.3], [time], tolerance=0.25)) == pairs


def test_only_the_same_label_matches_and_only_once():
    labelled = [Moment(1.0, "set"), Moment(2.0, "spike")]
    predicted = [Moment(0.8, "set"), Moment(1.1, "set"), Moment(2.0, "pass")]

    assert match_moments(labelled, predicted, lambda label: 0.25) == [
        Outcome("pass", None, 2.0),
        Outcome("set", 1.0, 1.1),
        Outcome("set", None, 0.8),
        Outcome("spike", 2.0, None),
    ]


def read(rows, labels=VOLLEYBALL.labels, sport=VOLLEYBALL):
    folder = Path("footage")
    folder.mkdir()
    (folder / "a.mp4").touch()
    (folder / "b.mp4").touch()
    table = folder / "events.csv"
    table.write_text("\n".join(["video,time,label", *rows]))
    return read_labelled_videos(table, labels, sport)


def test_rows_are_gathered_by_video_in_order_of_time():
    first, second = read(["b.mp4,1:02,Far pass", "a.mp4,3,r-set", "b.mp4,1.5,near_serve"])

    assert (first.name, first.moments) == ("a.mp4", [(3, "right_set")])
    assert first.path == Path("footage/a.mp4").resolve()
    assert second.moments == [(1.5, "near_serve"), (62, "far_pass")]


def test_labels_of_both_views_imply_neither():
    result = SCORER.score([video({1: "left_set", 2: "near_set"})], [prediction({}, "side")])
    assert result["videos"][0]["labelled_view"] is None
    assert list(result["views"]) == ["side"]


def test_an_unknown_label_is_refused_with_its_line_and_the_nearest_label():
    with pytest.raises(GarError, match=r"events\.csv, line 3: .*'far_spkie'.*'far_spike'.* 1 more"):
        read(["a.mp4,1,left_set", "a.mp4,2,far_spkie", "c.mp4,2,left_set"])


@pytest.mark.parametrize("label", ["left_serve", "near_attack"])
def test_another_sport_has_only_the_model_s_labels(label):
    with pytest.raises(GarError, match=f"line 2: .*'{label}'"):
        read([f"a.mp4,1,{label}"], ["left_attack", "right_attack"], GENERIC)


def test_a_table_without_rows_is_refused():
    with pytest.raises(GarError, match=r"events\.csv: .*no rows"):
        read([])
