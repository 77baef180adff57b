"""Machine code for the CPU, written in Python and compiled by LLVM for the processor at hand.

`code` is the small language of loops and vectors, and `launch` hands the result to XLA. The other
modules are written in that language. Nothing here is imported until a CPU program is compiled.
"""
