"""What the processor that Numba compiles for can do."""

from adtune.kernels.cpu.numba_internals import CPU_FEATURES

X86 = "+sse2" in CPU_FEATURES.split(",")
AVX2 = "+avx2" in CPU_FEATURES.split(",")
AVX512 = "+avx512f" in CPU_FEATURES.split(",")

WIDTH = 16 if AVX512 else 8 if AVX2 else 4  # floats in a vector register
REGISTERS = 16 if X86 and not AVX512 else 32
