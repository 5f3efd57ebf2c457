"""Drawing batches on the CPU, against the reference in float64."""

import numpy as np
import pytest
import torch

from adtune.kernels import cpu, reference

FOLDS, BATCH = 2, 3


def diagonal(scales, shifts=0.0):
    linear = torch.diag_embed(torch.as_tensor(scales).expand(FOLDS, BATCH, 3))
    return torch.cat([linear, torch.as_tensor(shifts).expand(FOLDS, BATCH, 3)[..., None]], dim=-1)


WARPS = {
    "none": lambda: None,
    "flip": lambda: diagonal([-1.0, 1.0, -1.0]),
    "shift": lambda: diagonal(1.0, 4 * torch.randn(FOLDS, BATCH, 3)),
    "zoom": lambda: diagonal(0.5 + torch.rand(FOLDS, BATCH, 3), torch.randn(3)),
    "strong zoom": lambda: diagonal(torch.tensor([1.999, 2, -1.999, 0, 7, -2]).view(FOLDS, BATCH, 1), 0.4),
    "rotation": lambda: diagonal(1.0) + 0.1 * torch.randn(FOLDS, BATCH, 3, 4),
    "anything": lambda: 3 * torch.randn(FOLDS, BATCH, 3, 4),
}


def arguments(shape, warp=None, centre_shape=(1, 1, 1)):
    return {
        "scans": torch.randn(4, *shape),
        "rows": torch.randint(4, (FOLDS, BATCH)),
        "warp": warp,
        "gain": torch.rand(FOLDS, BATCH),
        "centre": torch.randn(FOLDS, *centre_shape),
        "scale": torch.rand(FOLDS),
    }


@pytest.mark.parametrize("warp", WARPS)
@pytest.mark.parametrize("seed", range(6))
def test_a_batch_matches_the_reference(warp, seed):
    torch.manual_seed(seed)
    shape = np.random.default_rng(seed).integers(2, [12, 20, 80]).tolist() if seed else [2, 2, 2]
    given = arguments(shape, WARPS[warp](), shape if seed % 2 else (1, 1, 1))
    precise = {
        name: each if each is None or name == "rows" else each.double() for name, each in given.items()
    }
    torch.testing.assert_close(cpu.draw(**given).double(), reference.draw(**precise), rtol=0, atol=1e-4)


def test_arguments_may_have_any_layout():
    given = arguments((5, 6, 19), WARPS["rotation"](), (5, 6, 19))
    strided = {name: torch.stack([each, each], dim=-1)[..., 0] for name, each in given.items()}
    assert torch.equal(cpu.draw(**strided), cpu.draw(**given))


def test_a_flip_is_exact():
    given = arguments((5, 6, 19))
    flipped = cpu.draw(**given | {"warp": diagonal([-1.0, 1.0, 1.0])})
    assert torch.equal(flipped, cpu.draw(**given).flip(3))


@pytest.mark.parametrize("warp", ["zoom", "rotation"])
def test_a_warp_that_is_not_a_number_gives_nan(warp):
    maps = WARPS[warp]()
    maps[..., 3] = torch.nan
    assert cpu.draw(**arguments((5, 6, 19), maps)).isnan().all()


@pytest.mark.parametrize("row", [-1, 4])
def test_a_row_outside_the_cohort_is_refused(row):
    with pytest.raises(IndexError, match="from 0 to 3"):
        cpu.draw(**arguments((4, 4, 4)) | {"rows": torch.full((FOLDS, BATCH), row)})


def test_a_single_slice_cannot_be_warped():
    with pytest.raises(ValueError, match="at least 2 voxels"):
        cpu.draw(**arguments((4, 1, 4), WARPS["zoom"]()))
