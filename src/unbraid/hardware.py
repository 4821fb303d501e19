"""Choosing the device and the precision."""

import ctypes
import os
import platform
import re
import shutil
import time
from typing import Literal, TypeVar

import torch
from torch import nn

from unbraid.console import say
from unbraid.errors import UnbraidError

Precision = Literal["auto", "fp32", "bf16", "fp16"]
Network = TypeVar("Network", bound=nn.Module)
_OTHER_BUILD = (
    "install a build of torch and torchvision that suits it, from pytorch.org/get-started: old "
    "cards need the one for CUDA 12.6, whose last release is 2.14."
)


def choose_device(name: str = "auto") -> torch.device:
    """`auto` takes the best device that works, and names a GPU that does not."""
    faults = {} if name == "cpu" else _gpu_faults()
    available = [gpu for gpu, fault in faults.items() if fault is None]
    available += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    if name == "auto":
        if available[0] == "cpu" and (fault := faults.get("cuda")):
            say(f"{fault} Until then, the CPU is used.")
        return torch.device(available[0])
    if name not in available:
        raise UnbraidError(
            faults.get(name)
            or f"There is no device '{name}' here. Pass --device with auto or one of: "
            f"{', '.join(available)}."
        )
    return torch.device(name)


def _gpu_faults() -> dict[str, str | None]:
    """For each CUDA device's name, why it cannot be used, or None."""
    if not torch.cuda.is_available():
        if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
            return {}
        if torch.cuda.device_count():
            cause = f"its driver does not run CUDA {torch.version.cuda}. Update the driver, or"
        elif torch.version.cuda is None and shutil.which("nvidia-smi"):
            cause = "this build of PyTorch has no CUDA. To use it,"
        else:
            return {}
        return {"cuda": f"This machine has an NVIDIA GPU, but {cause} {_OTHER_BUILD}"}
    faults = {f"cuda:{index}": _too_old(index) for index in range(torch.cuda.device_count())}
    return {"cuda": faults[f"cuda:{torch.cuda.current_device()}"]} | faults


def _too_old(index: int) -> str | None:
    built = [int(re.sub(r"\D", "", arch)) for arch in torch.cuda.get_arch_list() if "sm_" in arch]
    major, minor = torch.cuda.get_device_capability(index)
    if 10 * major + minor >= min(built, default=0):
        return None
    return (
        f"The GPU {torch.cuda.get_device_name(index)} (sm_{major}{minor}) is too old for this "
        f"build of PyTorch, which needs sm_{min(built)}. To use it, {_OTHER_BUILD}"
    )


def place(network: Network, device: torch.device | str) -> Network:
    """Move a network to `device`, with its images and kernels channels-last."""
    if torch.device(device).type == "mps":  # Its batch normalisation misreads that layout.
        return network.to(device)
    layouts = {4: torch.channels_last, 5: torch.channels_last_3d}
    for tensor in (*network.to(device).parameters(), *network.buffers()):
        if tensor.ndim in layouts:
            tensor.data = tensor.data.to(memory_format=layouts[tensor.ndim])
    return network


def uses_bf16(device: torch.device, precision: Precision) -> bool:
    """Left to itself, only where the hardware has bf16: emulated, it is far slower than fp32."""
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def training_type(device: torch.device, precision: Precision) -> torch.dtype:
    """GPUs from before bf16 have tensor cores for fp16, if they are of the seventh generation."""
    if uses_bf16(device, precision):
        return torch.bfloat16
    if precision == "auto" and device.type == "cuda":
        precision = "fp16" if torch.cuda.get_device_capability(device)[0] == 7 else "fp32"
    return torch.float16 if precision == "fp16" else torch.float32


def matrix_rate(device: torch.device, kind: torch.dtype) -> float:
    """FLOP a second."""
    side = 2048 if device.type == "cpu" else 4096
    matrix = torch.full((side, side), 1 / side, device=device, dtype=kind)
    seconds = []
    for _ in range(6):
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()  # Waits for the device.
        seconds.append(time.perf_counter() - start)
    return 2 * side**3 / min(seconds)


def keep_freed_memory() -> None:
    """Stop glibc from returning each large tensor to the system, only to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 1 << 30)
        libc.mallopt(mmap_threshold, 32 << 20)
