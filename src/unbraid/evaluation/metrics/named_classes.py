"""Translation to a class by its name, for models that keep their training classes."""

from typing import Protocol, runtime_checkable

from unbraid.codes import Autoencoder, Codes
from unbraid.evaluation.metrics.evaluation_set import EvaluationSet, class_names

NAMED_NEED = "a model that was trained on these classes"


@runtime_checkable
class KnowsClasses(Protocol):
    classes: tuple[str, ...]

    def class_codes(self, name: str, count: int, seed: int = 0) -> Codes: ...


def with_these_classes(model: Autoencoder, eval_set: EvaluationSet) -> KnowsClasses | None:
    """The model, if it was trained on every evaluated class."""
    names = class_names(eval_set.pool)
    if isinstance(model, KnowsClasses) and names and names <= set(model.classes):
        return model
    return None
