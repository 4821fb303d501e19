"""RUN/config.json: every setting of a run, resolved."""

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from unbraid.data.dataset import DataSettings
from unbraid.data.framing import Framing
from unbraid.data.sources.files import Source
from unbraid.hardware import Precision
from unbraid.methods import method_named
from unbraid.methods.base import MethodSettings
from unbraid.settings import Settings, Weight, validate
from unbraid.storage import FORMAT_VERSION

Preset = Literal["tiny", "small", "base", "paper"]
MOST_STEPS = 10**9
OF_A_REPEAT = ("round_steps", "eased_rounds", "pacing", "copied")
Steps = Annotated[int, Field(ge=0, le=MOST_STEPS)]


class Runtime(Settings):
    """These may change when a run is resumed."""

    precision: Precision = "auto"
    """auto takes bf16 where the hardware has it, and fp16 on older GPUs."""
    cuda_graphs: bool = False
    """Replay steps as CUDA graphs, which spares the host launching each kernel."""
    compile: bool = False
    """Compile the losses with torch.compile, which takes a minute or more for each stage."""
    accumulate: int = Field(default=1, ge=1, le=4096)
    """Take each rank's share of a batch in at least this many parts, to save memory."""
    checkpoint_seconds: Weight | Literal["auto"] = "auto"
    """Time between checkpoints. auto is a minute, or longer if saving would take over 2% of it."""
    tensorboard: bool = False
    """Also log losses and previews to RUN/tensorboard."""
    leakage_points: int = Field(default=0, ge=0, le=1000)
    """How often to log the label-from-content probe while codes are being learned."""

    def checkpoint_gap(self, seconds_to_save: float) -> float:
        if self.checkpoint_seconds == "auto":
            return 60 * max(seconds_to_save, 1)
        return self.checkpoint_seconds


class Pacing(Settings):
    """How the clock changed one round's numbers of steps. With it, the round can be repeated."""

    planned: dict[str, Steps]
    """Each stage's steps as first planned. They decide which images it sees."""
    revisions: dict[str, tuple[tuple[Steps, Steps], ...]] = Field(default_factory=dict)
    """For a stage: after so many of its steps, it was given so many in all."""
    threads: tuple[tuple[Steps, Annotated[int, Field(ge=1)]], ...] = ()
    """From that step of the run on, it took at most so many threads. They change the rounding."""
    seconds: Weight | None = None
    """The round's budget, if it follows the clock."""

    @model_validator(mode="after")
    def _in_order(self) -> "Pacing":
        for stage, revisions in self.revisions.items():
            start, length = -1, self.planned.get(stage, 0)
            for done, steps in revisions:
                if not start < done < min(length, steps):
                    raise ValueError(f"the revisions of stage {stage} are out of order")
                start, length = done, steps
        return self

    def steps(self) -> dict[str, int]:
        return self.planned | {name: some[-1][1] for name, some in self.revisions.items() if some}

    def progress(self, stage: str, position: float) -> float:
        """From 0 to 1. After a revision, what is left is spread over the new number of steps."""
        progress, start, length = 0.0, 0, self.planned[stage]
        for done, steps in self.revisions.get(stage, ()):
            if position < done:
                break
            progress += (1 - progress) * (done - start) / (length - start)
            start, length = done, steps
        return progress + (1 - progress) * (position - start) / (length - start)

    def is_open(self, stage: str, done: int) -> bool:
        """Whether it can be revised now. A resumed run may be behind the last revision."""
        revisions = self.revisions.get(stage, ())
        return done < self.steps()[stage] and (not revisions or done > revisions[-1][0])

    def threads_at(self, step: int, most: int) -> int:
        return min(next((n for start, n in reversed(self.threads) if start <= step), most), most)

    def revised(self, stage: str, done: int, steps: int) -> "Pacing":
        revisions = (*self.revisions.get(stage, ()), (done, steps))
        return self.model_copy(update={"revisions": self.revisions | {stage: revisions}})


