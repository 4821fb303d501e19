"""Translation to a class by its name, for models that keep their training classes."""

from unbraid.evaluation.metrics.evaluation_set import EvaluationSet, class_names
from unbraid.model.translation import Translator

NAMED_NEED = "a model that was trained on these classes"


def knows_classes(model: Translator, eval_set: EvaluationSet) -> bool:
    """Whether the model was trained on every evaluated class."""
    names = class_names(eval_set.pool)
    return bool(names) and names <= set(model.classes)
