"""The processor that code is compiled for."""

from functools import cache
from typing import NamedTuple

from llvmlite import binding


class Target(NamedTuple):
    """In LLVM's terms, such as `x86_64-linux-gnu`, `znver3` and `+avx2,-avx512f`."""

    triple: str
    name: str
    features: str

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def lanes(self) -> int:
        """The float32 values in a vector register."""
        return 16 if self.has("avx512f") else 8 if self.has("avx") else 4

    @property
    def registers(self) -> int:
        return 16 if self.triple.startswith("x86") and not self.has("avx512f") else 32

    @property
    def multiplies_bfloat16(self) -> bool:
        return self.has("avx512bf16")


@cache
def host() -> Target:
    try:
        features = binding.get_host_cpu_features().flatten()
    except RuntimeError:  # some systems list none, and the processor's name then implies them
        features = ""
    return Target(binding.get_process_triple(), binding.get_host_cpu_name(), features)
