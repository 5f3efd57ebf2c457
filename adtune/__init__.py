"""Hyperparameter search for classifying Alzheimer's disease from brain PET. For research, not diagnosis.

Each command is a function here. A study is ``import_cohort``, ``search``, ``evaluate``.
Bad input raises ``InputError``, and work that could not finish raises ``RunError``.
"""

from importlib import import_module
from typing import Any

from adtune.errors import InputError, RunError

__all__ = [
    "InputError",
    "RunError",
    "cohort",
    "dashboard",
    "demo",
    "evaluate",
    "explain",
    "export",
    "import_cohort",
    "phantom",
    "predict",
    "report",
    "reproduce",
    "search",
    "status",
]


def __getattr__(name: str) -> Any:
    """A function is imported on first use, since PyTorch and Ray take seconds to import."""
    if name not in __all__:
        raise AttributeError(f"module 'adtune' has no attribute {name!r}")
    return getattr(import_module(f"adtune.api.{name}"), name)


def __dir__() -> list[str]:
    return __all__
