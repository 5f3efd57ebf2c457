"""How far the CUDA engine is from the float64 reference, on a GPU or in Triton's interpreter."""

from typing import NamedTuple

import torch

from adtune.kernels import reference


class Case(NamedTuple):
    folds: int
    batch: int
    channels_in: int
    channels: int
    shape: tuple[int, int, int]
    input_gradient: bool = True
    batch_norm: bool = True  # Values per channel are then shared by a fold's scans.


def relative_error(actual, expected):
    assert actual.shape == expected.shape
    return float((actual.detach().double() - expected.detach()).norm() / expected.detach().norm())


def convolution_errors(case, device):
    random = _Random(case, device)
    # The products are exact in every format, so that both sides find the same maxima.
    x = random.normal(case.folds, case.batch, case.channels_in, *case.shape).half().float()
    weight = (random.normal(case.folds, case.channels, case.channels_in, 3, 3, 3) / 8).half().float()
    d_maxima = random.normal(case.folds, case.batch, case.channels, *(size // 2 for size in case.shape))
    d_sums, d_squares = random.per_channel() / 4, random.per_channel() / 8

    def results(engine, dtype):
        inputs = x.to(dtype).requires_grad_(case.input_gradient), weight.to(dtype).requires_grad_()
        pooled = engine.convolve_pool(*inputs)
        upstream = d_maxima.to(dtype), *(random.expanded(each.double()) for each in (d_sums, d_squares))
        gradients = torch.autograd.grad(pooled, [each for each in inputs if each.requires_grad], upstream)
        with torch.no_grad():
            scored = engine.convolve_pool_only(*inputs)
        return {
            **pooled._asdict(),
            "scored": scored,
            **dict(zip(("dw", "dx"), gradients[::-1], strict=False)),
        }

    return _errors(results)


def activation_errors(case, device):
    random = _Random(case, device)
    x, dy = (random.normal(case.folds, case.batch, case.channels, *case.shape) for _ in range(2))
    scale, shift = random.per_channel(), random.per_channel()

    def results(engine, dtype):
        inputs = [each.to(dtype).requires_grad_() for each in (x, scale, shift)]
        y = engine.scale_elu(inputs[0], *map(random.expanded, inputs[1:]))
        dx, d_scale, d_shift = torch.autograd.grad(y, inputs, dy.to(dtype))
        return {"y": y, "dx": dx, "d_scale": d_scale, "d_shift": d_shift}

    return _errors(results)


def batch_errors(case, device):
    random = _Random(case, device)
    size = case.folds, case.batch
    scans, image = random.normal(7, *case.shape), random.normal(case.folds, *case.shape)
    rows = torch.randint(7, size, generator=random.generator).to(device)
    gain, scale = random.normal(*size), random.normal(case.folds)
    warp = torch.eye(3, 4, device=device) + random.normal(*size, 3, 4) / 4

    def results(engine, dtype):
        def drawn(maps, centre):
            return engine.draw(scans.to(dtype), rows, maps, gain.to(dtype), centre.to(dtype), scale.to(dtype))

        return {"plain": drawn(None, image), "warped": drawn(warp.to(dtype), image[:, :1, :1, :1])}

    return _errors(results)


def _errors(results):
    from adtune.kernels import cuda

    actual, expected = results(cuda, torch.float32), results(reference, torch.float64)
    return {name: relative_error(actual[name], expected[name]) for name in expected}


class _Random:
    def __init__(self, case, device):
        self.case, self.device, self.generator = case, device, torch.Generator().manual_seed(0)

    def normal(self, *size):
        """Stored last axis first, since an engine must accept any layout."""
        return (
            torch.randn(size[::-1], generator=self.generator).to(self.device).permute(*range(len(size))[::-1])
        )

    def per_channel(self):
        return self.normal(
            self.case.folds, 1 if self.case.batch_norm else self.case.batch, self.case.channels
        )

    def expanded(self, values):
        return values.expand(-1, self.case.batch, -1)
