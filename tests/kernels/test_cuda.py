import multiprocessing
import os
import re
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import numpy as np
import pytest
import torch

from tests.support.gpu_kernels import Case, activation_errors, batch_errors, convolution_errors

pytest.importorskip("triton")

CASES = {
    "first block": Case(2, 2, 1, 3, (7, 9, 10), input_gradient=False),
    "first block, two groups": Case(1, 2, 1, 17, (5, 4, 6), input_gradient=False, batch_norm=False),
    "first block, many tiles": Case(1, 1, 1, 2, (28, 27, 25), input_gradient=False),
    "later block": Case(2, 2, 3, 2, (5, 6, 7), batch_norm=False),
    "one map, many tiles": Case(1, 3, 1, 1, (10, 11, 12)),
    "two groups in": Case(1, 1, 17, 1, (2, 3, 4)),
    "two groups out": Case(1, 1, 2, 17, (3, 2, 2)),
}


@pytest.fixture(scope="module")
def interpret():
    """Triton chooses its interpreter when it is imported, so that takes a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with mock.patch.dict(os.environ, TRITON_INTERPRET="1"):
            pool.submit(os.getpid).result()
        yield lambda errors, case: pool.submit(errors, case, "cpu").result()


@pytest.mark.parametrize("errors", [convolution_errors, activation_errors, batch_errors])
@pytest.mark.parametrize("name", CASES)
def test_interpreted_kernels_match_the_reference(interpret, errors, name):
    found = interpret(errors, CASES[name])
    assert all(error < 1e-5 for error in found.values()), found


@pytest.mark.parametrize("seed", range(4))
def test_any_shape_is_convolved(interpret, seed):
    random = np.random.default_rng(seed)
    sizes, shape = random.integers(1, 3, 4).tolist(), tuple(random.integers(2, 9, 3).tolist())
    found = interpret(convolution_errors, Case(*sizes, shape, input_gradient=seed % 2 == 0))
    assert all(error < 1e-5 for error in found.values()), found


@pytest.mark.parametrize("capability", [80, 90])
def test_kernels_compile_for_any_recent_gpu_without_atomics(capability, tmp_path, monkeypatch):
    from triton.backends.compiler import GPUTarget

    from adtune.kernels.cuda.launch import KERNELS

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    assert KERNELS
    for kernel in KERNELS:
        compiled = kernel.compile(GPUTarget("cuda", capability, 32))
        assert compiled.asm["cubin"]
        assert compiled.metadata.shared <= 99 * 1024  # The limit on GeForce and workstation cards
        assert not re.search(r"\b(atom|red)\.", compiled.asm["ptx"])


def test_a_tensor_of_another_type_is_refused():
    from adtune.kernels import cuda

    with pytest.raises(TypeError, match=r"'x' must be torch\.float32, but is torch\.float64"):
        cuda.convolve_pool(torch.ones(1, 1, 1, 2, 2, 2).double(), torch.ones(1, 1, 1, 3, 3, 3))
