"""RUN/config.json: every setting of a run, resolved."""

from itertools import accumulate
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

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
OF_A_REPEAT = ("round_steps", "eased_rounds", "copied")


class Runtime(Settings):
    """These may change when a run is resumed."""

    precision: Precision = "auto"
    """auto takes bf16 where the hardware has it."""
    cuda_graphs: bool = False
    """Replay steps as CUDA graphs, which spares the host launching each kernel."""
    compile: bool = False
    """Compile the losses with torch.compile, which takes a minute or more for each stage."""
    accumulate: int = Field(default=1, ge=1, le=4096)
    """Take each rank's share of a batch in this many parts, to save memory."""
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


class Request(Settings):
    """What a user can ask for."""

    method: str
    preset: Preset
    seed: int = Field(default=0, ge=0, lt=2**63)
    minutes: float | None = Field(default=None, gt=0, le=10**6)
    steps: int | None = Field(default=None, ge=1, le=MOST_STEPS)
    """Over all stages. With `minutes`, the number that they were converted to."""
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
    rounds: list[dict[str, Annotated[int, Field(ge=0, le=MOST_STEPS)]]] = Field(min_length=1)
    """Each stage's steps. Every --extend adds a round."""
    eased_rounds: int = Field(default=0, ge=0)
    """How many of the last rounds ease in if they start warm. Before format 4, none did."""
    earlier_minutes: tuple[float, ...] = ()
    """The run's `minutes` before each --extend."""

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
