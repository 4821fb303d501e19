import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from runs import train, weights

from unbraid import UnbraidError
from unbraid.methods.first_codes import first_content
from unbraid.methods.stage import Optimiser, Stage, Update
from unbraid.nn.tables import CodeTable
from unbraid.training import options
from unbraid.training.batches import Order
from unbraid.training.budget import split_steps
from unbraid.training.memory import split_to_fit
from unbraid.training.muon import Muon
from unbraid.training.optimisers import Adam, Easing, RowAdam, rate_factor
from unbraid.training.ranks import Ranks
from unbraid.training.stepper import Executor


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


def test_in_fp16_a_step_that_overflows_is_skipped_and_the_scale_halved():
    layer, table = torch.nn.Linear(1, 1, bias=False), CodeTable(2, 1)
    plan = Optimiser({layer: 0.1, table: 0.1})
    adam = Adam(plan, Easing(), torch.device("cpu"), Ranks(), [1], torch.float16)
    before, scale = torch.cat([layer.weight.detach(), table.codes]), float(adam.scale)

    def moved_by(slope):
        rows = table(torch.tensor([0]))
        adam.accumulate(slope * (layer.weight + rows).half().float().sum())
        table.lookups.clear()
        adam.step(torch.tensor(0.5))
        return (torch.cat([layer.weight.detach(), table.codes]) - before).flatten().tolist()

    assert moved_by(100.0) == [0, 0, 0]
    assert adam.scale == scale / 2
    assert moved_by(1e-9)[0] < 0  # Unscaled, this gradient would be 0 in fp16.
    assert moved_by(1.0)[1] < 0


def test_fp16_trains_as_fp32_does(chairs, tmp_path):
    half, full = (
        train(chairs, tmp_path / kind, steps=6, set={"runtime.precision": kind})
        for kind in ("fp16", "fp32")
    )
    pairs = chairs / "chair_000", chairs / "chair_001"
    assert 0 < (half.translate(*pairs) - full.translate(*pairs)).abs().mean() < 0.01


def test_a_batch_that_does_not_fit_is_taken_in_parts(chairs):
    cpu, layer = torch.device("cpu"), torch.nn.Linear(32, 1)
    data = options.resolve(chairs, {"preset": "tiny"}, cpu)[1].train

    def stage(name, room):
        def loss(batch):
            if len(batch.images) > room:
                raise torch.OutOfMemoryError
            return {"loss": layer(batch.images).mean()}

        return Stage(name, np.arange(len(data)), 32, [Update(loss, Optimiser({layer: 0.1}))])

    on = split_to_fit(Executor(cpu), layer, [stage("light", 32), stage("heavy", 9)], data)
    assert on.splits == {"heavy": 4}
    with pytest.raises(UnbraidError, match=r"huge\.batch_size=16"):
        split_to_fit(Executor(cpu), layer, [stage("huge", 1)], data)


@pytest.mark.parametrize(
    ("rate", "given", "preset"),
    [(25e12, {}, "small"), (600e12, {}, "base"), (600e12, {"minutes": 2}, "small")],
)
def test_a_gpu_gets_the_large_networks_only_if_it_can_train_them(rate, given, preset, monkeypatch):
    monkeypatch.setattr(options, "matrix_rate", lambda *_: rate)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 5))
    assert options._default_preset(torch.device("cuda"), given) == preset


def test_muon_moves_a_kernel_about_equally_along_strong_and_weak_directions():
    weight = torch.nn.Parameter(torch.zeros(8, 8, 2, 2))
    weight.grad = torch.zeros_like(weight)
    weight.grad[0, 3, 1, 0], weight.grad[5, 1, 0, 1] = 10, -0.5
    Muon(weight, rate=1 / (0.2 * 32**0.5), bf16=False).step(torch.tensor(1.0))
    assert -1.25 < weight[0, 3, 1, 0] < -0.65 and 0.65 < weight[5, 1, 0, 1] < 1.25
    assert weight.count_nonzero() == 2


def test_lords_quick_path_resumes_exactly(chairs, tmp_path):
    quick = ["content_start=3", "other_view=true", "codes.muon=4", "synthesis.muon=4"]
    quick.append("runtime.checkpoint_seconds=0")

    def stop(event):
        if event.step == 4:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        train(chairs, tmp_path / "a", steps=20, set=quick, callbacks=[stop])
    for name in "ab":
        train(chairs, tmp_path / name, steps=20, set=quick)
    assert weights(tmp_path / "a") == weights(tmp_path / "b")


def test_first_content_codes_tell_poses_apart_and_not_objects(chairs):
    data = options.resolve(chairs, {"preset": "tiny", "data.aside": 0}, torch.device("cpu"))[
        1
    ].train
    codes = first_content(data, np.arange(len(data)), 8)
    nearest = torch.cdist(codes, codes).fill_diagonal_(torch.inf).argmin(1)
    views = np.array([name.partition("/")[2] for name in data.names])
    assert (views[nearest] == views).mean() > 0.6  # One in seven would be by chance.
    assert codes[:, 0].square().mean() == pytest.approx(1, abs=1e-3)
