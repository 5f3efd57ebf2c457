"""Compiling for other processors, and keeping the result. Numba reads both choices as a process starts."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from adtune.kernels.cpu import host

ACTIVATE = """
import torch
from adtune.kernels import cpu
assert cpu.scale_elu(torch.ones(1, 1, 1, 2, 2, 2), torch.ones(1, 1, 1), torch.ones(1, 1, 1)).sum() == 16
print("loaded" if cpu.elu._activate.stats.cache_hits else "compiled")
"""


def start(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True)


def output_of(process):
    output = process.communicate()[0]
    assert process.returncode == 0, output
    return output.strip()


@pytest.mark.parametrize(
    ("name", "features"),
    [
        pytest.param(
            "haswell",
            "+sse2,+avx,+avx2,+fma",
            marks=pytest.mark.skipif(not host.AVX512, reason="needs a processor above AVX2"),
        ),
        ("generic", ""),  # Four lanes, 32 registers and no x86 intrinsic, as on ARM.
    ],
)
def test_narrower_vectors_pass_the_same_tests(name, features):
    files = [Path(__file__).with_name(file) for file in ("test_cpu.py", "test_cpu_draw.py")]
    tests = start("-m", "pytest", "-q", *files, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features)
    assert " passed" in output_of(tests)


def test_processes_that_compile_at_once_leave_a_cache_for_the_next(tmp_path):
    together = [start("-c", ACTIVATE, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    assert "compiled" in [output_of(process) for process in together]
    assert output_of(start("-c", ACTIVATE, NUMBA_CACHE_DIR=str(tmp_path))) == "loaded"


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    unwritable = str(tmp_path / "file" / "cache")
    only_there = "UserProvidedCacheLocator"
    process = start("-c", ACTIVATE, NUMBA_CACHE_DIR=unwritable, NUMBA_CACHE_LOCATOR_CLASSES=only_there)
    assert output_of(process) == "compiled"
