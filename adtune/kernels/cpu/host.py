"""What the processor that Numba compiles for can do."""

from typing import Any

from llvmlite.binding import get_host_cpu_name
from numba.core import config
from numba.core.codegen import get_host_cpu_features

_CONFIG: Any = config  # Numba fills it in from the environment, which mypy cannot see.

NAME: str = _CONFIG.CPU_NAME or get_host_cpu_name()
FEATURES: str = get_host_cpu_features() if _CONFIG.CPU_FEATURES is None else _CONFIG.CPU_FEATURES

X86 = "+sse2" in FEATURES.split(",")
AVX2 = "+avx2" in FEATURES.split(",")
AVX512 = "+avx512f" in FEATURES.split(",")

WIDTH = 16 if AVX512 else 8 if AVX2 else 4  # floats in a vector register
REGISTERS = 16 if X86 and not AVX512 else 32
