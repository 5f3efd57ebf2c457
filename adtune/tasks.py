"""A task: the classes to tell apart, and the rule that labels a subject."""

import re
from dataclasses import dataclass

from adtune.errors import InputError

DIAGNOSES = ("AD", "MCI", "NC")
DEFAULT_FOLDS = 5


@dataclass(frozen=True)
class Task:
    """A label is an index into ``classes``. In a binary task, class 0 is the positive one.

    ``diagnoses`` is the rule: for each class, the diagnoses that belong to it.
    """

    name: str
    classes: tuple[str, ...]
    diagnoses: tuple[tuple[str, ...], ...]

    def label(self, diagnosis: str) -> int | None:
        """None if the diagnosis belongs to no class."""
        return next((label for label, own in enumerate(self.diagnoses) if diagnosis in own), None)


def _of_diagnoses(*diagnoses: str) -> Task:
    return Task("_".join(diagnoses).lower(), diagnoses, tuple((each,) for each in diagnoses))


TASKS = {
    task.name: task
    for task in (
        _of_diagnoses("AD", "NC"),
        _of_diagnoses("AD", "MCI"),
        _of_diagnoses("MCI", "NC"),
        _of_diagnoses("AD", "MCI", "NC"),
    )
}


def builtin_task(name: str) -> Task:
    """For a name that the user gave. A search that exists has its own stored task."""
    if name not in TASKS:
        # By spelling alone, nc_mci is nearest to ad_mci.
        words = set(re.findall("ad|mci|nc", name.lower()))
        alike = [each for each in TASKS if set(each.split("_")) == words]
        advice = f"Did you mean '{alike[0]}'?" if alike else f"Choose from: {', '.join(TASKS)}."
        raise InputError(f"Unknown task '{name}'. {advice}")
    return TASKS[name]
