"""One translation loads none of the libraries that take longer to import than it takes to run."""

import subprocess
import sys

PROGRAM = """
import sys, torch, unbraid.cli
from unbraid.methods import METHODS
from unbraid.nn.unfilled import shapes_only
from unbraid.subject.features import PatchFeatures

PatchFeatures(torch.device("cpu"))
with shapes_only():
    for method in METHODS.values():
        method(method.settings_type().for_labels(None), 64)
unbraid.cli.app(sys.argv[1:], standalone_mode=False)
slow = {"matplotlib", "pandas", "scipy", "sklearn", "sympy", "timm", "torch._dynamo", "torchvision"}
assert not slow & set(sys.modules), slow & set(sys.modules)
"""


def test_one_translation_imports_no_slow_library(trained, chairs, tmp_path):
    first, second, *_ = sorted(chairs.rglob("*.png"))
    words = ["translate", trained("lord"), "--content", first, "--style", second]
    subprocess.run([sys.executable, "-c", PROGRAM, *words, "--out", tmp_path / "a.png"], check=True)
