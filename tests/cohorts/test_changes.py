import random
from dataclasses import replace

import pytest

from adtune.cohorts.changes import changed_subjects
from adtune.cohorts.records import ScanRecord


def relabelled(before, after):
    return set(changed_subjects(before, after, same_preparation=True)["relabelled"])


def scan(subject="P1", diagnosis="MCI", visit="", source="a.nii", digest="a"):
    return ScanRecord(subject, diagnosis, visit, 70.0, "F", "", source, "cv", digest, 0.9)


@pytest.mark.parametrize(
    ("visit", "now"),
    [
        ("bl", scan("renamed", "AD", "m12", "moved.nii", "a")),
        ("bl", scan("sub-p1", "AD", "m12", "a.nii", "other")),
        ("bl", scan("P1", "AD", "ses-M000", "moved.nii", "other")),
        ("", scan("P1", "AD", "bl", "moved.nii", "other")),
    ],
    ids=["digest", "file", "visit", "only scan"],
)
def test_a_scan_with_another_diagnosis_is_recognised(visit, now):
    assert relabelled([scan(visit=visit)], [now]) == {"P1"}
    assert relabelled([scan(visit=visit)], [replace(now, diagnosis="MCI")]) == set()


def test_a_new_visit_with_a_later_diagnosis_is_no_relabelling():
    first, later = scan(visit="bl"), scan("P1", "AD", "m24", "b.nii", "b")
    assert relabelled([first], [first, later]) == set()
    assert relabelled([first], [later]) == set()
    assert relabelled([first, later], [replace(later, visit="bl")]) == set()
    assert relabelled([scan()], [replace(first, source="moved.nii", digest="other"), later]) == set()


@pytest.mark.parametrize("seed", range(20))
def test_exactly_the_edited_subjects_are_found_whatever_else_changed(seed):
    draw = random.Random(seed)
    before = [
        scan(f"P{n}", draw.choice(["MCI", "NC"]), f"m{12 * visit}", f"{n}-{visit}.nii", f"{n}-{visit}")
        for n in range(20)
        for visit in range(draw.randint(1, 3))
    ]
    kept = draw.sample(before, len(before) - 5)
    edited = draw.sample(kept, 4)
    after = [
        replace(
            each,
            diagnosis="AD" if each in edited else each.diagnosis,
            digest=draw.choice(["", "new"]) + each.digest,
            source=draw.choice(["", "moved/"]) + each.source,
        )
        for each in kept
    ]
    assert relabelled(before, after) == {each.subject for each in edited}
