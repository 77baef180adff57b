"""Convolution blocks in a plain form and in tuned forms that compute the same values.

`plain` defines them, and `tuned` rearranges them into `operations`, which `cpu/` runs as machine
code. Maps are laid out (batch, height, width, channels).
"""

from fsl_jax.kernels.switch import use_plain

__all__ = ["use_plain"]
