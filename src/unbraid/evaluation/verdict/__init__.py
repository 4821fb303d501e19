"""Whether a model works, and whether data is likely to give one. Nothing here is downloaded."""

from unbraid.evaluation.verdict.grading import Verdict, judge
from unbraid.evaluation.verdict.regression import is_worse
from unbraid.evaluation.verdict.suitability import data_cautions, default_method

__all__ = ["Verdict", "data_cautions", "default_method", "is_worse", "judge"]
