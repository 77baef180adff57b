"""Few-shot image classification on JAX, Flax and Optax."""

import lazy_loader

__version__ = "0.1.0"
# `__init__.pyi` lists the names. Each is imported on first use, so `--help` waits for no JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
