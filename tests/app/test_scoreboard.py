from collections import Counter
from itertools import count
from pathlib import Path

import pytest

from gar import Rally
from gar.app.examples import example_prediction
from gar.app.scoreboard import DOUBTS, keep_score
from gar.app.sets import Set
from gar.app.teams import ReviewedRally, Teams
from tests.app.folders import results_folder
from tests.app.matches import SIDES, rally
from tools.score_study import as_rallies, count_sets, scouted, simulated

WINNERS = {"l": "left", "r": "right", "?": None}


def score(letters, opens_set=None, swaps_ends=None, **teams):
    rallies = []
    for index, letter in enumerate(letters):
        flags = {"opens_set": index == opens_set, "swaps_ends": index == swaps_ends}
        rallies.append(ReviewedRally(start=index, end=index, winner=WINNERS[letter], **flags))
    return keep_score(rallies, Teams(**teams))


def test_a_set_needs_a_lead_of_two():
    *_, advantage, won, following = score("lr" * 25 + "lll")

    assert (advantage.points, advantage.sets) == ((26, 25), (0, 0))
    assert (won.points, won.sets, won.set_number, won.left_team) == ((27, 25), (1, 0), 1, 0)
    assert (following.points, following.set_number, following.left_team) == ((0, 1), 2, 1)


@pytest.mark.parametrize(
    ("best_of", "sets_before", "sets"),
    [(5, (2, 2), (3, 2)), (3, (1, 1), (2, 1)), (5, (1, 1), (1, 1)), (1, (0, 0), (0, 0))],
)
def test_only_a_deciding_set_ends_at_15(best_of, sets_before, sets):
    (last,) = score("l", best_of=best_of, sets_before=sets_before, points_before=(14, 3))

    assert last.sets == sets


def test_the_ends_change_once_when_a_team_first_has_8_in_the_deciding_set():
    standings = score("lll", sets_before=(2, 2), points_before=(7, 7))

    assert [each.points for each in standings] == [(8, 7), (8, 8), (8, 9)]
    assert [each.left_team for each in standings] == [0, 1, 1]


def test_the_ends_do_not_change_at_8_in_another_set():
    assert {each.left_team for each in score("l" * 10)} == {0}


def test_an_unknown_winner_leaves_the_rest_of_its_set_unsure():
    standings = score("l?lll", points_before=(22, 0), opens_set=4)

    assert [each.winner for each in standings] == [0, None, 0, 0, 1]
    assert [each.is_sure for each in standings] == [True, False, False, False, True]
    assert standings[3].points == (25, 1)


def test_a_set_that_is_opened_early_gives_the_last_to_its_leader():
    *_, ended, last = score("lrr" * 8 + "l", opens_set=24)

    assert (last.set_number, last.sets, last.points) == (2, (0, 1), (0, 1))
    assert (last.left_team, last.server, ended.is_sure) == (1, None, False)


@pytest.mark.parametrize("index", [0, 25])
def test_opening_a_set_that_begins_anyway_changes_nothing(index):
    assert score("l" * 27, opens_set=index) == score("l" * 27)


def test_swapped_ends_hold_from_their_rally_on():
    assert [each.winner for each in score("lll", swaps_ends=1)] == [0, 1, 1]


def test_a_swap_between_sets_keeps_the_teams_where_they_were():
    assert score("l" * 26, swaps_ends=25)[-1].left_team == 0


def test_a_match_can_begin_in_the_middle_of_a_set():
    first, second = score("ll", sets_before=(1, 0), points_before=(20, 24), first_starts_left=False)

    assert (first.set_number, first.points, first.sets) == (2, (20, 25), (1, 1))
    assert (second.set_number, second.points, second.is_sure) == (3, (1, 0), True)


def served(seed, **teams):
    """Return the true scores of a simulated match, and its rallies with only their serves."""
    truth = next(each for each in map(simulated, count(seed * 50)) if each.teams == Teams(**teams))
    return truth, as_rallies(truth, seed)


def finals(rallies, **teams):
    return list({each.set_number: each for each in keep_score(rallies, Teams(**teams))}.values())


def changed(rallies, index, **changes):
    return [*rallies[:index], rallies[index].model_copy(update=changes), *rallies[index + 1 :]]


def doubts(rallies, **teams):
    standings = enumerate(keep_score(rallies, Teams(**teams)))
    return {index: each.doubt for index, each in standings if each.doubt}


