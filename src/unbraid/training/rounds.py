"""A run's rounds. Each takes the stages once; --extend adds one, and --from starts warm.

Fresh optimisers at a stage's own rates undo a trained model within a few steps, and a short round
neither has the time to mend it nor sees most of its images. So a warm round is eased in.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from unbraid.methods.base import Trainable
from unbraid.methods.stage import DETAIL, Stage
from unbraid.training.config import MOST_STEPS
from unbraid.training.optimisers import Easing

_WARM_UP_STEPS = 20
_FINE_TUNING_SHARE = 0.3
_DRIFT_STEPS = 400
_RETRAINING_STEPS = 2000  # With no drawings to hold, fine-tuning this long takes the full rates.
_NEW_TO_REPLAYED = 1 / 3  # Images in a batch.


@dataclass(frozen=True, eq=False)
class Phase:
    """One stage of one round."""

    stage: Stage
    easing: Easing


@dataclass(frozen=True)
class Schedule:
    rounds: Sequence[Mapping[str, int]]
    """As planned."""
    eased_rounds: int
    fine_tunes: bool
    replayed: int
    """How many of the training images, the last ones, are an earlier model's drawings."""

    def phases(self, method: Trainable, number: int) -> list[Phase]:
        """Those of a round that have any steps."""
        stages = (stage for stage in self.stages(method, number) if self.rounds[number][stage.name])
        return [Phase(stage, self._easing(number, stage.name)) for stage in stages]

    def stages(self, method: Trainable, number: int) -> list[Stage]:
        steps, warm = self.rounds[number], self._is_warm(number)
        if not self._is_eased(number):
            return method.stages(steps, warm)
        if not self.replayed:
            return method.stages(self._reach(number), warm)
        stages = method.stages(dict.fromkeys(steps, MOST_STEPS), warm)
        return [self._with_replay(stage) for stage in stages]

    def _is_warm(self, number: int) -> bool:
        return number > 0 or self.fine_tunes

    def _is_eased(self, number: int) -> bool:
        return self._is_warm(number) and number >= len(self.rounds) - self.eased_rounds

    def _reach(self, last: int) -> dict[str, int]:
        """The lengths by which a method chooses its images.

        A round keeps all that were fitted before, and adds more only if it can give each of them
        half of its usual visits.
        """
        reach = dict.fromkeys(self.rounds[0], 0)
        for number in range(last + 1):
            for name, steps in self.rounds[number].items():
                more = min(steps, reach[name]) if self._is_eased(number) else 0
                reach[name] = max(reach[name], steps + more)
        return reach

    def _easing(self, number: int, stage: str) -> Easing:
        if not self._is_eased(number):
            return Easing()
        steps = self.rounds[number]
        *earlier, own = (sum(stages.values()) for stages in self.rounds[: number + 1])
        tables = min(own / sum(earlier), 1) if earlier else 1.0
        share, drift, total = tables, 1.0, sum(earlier) + own
        if self.replayed:
            # Drawings hold the old classes loosely, and weights drift with the root of the steps.
            share *= _FINE_TUNING_SHARE
            drift = math.sqrt(min(_DRIFT_STEPS / total, 1))
        elif self.fine_tunes:
            share *= min(max(total / _RETRAINING_STEPS, _FINE_TUNING_SHARE), 1)
        # The last stage made the model what it is. The others lead away from it at first.
        last = [name for name in steps if steps[name] and name != DETAIL][-1]
        is_last = stage in (last, DETAIL)
        networks = drift * (math.sqrt(share) if is_last else share**2)
        warm_up = _WARM_UP_STEPS / max(steps[stage], 2 * _WARM_UP_STEPS)
        return Easing(networks, tables, max(warm_up, Easing.warm_up))

    def _with_replay(self, stage: Stage) -> Stage:
        """Repeat the new images or the drawings, so that neither crowds the other out."""
        drawn = stage.epoch > stage.epoch.max() - self.replayed
        ratio = _NEW_TO_REPLAYED * drawn.sum() / max((~drawn).sum(), 1)
        repeats = np.where(drawn, round(1 / ratio), round(ratio)).clip(min=1)
        return replace(stage, epoch=np.repeat(stage.epoch, repeats))
