"""A CUDA device for machines that have none. It computes on the CPU, and keeps CUDA's rules.

A tensor is on it when its storage is tagged, so views follow their base. Every call of torch from
Python is checked, except those within a backward pass.
"""

import threading
from contextlib import ExitStack, contextmanager, nullcontext
from unittest import mock

import torch
import torch._dynamo  # Optimisers import it late, and it must see the real torch.cuda.
from simulated_graphs import Graph, Stream, refuse_in_capture
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from unbraid import hardware

GPU = torch.device("cuda", 0)
_ANSWERS = {"device": GPU, "is_cuda": True, "is_cpu": False}
_MOVES = {"to", "type_as", "cpu", "cuda", "as_tensor", "asarray"}
_FROM_HOST = {"tensor", "new_tensor"}
_SHAPED_LIKE = {"view_as", "reshape_as", "expand_as"}
_UNCHECKED = {"backward", "data", "device", "_has_compatible_shallow_copy_type", "_parse_to"}
_JOINS = {"stack", "cat"}
_PRODUCTS = {"matmul", "__matmul__", "mm", "bmm", "einsum"}


def on_gpu(tensor):
    plain = type(tensor) in (Tensor, torch.nn.Parameter) and not tensor.is_sparse
    return plain and hasattr(tensor.untyped_storage(), "on_gpu")


def _tag(tensor):
    if tensor.dtype == torch.float64:
        raise TypeError("Apple's GPUs have no float64.")
    tensor.untyped_storage().on_gpu = True


def _tensors(values):
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(value)


def _mixed(name):
    return RuntimeError(f"{name} expected all tensors on one device, and found cuda:0 and cpu.")


