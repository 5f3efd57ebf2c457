"""Libraries' private names stay where their contract tests cover them."""

import re
import sys
from pathlib import Path

import pytest
import torch

import adtune

PACKAGE = Path(adtune.__file__).parent
SOURCES = {path.relative_to(PACKAGE).as_posix(): path.read_text("utf-8") for path in PACKAGE.rglob("*.py")}
TORCH_CHANGED = f"PyTorch {torch.__version__} has changed a private name that adtune uses"


@pytest.mark.parametrize(
    ("pattern", "home"),
    [
        (
            r"llvmlite|numba\.(?!extending\b)\w|from numba import (?!extending|types)",
            "kernels/cpu/numba_internals.py",
        ),
        (
            r"(from|import) mlflow\.(?!(entities|exceptions|pyfunc)\b)|[\"']_MLFLOW|alembic_version"
            r"|[\"']mlflow\.(?!parentRunId|note\.content)",
            "tracking/mlflow/internals.py",
        ),
        (r"\bray(\.\w+)*\._[a-z]|temporary_state|\b_temp_dir\b|_system_config", "tuning/ray/internals.py"),
    ],
)
def test_one_module_reaches_into_each_library(pattern, home):
    assert [name for name, source in SOURCES.items() if re.search(pattern, source)] == [home]


def test_the_package_uses_no_mocks():
    assert [name for name, source in SOURCES.items() if "unittest" in source] == []


def test_intrinsics_use_only_the_documented_method_of_their_context():
    kernels = "".join(
        source
        for name, source in SOURCES.items()
        if name.startswith("kernels/cpu/") and not name.endswith("numba_internals.py")
    )
    assert set(re.findall(r"\bcontext\.(\w+)", kernels)) == {"get_value_type"}


def test_no_private_name_of_torch_lacks_a_test_here():
    used = set(re.findall(r"\btorch(?:\.\w+)*?\._(?!_)\w+", "".join(SOURCES.values())))
    assert used == {"torch._C", "torch.cpu._is_avx512_bf16_supported"}


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, PyTorch may have another OpenMP or none")
def test_torchs_extension_module_leads_to_its_openmp():
    from adtune.kernels.cpu.threads import current_team

    assert current_team().launcher, f"{TORCH_CHANGED}: without torch._C's GOMP_parallel, kernels use one core"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc/cpuinfo")
def test_torch_knows_whether_the_processor_has_bfloat16():
    assert hasattr(torch.cpu, "_is_avx512_bf16_supported"), TORCH_CHANGED
    has_it = "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    assert torch.cpu._is_avx512_bf16_supported() is has_it, TORCH_CHANGED
