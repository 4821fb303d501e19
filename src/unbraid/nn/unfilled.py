"""Building networks whose weights come from a file, or of which only the shapes are wanted."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_RANDOM_FILLS = {"kaiming_uniform_", "normal_", "uniform_"}


class Unfilled(TorchFunctionMode):
    """Within it, this thread's new layers draw no random weights."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func.__name__ in _RANDOM_FILLS:
            return args[0] if args else kwargs["tensor"]
        return (torch.empty if func is torch.randn else func)(*args, **kwargs)


class _NoMetaArithmetic(TorchFunctionMode):
    """PyTorch imports its compiler, which takes a second, for arithmetic on the meta device."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is torch.Tensor.mul_ and args[0].is_meta:
            return args[0]
        if func is torch.arange:  # Constants are worked out from these, and they are small.
            kwargs = kwargs | {"device": "cpu"}
        return func(*args, **kwargs)


@contextmanager
def shapes_only() -> Iterator[None]:
    """Networks that are built within it take no memory, and cannot be run."""
    with torch.device("meta"), _NoMetaArithmetic(), Unfilled():
        yield
