"""The CPU engine against the reference in float64."""

import ctypes
import mmap
import sys
from concurrent.futures import ThreadPoolExecutor
from math import ceil, prod

import numpy as np
import pytest
import torch

from adtune.kernels import cpu, reference

pytestmark = pytest.mark.filterwarnings("error::numba.NumbaWarning")  # As when a kernel cannot be cached.

# (folds, batch, input channels, channels, shape). Between them: every tile size, several bands along Y,
# rows shorter and longer than a vector, and each remainder of four planes.
CHOSEN = [
    (1, 1, 1, 1, (2, 2, 2)),
    (2, 1, 2, 3, (3, 3, 3)),
    (1, 2, 1, 9, (19, 47, 69)),
    (1, 2, 9, 9, (6, 37, 34)),
    (1, 1, 1, 2, (5, 4, 700)),
    (1, 1, 2, 2, (4, 5, 700)),
    (1, 1, 2, 2, (2, 410, 2)),
    (1, 3, 26, 37, (4, 6, 16)),
    *((1, 1, channels, channels, (4, 3, 15)) for channels in range(4, 13)),
]


def random_case(seed):
    random = np.random.default_rng(seed)
    folds, batch, inputs, channels = random.integers(1, [4, 4, 15, 15]).tolist()
    return folds, batch, inputs if seed % 2 else 1, channels, tuple(random.integers(2, [20, 24, 40]).tolist())


CASES = CHOSEN + [random_case(seed) for seed in range(24)]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def assert_near(actual, expected, tolerance=2e-5):
    """Relative to the largest expected value, since sums of many terms pass through zero."""
    torch.testing.assert_close(
        actual.double(), expected, rtol=0, atol=tolerance * expected.abs().max().item()
    )


def block_arguments(folds, batch, inputs, channels, shape):
    x, weight = torch.randn(folds, batch, inputs, *shape), torch.randn(folds, channels, inputs, 3, 3, 3)
    return x, weight / (27 * inputs) ** 0.5, *torch.randn(2, folds, batch, channels)


def block_results(engine, arguments):
    """Every value of a block, then the gradients of a loss that uses them all, alike for each fold."""
    x, weight, scale, shift = (
        each.detach().to(torch.float32 if engine is cpu else float) for each in arguments
    )
    leaves = [each.requires_grad_() for each in [weight, scale, shift] + [x] * (x.shape[2] > 1)]
    pooled = engine.convolve_pool(x, weight)
    values = [*pooled, engine.scale_elu(pooled.maxima, scale, shift)]
    random = torch.Generator().manual_seed(1)
    cotangents = [torch.randn(each.shape[1:], generator=random).expand(each.shape) for each in values]
    gradients = torch.autograd.grad(values, leaves, cotangents)
    return [*(each.detach() for each in values), engine.convolve_pool_only(x, weight).detach(), *gradients]


def assert_block_agrees(arguments):
    for actual, expected in zip(
        block_results(cpu, arguments), block_results(reference, arguments), strict=True
    ):
        assert_near(actual, expected)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_values_and_gradients_match_the_reference(case):
    assert_block_agrees(block_arguments(*case))


def before_a_wall(*shape, dtype=np.float32):
    """An array of NaN that ends at a page which may not be touched."""
    size = prod(shape) * np.dtype(dtype).itemsize
    wall = ceil(size / mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, wall + mmap.PAGESIZE), np.uint8)
    pages[:] = 0xFF
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(pages.ctypes.data + wall), mmap.PAGESIZE, 0) == 0
    return np.ndarray(shape, dtype, pages, wall - size)


@pytest.mark.parametrize("case", CASES[:2] + CASES[-10:], ids=str)
def test_nothing_unwritten_or_past_an_array_is_used(case, monkeypatch):
    def walled(tensor):
        values = tensor.detach().numpy()
        copy = before_a_wall(*values.shape, dtype=values.dtype)
        copy[...] = values
        return copy

    monkeypatch.setattr(cpu.operations, "_array", walled)
    for name, module in list(sys.modules.items()):
        if name.startswith(cpu.__name__) and hasattr(module, "empty"):
            monkeypatch.setattr(module, "empty", before_a_wall)
    assert_block_agrees(block_arguments(*case))
    scans, rows, ones = torch.randn(1, *case[-1]), torch.zeros(1, 1, dtype=torch.int64), torch.ones(1, 1)
    for warp in None, 1.5 * torch.eye(3, 4)[None, None], torch.randn(1, 1, 3, 4):
        assert cpu.draw(scans, rows, warp, ones, scans, ones[0]).isfinite().all()


def test_a_scan_gets_its_gradient_when_it_asks_for_one():
    x, weight, *_ = block_arguments(2, 2, 1, 5, (7, 9, 21))
    results = []
    for engine, dtype in (cpu, torch.float32), (reference, torch.float64):
        leaves = [each.to(dtype, copy=True).requires_grad_() for each in (x, weight)]
        results.append(torch.autograd.grad(engine.convolve_pool(*leaves).maxima.square().sum(), leaves))
    for actual, expected in zip(*results, strict=True):
        assert_near(actual, expected)


@pytest.mark.parametrize("background", [0.0, -0.7])
def test_a_flat_background_gives_the_same_values_and_weight_gradients(background):
    """Its windows are all ties, and whichever voxel wins, its patch is the same."""
    x, *parameters = block_arguments(2, 2, 1, 6, (17, 18, 21))
    head = torch.full_like(x, background)
    head[..., 6:11, 5:12, 8:15] = x[..., 6:11, 5:12, 8:15]
    assert_block_agrees([head, *parameters])


