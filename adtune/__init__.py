"""Hyperparameter search for classifying Alzheimer's disease from brain PET.

For research, not diagnosis. Each command is a function here, imported on first use.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "InputError": "errors",
    "RunError": "errors",
    "cohort": "api.cohort",
    "dashboard": "api.dashboard",
    "demo": "api.demo",
    "evaluate": "api.evaluate",
    "explain": "api.explain",
    "export": "api.export",
    "import_cohort": "api.import_cohort",
    "phantom": "api.phantom",
    "predict": "api.predict",
    "report": "api.report",
    "reproduce": "api.reproduce",
    "search": "api.search",
    "status": "api.status",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'adtune' has no attribute {name!r}")
    return getattr(import_module(f"adtune.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
