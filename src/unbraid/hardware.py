"""Choosing the device and the precision."""

import ctypes
import platform
from typing import Literal, TypeVar

import torch
from torch import nn

from unbraid.errors import UnbraidError

Precision = Literal["auto", "fp32", "bf16"]
Network = TypeVar("Network", bound=nn.Module)


def choose_device(name: str = "auto") -> torch.device:
    available = ["cpu"]
    if torch.backends.mps.is_available():
        available.insert(0, "mps")
    if torch.cuda.is_available():
        available[:0] = ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if name != "auto" and name not in available:
        raise UnbraidError(
            f"There is no device '{name}' here. Pass --device with auto or one of: "
            f"{', '.join(available)}."
        )
    return torch.device(available[0] if name == "auto" else name)


def place(network: Network, device: torch.device | str) -> Network:
    """Move a network to `device`, with its images and kernels channels-last."""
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


def keep_freed_memory() -> None:
    """Stop glibc from returning each large tensor to the system, only to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 1 << 30)
        libc.mallopt(mmap_threshold, 32 << 20)
