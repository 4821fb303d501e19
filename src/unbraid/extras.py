"""Packages that only some commands need."""

from importlib.util import find_spec

from unbraid.errors import UnbraidError

_MODULES = {
    "explore": ("fastapi", "uvicorn"),
    "hdf5": ("h5py",),
    "mesh": ("skimage", "trimesh"),
    "onnx": ("onnx", "onnxruntime", "onnxscript"),
    "pandas": ("pandas",),
    "parquet": ("pyarrow",),
    "tensorboard": ("tensorboard",),
    "video": ("av",),
}


def require_extra(extra: str) -> None:
    """Call it early, before any work is done."""
    if missing := [name for name in _MODULES[extra] if find_spec(name) is None]:
        raise UnbraidError(
            f"This needs {' and '.join(missing)}. Install the extra: pip install 'unbraid[{extra}]'"
        )