@pytest.mark.parametrize("teams", [{}, {"best_of": 3}, {"best_of": 3, "beach": True}])
@pytest.mark.parametrize("seed", range(3))
def test_the_serves_alone_give_each_set_and_its_final_score_settles_a_toss(teams, seed):
    truth, rallies = served(seed, **teams)

    ends = finals(rallies, **teams)
    assert [sorted(each.points) for each in ends] == [sorted(each) for each in truth.scores]
    tossed = [
        number > 0 and Set.of(truth.teams, number + 1).is_tossed for number in range(len(ends))
    ]
    assert [not each.is_sure for each in ends] == tossed

    told = finals(rallies, **teams, set_scores=truth.scores, first_starts_left=False)
    assert [(each.points, each.is_sure) for each in told] == [(each, True) for each in truth.scores]


def test_the_beach_changes_ends_every_7_points_and_every_5_in_the_third_set():
    first = score("l" * 15, beach=True, best_of=3)
    third = score("l" * 11, beach=True, best_of=3, sets_before=(1, 1))

    assert [each.left_team for each in first] == [0] * 7 + [1] * 7 + [0]
    assert [each.left_team for each in third] == [0] * 5 + [1] * 5 + [0]
    assert score("r", beach=True, points_before=(3, 20))[0].sets == (0, 1)


def test_a_changed_winner_changes_no_other_set_and_is_the_doubt_of_its_own():
    _, rallies = served(0)
    before = keep_score(rallies, Teams())

    for index, standing in list(enumerate(before))[:100:3]:
        loser = SIDES[standing.winner == standing.left_team]
        after = keep_score(changed(rallies, index, winner=loser, checked=True), Teams())
        assert after[index].winner == 1 - standing.winner
        assert not after[index].is_sure
        for old, new in zip(before, after, strict=True):
            if old.set_number != standing.set_number:
                assert new._replace(sets=old.sets) == old
        if before[index + 1].set_number == standing.set_number:
            assert after[index].doubt == DOUBTS["disputed"]


def steady(winners):
    """Return the serves of a set, 25 s apart, and of the next one's start after the interval."""
    sides = ["left", *(WINNERS[letter] for letter in winners[:-1]), "left", "left"]
    times = [25 * index + 200 * (index >= len(winners)) for index in range(len(sides))]
    return [rally(time, time + 8, side) for time, side in zip(times, sides, strict=True)]


def test_a_missing_rally_is_placed_in_the_pause_that_has_room_for_it():
    rallies = steady("lr" * 15 + "l" * 10)
    del rallies[11]

    assert doubts(rallies[:-1]) == {11: DOUBTS["missed"], 39: DOUBTS["guess"]}
    assert finals(rallies)[0][1:3] == ((25, 15), (1, 0))


def test_an_extra_rally_is_the_one_that_leaves_no_room():
    rallies = steady("lr" * 15 + "l" * 10)
    rallies.insert(21, rally(511, 513, "left"))

    assert doubts(rallies) == {21: DOUBTS["extra"], 42: DOUBTS["guess"]}
    assert finals(rallies)[0].points == (25, 15)


def test_a_warm_up_is_in_no_set():
    warm_up = [rally(time, time + 5, "left") for time in range(-400, -300, 25)]
    rallies = [*warm_up, *steady("lr" * 15 + "l" * 10)]

    assert [index for index, doubt in doubts(rallies).items() if doubt == DOUBTS["no set"]] == [
        0,
        1,
        2,
        3,
    ]
    assert finals(rallies)[0][1::6] == ((25, 15), True)


def test_a_given_final_score_is_met_and_may_follow_local_rules():
    short = steady("lr" * 10 + "l" * 5)
    later = [rally(1200 + 25 * index, 1208 + 25 * index, "left") for index in range(25)]
    assert doubts(steady("lr" * 17 + "l" * 4)[:38] + later)[37] == DOUBTS["short"]
    assert finals(short, set_scores=[(15, 10)])[0][1::6] == ((15, 10), True)
    assert finals(short, set_scores=[(15, 12)])[0][1::6] == ((15, 12), False)


