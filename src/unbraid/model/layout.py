"""The names in a model folder: see docs/formats.md."""

from unbraid.model.subject import FEATURES, SUBJECT

CONFIG, WEIGHTS, MODEL_FOLDER = "config.json", "model.safetensors", "model"
CARD, VERDICT = "README.md", "verdict.json"
FILES = (CONFIG, WEIGHTS, SUBJECT, FEATURES, VERDICT, CARD)
"""Nothing else is ever unpacked, downloaded or uploaded."""