class _Rules(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        if name == "__get__":
            return _attribute(function, *args)
        if name == "__set__":
            name = function.__self__.__name__
        if name in _UNCHECKED:
            return function(*args, **kwargs)
        if name in _MOVES:
            return _move(name, function, args, kwargs)
        if function is torch.autograd.grad:
            return tuple(map(_tagged_like, function(*args, **kwargs), args[1]))
        return _call(name, _one_hot if name == "one_hot" else function, args, kwargs)


def _one_hot(labels, num_classes=-1):
    """CUDA's does not read the labels back to check them, as the CPU's does."""
    count = int(labels.max()) + 1 if num_classes < 0 else num_classes
    return labels.new_zeros(*labels.shape, count).scatter_(-1, labels[..., None], 1)


def _attribute(getter, tensor):
    name = getattr(getter.__self__, "__name__", None)
    if name in _ANSWERS and on_gpu(tensor):
        return _ANSWERS[name]
    return _tagged_like(getter(tensor), tensor) if name == "grad" else getter(tensor)


def _tagged_like(gradient, tensor):
    if gradient is not None and on_gpu(tensor):
        _tag(gradient)
    return gradient


def _move(name, function, args, kwargs):
    source, *rest = args
    was_on_gpu = to_gpu = on_gpu(source)

    def on_cpu(value):
        nonlocal to_gpu
        if isinstance(value, Tensor):
            to_gpu = on_gpu(value)
        elif isinstance(value, str | torch.device):
            to_gpu = torch.device(value).type == "cuda"
            return "cpu" if to_gpu else value
        return value

    if name in ("cpu", "cuda"):
        result, to_gpu = source, name == "cuda"
    else:
        result = function(source, *map(on_cpu, rest), **{k: on_cpu(v) for k, v in kwargs.items()})
    if not (to_gpu and was_on_gpu):
        refuse_in_capture(f"{name} from or to the CPU")
    if to_gpu != was_on_gpu:
        result = result.clone()
    if to_gpu:
        _tag(result)
    return result


def _call(name, function, args, kwargs):
    given = list(_tensors((*args, *kwargs.values())))
    if name in _SHAPED_LIKE or name.startswith("new_"):
        given = given[:1]
    hosted = [tensor for tensor in given if not on_gpu(tensor)]
    to_gpu = len(hosted) < len(given)
    if hosted or name in _FROM_HOST or name == "tolist":
        refuse_in_capture(f"{name} with values on the CPU")
    if to_gpu:
        _check(name, args, given, hosted)
    if kwargs.get("device") is not None:
        to_gpu = torch.device(kwargs["device"]).type == "cuda"
        kwargs = kwargs | {"device": "cpu"} if to_gpu else kwargs
    if to_gpu and kwargs.get("generator") is not None:
        raise RuntimeError(f"{name} expected a generator on cuda:0, and found one on the cpu.")

    result = function(*args, **kwargs)
    for tensor in _tensors([result] if name != "copy_" else []):
        if not to_gpu:
            refuse_in_capture(f"{name} on the CPU")
        elif any(tensor is other for other in hosted):
            raise _mixed(name)
        else:
            _tag(tensor)
    return result


def _check(name, args, given, hosted):
    """For a call in which some tensor is on the GPU, and `hosted` are not."""
    if name in ("numpy", "__array__"):
        raise TypeError("Can't convert a cuda:0 tensor to numpy.")
    if name in _PRODUCTS and not all(tensor.is_floating_point() for tensor in given):
        raise RuntimeError(f"{name} is not implemented for integers on cuda.")
    if name == "binary_cross_entropy" and torch.is_autocast_enabled("cuda"):
        raise RuntimeError(f"{name} is unsafe to autocast.")
    if name in ("__getitem__", "__setitem__"):
        _check_indexing(*args)
    elif name != "copy_" and any(tensor.ndim or name in _JOINS for tensor in hosted):
        raise _mixed(name)


def _check_indexing(tensor, index, value=None):
    """Indices may be on the CPU. A slice takes its values from any device."""
    indices = [part for part in _tensors([index]) if part.ndim]
    if not on_gpu(tensor) and any(map(on_gpu, indices)):
        raise _mixed("Indexing")
    if indices and isinstance(value, Tensor):
        if value.ndim and on_gpu(value) != on_gpu(tensor):
            raise _mixed("Indexing")
    elif value is not None and any(part.dtype != torch.bool for part in indices):
        refuse_in_capture("a number sent to indexed places")


def _ignore(*args, **kwargs):
    pass


_TORCH_CUDA = {
    "get_device_name": lambda device=None: "Simulated T4",
    "get_device_capability": lambda device=None: (7, 5),
    "mem_get_info": lambda device=None: (15 * 10**9, 16 * 10**9),
    "max_memory_allocated": lambda device=None: 0,
    "is_current_stream_capturing": lambda: Graph.capturing,
    "current_stream": Stream,
    "Stream": Stream,
    "CUDAGraph": Graph,
    "graph": Graph.capture,
    **dict.fromkeys(["device", "stream"], lambda _: nullcontext()),
    **dict.fromkeys(["manual_seed", "get_rng_state", "set_rng_state"], _ignore),
    **dict.fromkeys(["synchronize", "empty_cache", "reset_peak_memory_stats"], _ignore),
}


@contextmanager
def simulated_gpu():
    """Within it, and in threads that start there, unbraid finds one CUDA device."""
    group = torch.optim.Optimizer._group_tensors_by_device_and_dtype
    bootstrap, load = threading.Thread._bootstrap_inner, torch.load

    def loaded(file, map_location="cpu", **options):
        saved = load(file, "cpu", **options)
        return tree_map_only(Tensor, lambda tensor: tensor.to(map_location), saved)

    def grouped(*args, **kwargs):
        groups = group(*args, **kwargs).items()
        return {(found[0][0][0].device, kind): found for (_, kind), found in groups}

    def in_thread(thread):
        with _Rules():
            bootstrap(thread)

    patches = [
        *((torch.cuda, name, stand_in) for name, stand_in in _TORCH_CUDA.items()),
        (torch.cuda.amp.common, "amp_definitely_not_available", lambda: False),
        (torch.optim.Optimizer, "_group_tensors_by_device_and_dtype", staticmethod(grouped)),
        (torch, "load", loaded),
        (Tensor, "pin_memory", Tensor.clone),
        (threading.Thread, "_bootstrap_inner", in_thread),
        (hardware, "_gpu_faults", lambda: {"cuda": None, "cuda:0": None}),
    ]
    with ExitStack() as stack:
        for patch in patches:
            stack.enter_context(mock.patch.object(*patch))
        with _Rules():
            yield


def any_gpu():
    """The real one, if there is one."""
    return nullcontext() if torch.cuda.is_available() else simulated_gpu()
