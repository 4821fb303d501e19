"""Separate content from style and class in images, and recombine them."""

import lazy_loader

# The names are in __init__.pyi. Each is imported on first use, so `--help` never waits for PyTorch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
