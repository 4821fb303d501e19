"""CUDA graphs for the simulated GPU: a replay runs the recorded kernels again, and no Python."""

from contextlib import contextmanager

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten


def refuse_in_capture(what):
    if Graph.capturing:
        raise RuntimeError(f"A CUDA graph cannot capture {what}.")


def _needs_the_host(kernel, args):
    if kernel is aten.index.Tensor:
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    if kernel is aten.lift_fresh.default:  # A list of indices, or a number that fills a slice.
        return args[0].ndim > 0
    reads_back = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
    return kernel is aten._linalg_check_errors.default or not reads_back.isdisjoint(kernel.tags)


class Graph(TorchDispatchMode):
    capturing = False

    def __init__(self):
        super().__init__()
        self.kernels, self.replays = [], 0

    @contextmanager
    def capture(self, pool=None, stream=None):
        Graph.capturing = True
        try:
            with self:
                yield
        finally:
            Graph.capturing = False

    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunction():
            if _needs_the_host(kernel, args):
                refuse_in_capture(f"{kernel}, which waits for the host or makes it wait")
            result = kernel(*args, **kwargs or {})
            moves_nothing = kernel.is_view or torch.Tag.inplace_view in kernel.tags
            if kernel.namespace == "aten" and not moves_nothing:
                call = args, kwargs or {}, tree_leaves(result)
                self.kernels.append((kernel, *tree_map_only(Tensor, Tensor.detach, call)))
        return result

    def replay(self):
        self.replays += 1
        if self.replays == 1:  # Unlike CUDA's, this capture has done the work once.
            return
        with torch._C.DisableTorchFunction(), torch.no_grad():
            for kernel, args, kwargs, places in self.kernels:
                results = tree_leaves(kernel(*args, **kwargs))
                for place, result in zip(places, results, strict=True):
                    if isinstance(place, Tensor):
                        place.copy_(result)

    def pool(self):
        pass


class Stream:
    def __init__(self, device=None):
        pass

    def wait_stream(self, other):
        pass

    def synchronize(self):
        pass
