from functools import partial

import pytest
import torch

from adtune.training.cuda_graph import CudaGraph
from tests.support import gpu_paths

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def test_each_call_takes_one_step_with_its_own_arguments():
    total = torch.zeros(3, device="cuda")
    step = partial(CudaGraph().run, lambda amount: total.add_(amount) * 2)
    results = [step(torch.full((3,), float(amount), device="cuda")).tolist() for amount in (1, 10, 100, 1000)]
    assert results == [[2] * 3, [22] * 3, [222] * 3, [2222] * 3]


@pytest.mark.parametrize("family", gpu_paths.FAMILIES)
def test_a_captured_trial_matches_the_cpu(family):
    assert [check for check in gpu_paths.family_checks(family) if not check.passed] == []