class Request(Settings):
    """What a user can ask for."""

    method: str
    preset: Preset
    seed: int = Field(default=0, ge=0, lt=2**63)
    minutes: float | None = Field(default=None, gt=0, le=10**6)
    steps: int | None = Field(default=None, ge=1, le=MOST_STEPS)
    """Over all stages. With `minutes`, the number that they came to."""
    start_from: str | None = None
    find: bool | None = None
    """Learn the subject, and find it in every picture. Unset: if its weights can be had."""
    align: bool | None = None
    """Crop the training photos to their subject. Unset: unless they are framed alike already."""
    framing: Framing
    data: DataSettings
    runtime: Runtime
    settings: dict[str, Any]
    """The method's."""
    round_steps: tuple[Annotated[int, Field(ge=1, le=MOST_STEPS)], ...] = Field((), exclude=True)
    """In the repeat of a run: the steps of each of its rounds."""
    eased_rounds: int | None = Field(default=None, ge=0, exclude=True)
    """Likewise. See `RunConfig`."""
    pacing: tuple[Pacing, ...] = Field((), exclude=True)
    """Likewise."""
    copied: tuple[str, ...] = Field((), exclude=True)
    """Likewise: the method's settings that come from that run, and not from the user."""

    def method_settings(self) -> MethodSettings:
        return validate(method_named(self.method).settings_type, self.settings, "Bad setting")


class RunConfig(Request):
    format_version: int = FORMAT_VERSION
    versions: dict[str, str]
    given: list[str]
    """The settings that the first command gave, which a resuming one must give too."""
    data_path: str | None
    """None for data in memory."""
    data_fingerprint: str
    rounds: list[dict[str, Steps]] = Field(min_length=1)
    """Each stage's steps. Every --extend adds a round."""
    eased_rounds: int = Field(default=0, ge=0)
    """How many of the last rounds ease in if they start warm. Before format 4, none did."""
    pacing: tuple[Pacing, ...] = ()
    """For each round, if any followed the clock."""
    earlier_minutes: tuple[float, ...] = ()
    """The run's `minutes` before each --extend."""

    @model_validator(mode="after")
    def _paced_as_recorded(self) -> "RunConfig":
        if self.pacing and [pacing.steps() for pacing in self.pacing] != self.rounds:
            raise ValueError("pacing does not lead to the steps in rounds")
        return self

    def pacings(self) -> list[Pacing]:
        return list(self.pacing) or [Pacing(planned=steps) for steps in self.rounds]

    def paced(self, pacings: Sequence[Pacing]) -> "RunConfig":
        """With these rounds."""
        rounds = [pacing.steps() for pacing in pacings]
        clocked = any(
            pacing.seconds is not None or pacing.revisions or pacing.threads for pacing in pacings
        )
        steps = sum(sum(stages.values()) for stages in rounds)
        changes = {"rounds": rounds, "pacing": tuple(pacings) if clocked else (), "steps": steps}
        return self.model_copy(update=changes)

    @property
    def total(self) -> int:
        return sum(sum(stages.values()) for stages in self.rounds)

    def has_budget(self, request: Request) -> bool:
        if request.steps is not None:
            return request.steps == self.total
        return request.minutes == self.minutes

    def has_had(self, request: Request) -> bool:
        """Whether `request` has the run's budget, as it is or as it was before an --extend."""
        totals = set(accumulate(sum(stages.values()) for stages in self.rounds))
        earlier = request.steps in totals or request.minutes in self.earlier_minutes
        return earlier or self.has_budget(request)

    def moved(self, data: Source, request: Request) -> "RunConfig":
        """With what may change between two commands."""
        path = str(data.resolve()) if isinstance(data, Path) else None
        changes = {"data_path": path, "data": request.data, "runtime": request.runtime}
        return self.model_copy(update=changes)