def test_a_tie_sends_its_gradient_to_one_voxel():
    x, weight = torch.ones(1, 1, 1, 8, 6, 20, requires_grad=True), torch.zeros(1, 1, 1, 3, 3, 3)
    weight[..., 1, 1, 1] = 1
    (gradient,) = torch.autograd.grad(cpu.convolve_pool(x, weight).maxima.sum(), x)
    windows = gradient.view(4, 2, 3, 2, 10, 2)
    assert_near(windows.amax((1, 3, 5)), torch.ones(4, 3, 10).double())
    assert_near(windows.sum((1, 3, 5)), torch.ones(4, 3, 10).double())


def test_the_variance_of_a_bright_flat_scan_does_not_cancel():
    """A kernel that only copies, since zero padding would otherwise give a large variance at the edges."""
    x, weight = 1000 + 0.5 * torch.randn(1, 1, 1, 22, 30, 35), torch.zeros(1, 1, 1, 3, 3, 3)
    weight[..., 1, 1, 1] = 1
    _, sums, squares = cpu.convolve_pool(x, weight)
    variance = squares / x.numel() - (sums / x.numel()) ** 2
    assert variance.item() == pytest.approx(x.double().var(correction=0).item(), rel=1e-3)


def test_a_bright_scan_gives_the_gradient_of_its_variance():
    x, weight, *_ = block_arguments(1, 2, 1, 6, (22, 30, 35))
    results = []
    for engine, dtype in (cpu, torch.float32), (reference, torch.float64):
        leaf = weight.to(dtype, copy=True).requires_grad_()
        _, sums, squares = engine.convolve_pool((1000 + x).to(dtype), leaf)
        results += torch.autograd.grad((squares - sums**2 / x[0, 0].numel()).sum(), leaf)
    assert_near(*results, tolerance=2e-4)


@pytest.mark.parametrize("inputs", [1, 3])
def test_arguments_may_have_any_layout(inputs):
    arguments = block_arguments(2, 2, inputs, 4, (6, 7, 18))
    reversed_axes = [each.permute(*range(each.ndim)[::-1]) for each in arguments]
    transposed = [each.contiguous().permute(*range(each.ndim)[::-1]) for each in reversed_axes]
    sliced = [torch.stack([each, each * torch.nan], dim=-1)[..., 0] for each in arguments]
    for layout in transposed, sliced:
        assert all(map(torch.equal, block_results(cpu, layout), block_results(cpu, arguments)))


@pytest.mark.parametrize("inputs", [1, 5])
def test_results_do_not_depend_on_threads_or_on_other_folds(inputs, threads):
    arguments = block_arguments(3, 2, inputs, 7, (19, 41, 33))
    arguments[0][0] = torch.nan  # A fold that diverged leaves NaN in the scratch memory.
    threads(1)
    alone = block_results(cpu, [each[1:2] for each in arguments])
    for count in 1, 2, 3:
        threads(count)
        assert all(map(torch.equal, [each[1:2] for each in block_results(cpu, arguments)], alone))


def test_callers_on_several_threads_share_nothing(threads):
    threads(2)
    cases = [block_arguments(*case) for case in CASES[-6:]]
    alone = [block_results(cpu, arguments) for arguments in cases]
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(lambda arguments: block_results(cpu, arguments), cases))
    for actual, expected in zip(together, alone, strict=True):
        assert all(map(torch.equal, actual, expected))


def test_a_nan_in_any_voxel_reaches_the_results():
    shape = (5, 3, 3)
    x, weight, scale, shift = block_arguments(1, 45, 1, 2, shape)
    x.view(45, 45).fill_diagonal_(torch.nan)
    for result in (
        *cpu.convolve_pool(x, weight),
        cpu.scale_elu(cpu.convolve_pool_only(x, weight), scale, shift),
    ):
        assert result.isnan().reshape(45 * 2, -1).any(dim=1).all()


def test_elu_is_accurate_near_zero_and_far_from_it():
    sizes = torch.logspace(-20, 4, 2001)
    x = torch.cat([-sizes, sizes, torch.zeros(1)]).view(1, 1, 1, 1, 1, -1).requires_grad_()
    result = cpu.scale_elu(x, torch.ones(1, 1, 1), torch.zeros(1, 1, 1))
    (slope,) = torch.autograd.grad(result.sum(), x)
    torch.testing.assert_close(result.double(), torch.nn.functional.elu(x.double()), rtol=3e-7, atol=0)
    torch.testing.assert_close(slope.double(), x.double().clamp_max(0).exp(), rtol=3e-7, atol=1e-25)


def test_the_caller_keeps_its_denormals():
    cpu.convolve_pool_only(*block_arguments(1, 1, 1, 1, (2, 2, 2))[:2])
    assert np.float32(1e-38) / np.float32(100) > 0


@pytest.mark.parametrize(
    ("x", "weight"),
    [
        (torch.ones(1, 1, 2, 4, 4, 4), torch.ones(1, 5, 3, 3, 3, 3)),
        (torch.ones(2, 1, 3, 4, 4, 4), torch.ones(1, 5, 3, 3, 3, 3)),
        (torch.ones(1, 1, 3, 4, 4, 4).half(), torch.ones(1, 5, 3, 3, 3, 3)),
    ],
)
def test_arguments_that_do_not_fit_are_refused(x, weight):
    with pytest.raises(ValueError, match="Expected float32 of shape"):
        cpu.convolve_pool(x, weight)
