"""The diagnoses, and the four tasks that tell them apart."""

import re

from adtune.errors import InputError

DIAGNOSES = ("AD", "MCI", "NC")
FOLDS = 5

# A label is an index into its task's classes. In a binary task, class 0 is the positive one.
TASKS = {
    "ad_nc": ("AD", "NC"),
    "ad_mci": ("AD", "MCI"),
    "mci_nc": ("MCI", "NC"),
    "ad_mci_nc": ("AD", "MCI", "NC"),
}


def classes_of(task: str) -> tuple[str, ...]:
    if task not in TASKS:
        # By spelling alone, nc_mci is nearest to ad_mci.
        words = set(re.findall("ad|mci|nc", task.lower()))
        alike = [name for name in TASKS if set(name.split("_")) == words]
        advice = f"Did you mean '{alike[0]}'?" if alike else f"Choose from: {', '.join(TASKS)}."
        raise InputError(f"Unknown task '{task}'. {advice}")
    return TASKS[task]
