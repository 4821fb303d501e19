import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from unbraid.nn.tables import CodeTable
from unbraid.training.batches import Order
from unbraid.training.budget import split_steps
from unbraid.training.optimisers import RowAdam, rate_factor


def visit(optimiser, rows, gradient):
    optimiser.step(torch.tensor(rows), torch.tensor(gradient), torch.tensor(1.0))


def test_a_row_moves_only_when_visited_and_counts_its_own_steps():
    table = CodeTable(3, 1, spread=0)
    optimiser = RowAdam(table, rate=0.1)
    for _ in range(4):
        visit(optimiser, [0], [[5.0]])
    visit(optimiser, [1], [[-0.01]])
    assert table.codes.flatten().tolist() == pytest.approx([-0.4, 0.1, 0], abs=1e-4)


def test_a_row_looked_up_twice_takes_one_step_on_the_sum():
    table = CodeTable(2, 1, spread=0)
    visit(RowAdam(table, rate=0.1), [0, 1, 0], [[1.0], [1.0], [-3.0]])
    assert table.codes.flatten().tolist() == pytest.approx([0.1, -0.1], abs=1e-4)


@pytest.mark.parametrize(("progress", "factor"), [(0.01, 0.4999), (0.5, 0.55), (1.0, 0.1)])
def test_rates_warm_up_then_follow_a_cosine(progress, factor):
    assert rate_factor(torch.tensor(progress), 0.1).item() == pytest.approx(factor, abs=1e-3)


def test_each_epoch_shows_every_image_once_wherever_a_run_resumes():
    order = Order(np.arange(10), 4, seed=3)
    stream = np.concatenate([order[step] for step in range(5)])
    assert sorted(stream[:10]) == sorted(stream[10:]) == list(range(10))
    assert stream[:10].tolist() != stream[10:].tolist()
    assert Order(np.arange(10), 4, seed=3)[3].tolist() == stream[12:16].tolist()


@given(st.integers(4, 10**7), st.lists(st.sampled_from([0, 0.1, 0.15, 1, 3]), max_size=3))
def test_stages_share_exactly_the_steps_asked_for(total, more):
    shares = dict(enumerate([1, *more]))
    steps = split_steps(total, shares)
    assert sum(steps.values()) == total
    for name, share in shares.items():
        assert bool(steps[name]) == bool(share)
        assert abs(steps[name] - total * share / sum(shares.values())) <= 4
