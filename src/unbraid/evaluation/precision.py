"""Scores that do not depend on the hardware's shortcuts, or on the host program's settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


@contextmanager
def full_float32() -> Iterator[None]:
    """Without autocast, and without TF32, which cuDNN uses for convolutions unless told not to."""
    backends: Any = torch.backends
    operations = (
        *(backends.cudnn.conv, backends.cuda.matmul),
        *(backends.mkldnn.conv, backends.mkldnn.matmul),
    )
    reduced = [
        (op, op.fp32_precision) for op in operations if op.fp32_precision in ("tf32", "bf16")
    ]
    try:
        for operation, _ in reduced:
            operation.fp32_precision = "ieee"
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            yield
    finally:
        for operation, precision in reduced:
            operation.fp32_precision = precision
