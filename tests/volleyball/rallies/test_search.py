from itertools import product

import numpy as np
import pytest
from scipy.special import softmax

from gar.volleyball.rallies.search import SHORTEST_BREAK, TEMPERATURE, RallySearch
from gar.volleyball.rallies.touches import STATES

TIMES = np.array([0.0, 1.0, 5.5, 6.5])
USED_STATES = (0, 5)
UNUSED = None


def random_search(seed):
    rng = np.random.default_rng(seed)
    count = len(STATES)
    evidence = np.full((2, len(TIMES), count), -np.inf)
    evidence[..., USED_STATES] = rng.normal(0.5, 1.5, (2, len(TIMES), 2))
    opening = rng.normal(-1, 1, evidence.shape)
    closing = rng.normal(-1, 1, evidence.shape[1:])
    steps = []
    for touch, time in enumerate(TIMES):
        earlier = np.flatnonzero(time - TIMES[:touch] < SHORTEST_BREAK)
        steps.append((earlier, rng.normal(0, 1, (len(earlier), count, count))))
    return RallySearch(TIMES, evidence, np.array([0.0, -0.5]), opening, closing, steps)


def score_of(search, net, states):
    """The first two touches can make one rally, and the last two another."""
    total = search.net_prior[net]
    for pair in ((0, 1), (2, 3)):
        chain = [(touch, states[touch]) for touch in pair if states[touch] is not UNUSED]
        if chain:
            total += search.opening[net][chain[0]] + search.closing[chain[-1]]
            total += sum(search.evidence[net][link] for link in chain)
        if len(chain) == 2:
            total += search.steps[pair[1]][1][0, chain[0][1], chain[1][1]]
    return total


@pytest.mark.parametrize("seed", range(8))
def test_the_search_agrees_with_trying_everything(seed):
    search = random_search(seed)
    readings = list(product(range(2), product((UNUSED, *USED_STATES), repeat=len(TIMES))))
    scores = np.array([score_of(search, net, states) for net, states in readings])
    chances = softmax(scores / TEMPERATURE)
    _, best = readings[scores.argmax()]

    played = [touch for rally in search.best_rallies() for touch in rally.touches]
    assert search.best_score() == pytest.approx(scores.max())
    expected = [(touch, state) for touch, state in enumerate(best) if state is not UNUSED]
    assert [(each.touch, STATES.index(each.state)) for each in played] == expected
    for each in played:
        agrees = [states[each.touch] == best[each.touch] for _, states in readings]
        assert each.probability == pytest.approx(chances[agrees].sum())
