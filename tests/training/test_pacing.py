"""Budgets in minutes, on a clock that the tests move themselves."""

import json
import os
import signal
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from runs import train, weights

import unbraid
from unbraid import UnbraidError, console
from unbraid.methods.kin import Kin
from unbraid.methods.stage import Stage
from unbraid.settings import validate
from unbraid.training import cores, launch, loop, pacing, plan, stepper
from unbraid.training.budget import Costs
from unbraid.training.config import Pacing
from unbraid.training.optimisers import Easing
from unbraid.training.ranks import Ranks
from unbraid.training.rounds import Phase


class Clock:
    now = 1000.0

    def monotonic(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    for module in (loop, pacing, plan, launch):
        monkeypatch.setattr(module, "time", clock)
    return clock


def phases(*names):
    return [Phase(Stage(name, np.arange(100), 2, []), Easing()) for name in names]


def test_what_is_left_of_a_stage_is_spread_over_its_new_steps():
    revised = Pacing(planned={"a": 100}).revised("a", 50, 60)
    assert revised.steps() == {"a": 60}
    assert [revised.progress("a", step) for step in (25, 50, 55, 60)] == [0.25, 0.5, 0.75, 1]


@pytest.mark.parametrize("revisions", [[(100, 120)], [(50, 50)], [(50, 80), (40, 90)]])
def test_a_damaged_record_is_refused(revisions):
    with pytest.raises(UnbraidError, match="out of order"):
        validate(Pacing, {"planned": {"a": 100}, "revisions": {"a": revisions}}, "Damaged")


@pytest.mark.parametrize("slowing", [0.4, 1, 2, 6])
@pytest.mark.parametrize("when", [0, 60, 110])
def test_a_round_ends_on_time_whatever_happens_to_the_pace(clock, slowing, when):
    start, costs, stages = clock.now, {"a": 0.02, "b": 0.1}, phases("a", "b")
    planned = Pacing(planned={"a": 4500, "b": 300}, seconds=120)
    pacer, ends = pacing.Pacer(planned, stages, Costs(costs), Ranks(), start + 120), []
    for phase in stages:
        pacer.enter(phase, done := 0)
        while done < pacer.pacing.steps()[phase.stage.name]:
            clock.now += costs[phase.stage.name] * (slowing if clock.now - start >= when else 1)
            pacer.after_step(done := done + 1)
        ends.append(clock.now - start)
    assert ends == [pytest.approx(90, rel=0.04), pytest.approx(120, abs=1)]
    assert bool(pacer.pacing.revisions) == (slowing != 1)


def test_the_time_left_counts_each_stage_at_its_own_cost(clock):
    stages, costs = phases("a", "b"), Costs({"a": 0.01, "b": 1.0}, {"b": 0.5})
    pacer = pacing.Pacer(Pacing(planned={"a": 1000, "b": 10}), stages, costs, Ranks(), 0)
    pacer.enter(stages[0], 400)
    assert pacer.seconds_left() == pytest.approx(6 + 10 + 50)


@pytest.fixture
def slowed(clock, monkeypatch):
    """Steps are timed at a second each. From the tenth second on, they take two."""
    start, run = clock.now, stepper.Stepper.run

    def timed(self, *arguments):
        clock.now += 1 if clock.now - start < 10 else 2
        return run(self, *arguments)

    monkeypatch.setattr(stepper.Stepper, "run", timed)
    monkeypatch.setattr(plan, "_LAST_STEPS", 0)
    costs = dict.fromkeys(["codes", "encoders", "synthesis"], 1.0)
    monkeypatch.setattr(plan, "measure_costs", lambda *_: Costs(costs))
    return lambda: clock.now - start


def test_a_slowed_run_keeps_its_budget_and_its_config_repeats_it(slowed, chairs, tmp_path):
    model = train(chairs, tmp_path / "first", minutes=1)
    assert slowed() == pytest.approx(60, abs=3)
    config = json.loads((tmp_path / "first/config.json").read_text())
    assert model.steps == config["steps"] < 40 < sum(config["pacing"][0]["planned"].values())
    for _ in range(2):  # The second call finds it finished.
        unbraid.train(chairs, tmp_path / "again", config=tmp_path / "first/config.json")
    assert weights(tmp_path / "again") == weights(tmp_path / "first")


def test_a_resumed_run_gets_what_is_left_of_its_budget(slowed, clock, chairs, tmp_path):
    def stop(event):
        if event.step == 14:
            os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(KeyboardInterrupt, match="step 14"):
        train(chairs, tmp_path / "first", minutes=1, callbacks=[stop])
    clock.now += 1000
    train(chairs, tmp_path / "first", minutes=1)
    assert slowed() - 1000 == pytest.approx(60, abs=3)
    unbraid.train(chairs, tmp_path / "again", config=tmp_path / "first/config.json")
    assert weights(tmp_path / "again") == weights(tmp_path / "first")


def test_a_dear_survey_takes_a_subset_and_half_of_the_budget_at_most(
    slowed, chairs, tmp_path, monkeypatch
):
    costs = Costs(dict.fromkeys(["codes", "encoders", "synthesis"], 1.0), {"codes": 2.0})
    monkeypatch.setattr(plan, "measure_costs", lambda *_: costs)
    surveyed, find = [], Kin._find_kin
    monkeypatch.setattr(Kin, "_find_kin", lambda *a: (surveyed.append(len(a[-1])), find(*a)))
    train(chairs, tmp_path, "kin", minutes=1, set={"codes.visits": 12})
    assert 10 <= surveyed[0] <= 15
    assert slowed() == pytest.approx(60, abs=3)


def test_a_signal_ends_a_survey_at_once_and_loses_nothing(chairs, tmp_path, monkeypatch):
    def survey(*_):
        os.kill(os.getpid(), signal.SIGTERM)
        pytest.fail("the survey went on")

    with monkeypatch.context() as patch:
        patch.setattr(Kin, "_find_kin", survey)
        with pytest.raises(KeyboardInterrupt, match="Stopped and saved at step 0"):
            train(chairs, tmp_path / "a", "kin")
    for name in "ab":
        train(chairs, tmp_path / name, "kin")
    assert weights(tmp_path / "a") == weights(tmp_path / "b")


@pytest.mark.parametrize(("count", "expected"), [(9, []), (241, ["about 4 minutes"])])
def test_a_long_job_is_announced_with_its_time(count, expected, monkeypatch):
    said, seconds = [], iter(range(1, 10**6))
    monkeypatch.setattr(console, "time", SimpleNamespace(monotonic=lambda: next(seconds)))
    monkeypatch.setattr(console, "say", said.append)
    assert list(console.announced(range(count), count, "Packing")) == list(range(count))
    assert [words[18:33] for words in said] == expected


@pytest.mark.parametrize(("others", "free"), [(0, 4), (0.3, 4), (0.7, 3), (2, 2), (9, 1)])
def test_other_programs_take_their_share_of_the_threads(others, free, monkeypatch):
    now = SimpleNamespace(seconds=0)
    time = SimpleNamespace(monotonic=lambda: now.seconds, process_time=lambda: 2 * now.seconds)
    monkeypatch.setattr(cores, "time", time)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    monkeypatch.setattr(cores.psutil, "Process", SimpleNamespace)
    monkeypatch.setattr(
        cores.psutil,
        "cpu_times",
        lambda percpu: [SimpleNamespace(user=(2 + others) * now.seconds / 4, system=0)] * 4,
    )
    watched = cores.Cores()
    now.seconds = 2
    assert watched.free() == free


def test_a_run_that_gave_up_a_core_is_repeated_exactly(slowed, chairs, tmp_path, monkeypatch):
    monkeypatch.setattr(cores.Cores, "free", lambda _: 1 if 10 < slowed() < 40 else 2)
    seen = {"first": [], "again": []}

    def watch(name):
        return [lambda event: seen[name].append((event.step, torch.get_num_threads()))]

    try:
        torch.set_num_threads(2)
        train(chairs, tmp_path / "first", minutes=1, callbacks=watch("first"))
        config = tmp_path / "first/config.json"
        unbraid.train(chairs, tmp_path / "again", config=config, callbacks=watch("again"))
    finally:
        torch.set_num_threads(1)
    assert seen["again"] == seen["first"]
    assert [dict(seen["first"])[step] for step in (5, 15, 30)] == [2, 1, 2]
    assert weights(tmp_path / "again") == weights(tmp_path / "first")
