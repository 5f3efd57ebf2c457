"""The diagnoses, and the four tasks that tell them apart."""

from adtune.errors import InputError, suggestion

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
        raise InputError(f"Unknown task '{task}'. {suggestion(task, TASKS)}")
    return TASKS[task]
