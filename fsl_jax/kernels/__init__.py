"""Convolution blocks in a plain form and in tuned forms that compute the same values.

Maps are laid out (height, width, batch, channels), so that a transform over space and a
product over channels are both matrix products with no transpose between them.
"""

from fsl_jax.kernels.switch import use_plain

__all__ = ["use_plain"]