@pytest.mark.parametrize("has_breaks", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_opening_a_set_at_its_true_first_rally_adds_no_set(seed, has_breaks):
    truth, _ = served(seed)
    if not has_breaks:
        serves = [each._replace(time=10 * index) for index, each in enumerate(truth.serves)]
        truth = truth._replace(serves=serves)
    rallies = as_rallies(truth, seed, dropped=0.03, false=0.05)
    start = next(each.time for each in truth.serves if each.set_number == 2)
    first = next(index for index, each in enumerate(rallies) if each.start >= start)

    standings = keep_score(changed(rallies, first, opens_set=True), Teams())

    assert [each.set_number for each in standings[first - 1 : first + 1]] == [1, 2]
    # Without breaks, false rallies may add a set by themselves.
    assert standings[-1].set_number <= max(
        len(truth.scores), 0 if has_breaks else len(finals(rallies))
    )


def test_sets_to_15_are_counted_once_their_scores_are_given():
    one = steady("lr" * 10 + "l" * 5)[:25]
    rallies = [
        rally(start + each.start, start + each.end, each.serve.side)
        for start in (0, 900, 1800)
        for each in one
    ]
    scores = [(15, 10), (10, 15), (15, 10)]

    assert [each[1::6] for each in finals(rallies, set_scores=scores)] == [
        (each, True) for each in scores
    ]


def test_a_set_whose_end_has_neither_a_break_nor_a_winner_is_unsure():
    sides = ["left", *(WINNERS[letter] for letter in "lr" * 15 + "l" * 14)]
    rallies = [rally(10 * index, 10 * index + 8, side) for index, side in enumerate(sides)]

    assert doubts(rallies)[39] == DOUBTS["no break"]
    assert finals(changed(rallies, 39, winner="left", checked=True))[0][1::6] == ((25, 15), True)


def test_real_serves_and_final_scores_give_the_score_at_every_rally(real):
    def wrong(truth):
        standings = keep_score(as_rallies(truth, 0), Teams(set_scores=truth.scores))
        pairs = zip(standings, truth.serves[1:], strict=False)
        return [own for own, serve in pairs if own.points != serve.points != (0, 0)]

    for path in sorted((real / "scout").rglob("match_*.dvw")):
        truth = scouted(path)
        serves = [each._replace(time=12 * index) for index, each in enumerate(truth.serves)]
        assert not any(own.is_sure for own in wrong(truth) + wrong(truth._replace(serves=serves)))
        assert bool(wrong(truth)) == (path.stem == "match_7")  # which has a point without a rally


def test_a_gap_that_could_hold_a_set_leaves_the_later_ones_unsure():
    truth, rallies = served(0)
    start = next(each.time for each in truth.serves if each.set_number == 2)
    late = [
        each if each.start < start else rally(each.start + 1500, each.end + 1500, each.serve.side)
        for each in rallies
    ]
    assert [each.is_sure for each in finals(late)[:3]] == [True, False, False]


def test_the_models_winner_gives_way_where_the_ends_change():
    # The team on the left makes it 7-0, and then serves from the right.
    rallies = [rally(0, 8, "left", "right"), rally(40, 48, "right", "right")]
    standings = keep_score(rallies, Teams(beach=True, points_before=(6, 0)))
    assert [(each.points, each.is_sure) for each in standings] == [((7, 0), True), ((8, 0), True)]


def test_a_third_set_that_may_be_the_last_of_three_is_unsure():
    truth, rallies = next(
        each for seed in count() if len((each := served(seed, best_of=3))[0].scores) == 3
    )
    assert DOUBTS["three"] in doubts(rallies).values()
    assert doubts(rallies, set_scores=truth.scores) == {}


def test_real_serves_give_every_set(real):
    matches = [scouted(path) for path in sorted((real / "scout").rglob("match_*.dvw"))]
    clean, noisy = Counter(), Counter()
    for seed, truth in enumerate(matches):
        clean.update(count_sets(truth, as_rallies(truth, seed)))
        noisy.update(count_sets(truth, as_rallies(truth, seed, dropped=0.03, false=0.02)))

    # Four sets follow a toss, and one has a point without a rally.
    assert (clean["sets"], clean["exact"], clean["marked as sure"]) == (48, 48, 43)
    assert noisy["within two points"] >= 42
    assert noisy["further off, and sure"] <= 3


def test_the_command_takes_the_final_scores(gar):
    rallies = [
        Rally(start=each.start / 25, end=each.start / 25 + 0.3, serve=each.serve)
        for each in steady("lrll")[:4]
    ]
    results_folder(Path("out"), example_prediction(1).model_copy(update={"rallies": rallies}))

    result = gar("review", "out", "--sets", "1 : 3", "--best-of", 3, "--json").json

    assert result["sets"] == [{"set": 1, "points": [1, 3], "is_sure": True}]
    assert "Sets: 1-3" in gar("review", "out", "--render").out
    assert "25-20" in gar("review", "out", "--sets", "25 20").error
    assert "best of 3" in gar("review", "out", "--sets", "25-1,1-25,25-1,25-1").error
