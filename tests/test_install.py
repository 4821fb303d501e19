"""The package as users install it, away from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PROGRAM = """
import sys, unbraid
assert unbraid.__file__.startswith(sys.argv[2]), unbraid.__file__
model = unbraid.train(sys.argv[1], "run", preset="tiny", steps=4, device="cpu")
assert len(model.translate(sys.argv[1], to="chair_001")) == 48
"""


def pip(*words):
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([sys.executable, "-m", "pip", *map(str, words), *options], check=True)


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(folder) for path in found if not path.name.startswith(".")}


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_does_the_main_job(source, chairs, tmp_path):
    site = tmp_path / "site"
    if source == "wheel":
        pip("wheel", ROOT, "--wheel-dir", tmp_path)
        pip("install", *tmp_path.glob("*.whl"), "--target", site)
        assert files(site / "unbraid") == files(ROOT / "src" / "unbraid")
    elif (ROOT / ".git").exists():
        pip("install", f"git+{ROOT.as_uri()}", "--target", site)
    else:
        pytest.skip("not a git checkout")
    environment = os.environ | {"PYTHONPATH": str(site)}
    subprocess.run(
        [sys.executable, "-c", PROGRAM, chairs, site], cwd=tmp_path, env=environment, check=True
    )
