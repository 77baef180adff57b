"""Machine code for the CPU, written in Python and compiled by LLVM for the processor at hand.

`code` is the small language of loops and vectors, and `launch` hands the result to XLA. Each
module that `kernels.operations` names has routines in that language, and leaves to XLA what XLA
does well. Nothing here is imported until a CPU program is compiled.
"""
