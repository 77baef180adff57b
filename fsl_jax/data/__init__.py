"""The only code that reads images. It needs NumPy and Pillow, and not JAX."""
