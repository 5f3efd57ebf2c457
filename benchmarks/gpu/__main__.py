"""Check every GPU path against the reference, then time the papers' trial beside stock PyTorch.

    python -m benchmarks.gpu [kernels] [paths] [learning] [speed] [others]

Needs only torch, NumPy, SciPy, Numba and Triton, and timm for the transfer models.
The exit status is 1 if a check fails.
"""

import argparse
import sys
import time

import torch

from benchmarks.gpu.speed import PAPER, SCANS, SHAPE, time_first_trials, time_stock, time_trial
from tests.support import gpu_kernels, gpu_paths
from tests.support.gpu_kernels import Case
from tests.support.gpu_paths import Check
from tests.support.volumes import generated

CASES = [
    Case(2, 2, 1, 9, SHAPE, input_gradient=False),
    Case(5, 2, 9, 9, (39, 47, 34)),
    Case(1, 3, 1, 20, (32, 17, 50), input_gradient=False, batch_norm=False),
    Case(2, 3, 17, 35, (9, 11, 8), batch_norm=False),
    Case(3, 1, 1, 1, (2, 3, 4)),
]
OTHER_NETWORKS = {
    "4 maps": {"feature_maps": 4},
    "12 maps, batch 8, rotation": {"feature_maps": 12, "batch_size": 8, "augmentation": "rotation"},
    "6 maps, 3 blocks": {"feature_maps": 6, "depth": 3},
    "32 maps": {"feature_maps": 32},
    "16 to 256 maps": {"feature_maps": 16, "growth": 2},
    "stride-1 blocks": {"block": "stride1", "feature_maps": 5, "depth": 3, "pooling": "average"},
    "residual blocks": {"block": "residual", "feature_maps": 8},
    "residual, group norm": {"block": "residual", "feature_maps": 8, "block_norm": "group"},
    "fixed blur": {"block": "blur_fixed", "feature_maps": 8},
    "learned blur": {"block": "blur_learned", "feature_maps": 8},
    "2D": {"model": "cnn2d", "feature_maps": 16, "batch_size": 32},
}
if gpu_paths.HAS_TIMM:
    OTHER_NETWORKS["Xception's exit flow"] = {"model": "transfer", "trained_stages": 5, "batch_size": 16}


def kernels():
    for case in CASES:
        label = f"{case.channels_in} to {case.channels} maps, {'x'.join(map(str, case.shape))}"
        convolution = gpu_kernels.convolution_errors(case, "cuda")
        gradients = [convolution.pop(name) for name in ("dw", "dx") if name in convolution]
        others = gpu_kernels.activation_errors(case, "cuda") | gpu_kernels.batch_errors(case, "cuda")
        yield label, [Check("convolution", error, 1e-4) for error in convolution.values()]
        yield label, [Check("its gradients", error, 1e-2) for error in gradients]
        yield label, [Check("ELU and batches", error, 1e-4) for error in others.values()]


def paths():
    for family in gpu_paths.FAMILIES:
        yield from ((family, [check]) for check in gpu_paths.family_checks(family))
    # Left out are the 3D blocks whose overlapping pools PyTorch differentiates with atomic additions.
    for family in [each for each in gpu_paths.FAMILIES if each not in ("stride 1", "blur")]:
        yield from ((family, [check]) for check in gpu_paths.equivalence_checks(family))


def learning():
    yield from (("generated volumes", [check]) for check in gpu_paths.learning_checks())


def speed():
    data = generated(SCANS, SHAPE, key="speed")
    cold, cached = time_first_trials()
    time_trial(data, PAPER | {"epochs": 1})
    later = time_trial(data, PAPER)
    print(f"The papers' trial: {later.scan_steps:,} scan-steps, with scoring")
    print(f"  {cold.seconds:6.2f} s  first on a machine\n  {cached.seconds:6.2f} s  first in a process")
    print(f"  {later.seconds:6.2f} s  later in a search")
    ours = later.seconds / later.scan_steps
    print(f"{'ms a scan-step':16}{'float32':>9}{'bfloat16':>9}{'adtune':>9}{'ratio':>8}")
    for name, compiled in (("eager", False), ("compiled", True)):
        single, mixed = time_stock(data, PAPER["feature_maps"], compiled=compiled)
        ratio = min(single, mixed) / ours
        print(f"{name:16}{single * 1e3:9.3f}{mixed * 1e3:9.3f}{ours * 1e3:9.3f}{ratio:7.1f}x")


def others():
    print(f"{'ms a scan-step, with scoring':34}{'--engine torch':>15}{'adtune':>9}{'ratio':>8}")
    data, larger = generated(20, SHAPE, key="others"), generated(20, (121, 145, 121))
    trials = [(name, data, changes) for name, changes in OTHER_NETWORKS.items()]
    for name, scans, changes in [*trials, ("9 maps at 121x145x121", larger, {})]:
        params = PAPER | changes | {"epochs": 3}
        plain, ours = (time_trial(scans, params, engine=engine).steady for engine in ("torch", "auto"))
        print(f"{name:34}{plain * 1e3:15.3f}{ours * 1e3:9.3f}{plain / ours:7.1f}x")


def report(rows):
    """Print the worst of each row's checks, and count the rows that fail."""
    failures = 0
    for label, checks in rows:
        worst = max(checks, key=lambda check: (not check.passed, check.value))
        failures += not worst.passed
        verdict = "ok" if worst.passed else "FAILED"
        print(f"{label:26}{worst.name:40}{worst.value:9.2g} <= {worst.limit:<7g}{verdict}")
    return failures


CHECKS = {"kernels": kernels, "paths": paths, "learning": learning}
TIMINGS = {"speed": speed, "others": others}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help="the default is all of them")
    parts = parser.parse_args().parts or [*CHECKS, *TIMINGS]
    if unknown := set(parts) - {*CHECKS, *TIMINGS}:
        parser.error(f"unknown part: {', '.join(sorted(unknown))}")
    if not torch.cuda.is_available():
        parser.error("this benchmark needs an NVIDIA GPU, and torch sees none")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}; all volumes are synthetic")
    failures = 0
    for part in parts:
        start = time.perf_counter()
        if part in CHECKS:
            failures += report(CHECKS[part]())
        else:
            TIMINGS[part]()
        print(f"({part}: {time.perf_counter() - start:.0f} s)\n")
    sys.exit(f"{failures} checks failed." if failures else 0)


if __name__ == "__main__":
    main()
