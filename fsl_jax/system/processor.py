"""The processor that this process may use."""


def cores() -> int:
    """Fewer than the machine has, under an affinity mask or a container's quota."""
    import joblib  # `fsl-jax --help` does not wait for it

    return joblib.cpu_count()
