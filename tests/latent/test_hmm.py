from itertools import pairwise, product

import pytest
import torch
from torch.nn.functional import one_hot
from torch.testing import assert_close

from gar.latent import hmm

STATES = 3


def log_joint(path, initial, transitions, emissions):
    """Return log p(path, observations) for each sequence, one factor at a time."""
    total = initial[path[0]]
    for step, (before, after) in enumerate(pairwise(path)):
        total = total + transitions[step, before, after]
    for step, state in enumerate(path):
        total = total + emissions[:, step, state]
    return total


@pytest.mark.parametrize("steps", [1, 2, 5])
@pytest.mark.parametrize("varying", [False, True])
def test_inference_equals_enumerating_every_path(steps, varying):
    per_step_shape = (steps - 1, STATES, STATES)
    transitions_shape = per_step_shape if varying else (STATES, STATES)
    initial = torch.randn(STATES).double().log_softmax(0)
    emissions = torch.randn(2, steps, STATES).double()
    transitions = torch.randn(transitions_shape).double().log_softmax(-1)

    paths = torch.tensor(list(product(range(STATES), repeat=steps)))
    per_step = transitions.expand(per_step_shape)
    joint = torch.stack([log_joint(path, initial, per_step, emissions) for path in paths], dim=1)
    marginals = torch.einsum("bp,pts->bts", joint.softmax(1), one_hot(paths).double())
    best_paths = paths[joint.argmax(1)]

    assert_close(hmm.log_likelihood(initial, transitions, emissions), joint.logsumexp(1))
    assert_close(hmm.posteriors(initial, transitions, emissions), marginals)
    assert torch.equal(hmm.viterbi(initial, transitions, emissions), best_paths)


def test_each_chain_of_a_batch_reads_its_own_emissions():
    chains = hmm.MarkovChain(STATES, stay=0.8, batch_shape=(2,))
    chains.transitions.data += torch.randn_like(chains.transitions)
    emissions = torch.randn(2, 4, STATES)

    initial = torch.full([STATES], 1 / STATES).log()
    second_matrix = chains.transition_matrix()[1]
    expected = hmm.log_likelihood(initial, second_matrix.log(), emissions[1])
    assert_close(chains.log_likelihood(emissions)[1], expected)


def test_tied_states_read_their_shared_emissions():
    initial = torch.randn(5)
    transitions = torch.randn(5, 5)
    emissions = torch.randn(4, 20, 3)
    tied = torch.tensor([0, 0, 1, 1, -1])

    path = hmm.viterbi(initial, transitions, emissions, tied)

    assert torch.equal(path, hmm.viterbi(initial, transitions, emissions[..., tied]))
