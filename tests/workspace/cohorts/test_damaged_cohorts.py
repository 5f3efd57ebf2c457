"""Missing and damaged files of a workspace's cohorts: each is named, and its remedy works."""

import json
import os
import random
import re
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import adtune
from adtune.errors import InputError
from adtune.workspace.arrays import read_array, read_arrays
from adtune.workspace.cohorts.store import load_cohorts
from adtune.workspace.files import DamagedFile, reading, write_json
from adtune.workspace.openings import Opening
from adtune.workspace.root import find_workspace, open_workspace
from tests.support.study import Study, snapshot


def garble(path):
    content = bytearray(path.read_bytes())
    middle = len(content) // 2
    content[middle : middle + 8] = b"\x7f\xfe" * 4
    path.write_bytes(content)


def reshape(path):
    if path.suffix == ".json":
        path.write_text(json.dumps(dict.fromkeys(json.loads(path.read_bytes()), 7.5)))
    else:
        (np.save if path.suffix == ".npy" else np.savez)(path, np.ones(3, np.float32))


DAMAGES = {
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "empty": lambda path: os.truncate(path, 0),
    "garbled": garble,
    "wrong shape": reshape,
    "a list": lambda path: path.write_text("[]"),
    "missing": Path.unlink,
}
FILES = [
    "workspace.json",
    "cohorts/current.json",
    *(
        f"cohorts/*/{name}"
        for name in ("cohort.json", "signatures.npy", "preparation.json", "preparation.npz")
    ),
    "scans/*.npy",
]


@pytest.fixture
def study(small_phantom, tmp_path):
    study = Study(small_phantom, tmp_path)
    study.rows = study.rows[:6] + study.rows[-6:]
    study.options = {"seed": 3, "test_fraction": 0.5, "align": "none"}
    return study


def read_everything(study):
    load_cohorts(open_workspace(study.workspace))
    cohort = study.stored()
    return cohort.preparation.digest, [cohort.read(scan).tobytes() for scan in cohort.scans]


def as_version_0_2(study):
    """It kept no list of cohorts."""
    write_json(study.workspace / "workspace.json", {"format": 1})


@pytest.mark.parametrize("pattern", FILES)
def test_a_damaged_file_is_named_and_the_same_import_restores_it(study, pattern):
    first, before = study.run(**study.options), read_everything(study)
    path = min(study.workspace.glob(pattern))
    for damage in DAMAGES.values():
        damage(path)
        with pytest.raises(DamagedFile, match=rf"{re.escape(str(path))} is (missing|damaged)\..*epeat"):
            read_everything(study)
        again = study.run(**study.options)
        assert (again.fingerprint, again.test_subjects) == (first.fingerprint, first.test_subjects)
        assert read_everything(study) == before


def test_the_cache_is_rebuilt(study):
    first = study.run(**study.options)
    entries = sorted(study.workspace.glob("imports/*"))
    for entry, damage in zip(entries, [*DAMAGES.values()] * 4, strict=True):
        damage(entry)
    assert study.run(dry_run=True, **study.options).test_subjects == first.test_subjects
    assert study.run(**study.options).fingerprint == first.fingerprint
    assert all({"view", "digest"} & set(read_arrays(entry)) for entry in entries)


@pytest.mark.parametrize(("save", "read"), [(np.save, read_array), (np.savez, read_arrays)])
def test_no_changed_byte_of_an_array_gives_a_traceback(tmp_path, save, read):
    path, draw, named = tmp_path / "array", random.Random(0), 0
    with path.open("wb") as file:
        save(file, np.ones((2, 3), np.float32))
    whole = path.read_bytes()
    for position in list(range(len(whole))) * 4:
        path.write_bytes(whole[:position] + draw.randbytes(1) + whole[position + 1 :])
        try:
            with reading(path):
                read(path)
        except DamagedFile:
            named += 1
    assert named > len(whole)


def test_a_workspace_without_its_marker_is_no_empty_folder(study):
    study.run(**study.options)
    (study.workspace / "workspace.json").unlink()
    for command in (adtune.demo, adtune.status):
        with pytest.raises(InputError, match=r"workspace\.json is missing"):
            command(workspace=study.workspace)
    assert not find_workspace(study.folder).exists()


def add_search(study, cohort):
    write_json(study.workspace / "searches" / "first" / "search.json", {"cohort": cohort.fingerprint})


@pytest.mark.parametrize(
    ("lost", "old", "searched"),
    [
        ("cohorts/{}/cohort.json", False, False),
        ("cohorts/{}/signatures.npy", False, False),
        ("cohorts/{}", False, False),
        ("cohorts", False, False),
        ("cohorts/{}/cohort.json", True, False),
        ("cohorts/{}", True, True),
        ("cohorts", True, True),
    ],
)
def test_no_import_can_move_the_subjects_of_a_lost_cohort(study, lost, old, searched):
    first = study.run(**study.options)
    others = study.rows[3:9]
    second = study.run(others, align="none")
    if old:
        as_version_0_2(study)
    if searched:
        add_search(study, first)
    path = study.workspace / lost.format(first.fingerprint)
    shutil.rmtree(path) if path.is_dir() else path.unlink()

    before = snapshot(study.workspace)
    for dry_run in (True, False):
        with pytest.raises(DamagedFile, match=rf"{first.fingerprint}.* is missing.*into training"):
            study.run(align="none", dry_run=dry_run)
    assert snapshot(study.workspace) == before

    assert study.run(**study.options).test_subjects == first.test_subjects
    assert study.run(others, align="none").fingerprint == second.fingerprint
    assert study.run(align="none").test_subjects == first.test_subjects


@pytest.mark.parametrize("evidence", ["current", "opening"])
def test_other_traces_of_a_lost_cohort_of_version_0_2(study, evidence):
    first = study.run(**study.options)
    as_version_0_2(study)
    if evidence == "opening":
        Opening(open_workspace(study.workspace), "evaluate", []).record_subjects(first.test_subjects)
    path = study.workspace / "cohorts" / (first.fingerprint if evidence == "current" else "")
    backup = shutil.move(path, study.folder / "backup")
    with pytest.raises(DamagedFile, match=r"is missing.*into training"):
        study.run(align="none")
    shutil.move(backup, path)
    assert study.run(align="none").test_subjects == first.test_subjects


@pytest.mark.parametrize("is_first", [True, False])
def test_what_a_crash_of_version_0_2_left_is_no_lost_cohort(study, is_first):
    if not is_first:
        study.run(study.rows[:4], align="none")
    elsewhere = study.folder / "elsewhere"
    crashed = study.run(study.rows[4:], workspace=elsewhere, align="none").fingerprint
    left = shutil.copytree(elsewhere / "cohorts" / crashed, study.workspace / "cohorts" / crashed)
    (left / "cohort.json").unlink()
    as_version_0_2(study)
    for rows in (study.rows[:6], study.rows):
        assert study.run(rows, align="none").subjects == len(rows)


def test_a_crash_of_version_0_2_that_a_later_import_made_up_for(study):
    crashed = study.run(study.rows[:8], align="none").fingerprint
    last = study.run(align="none")
    (study.workspace / "cohorts" / crashed / "cohort.json").unlink()
    as_version_0_2(study)
    assert study.run(align="none").fingerprint == last.fingerprint


@pytest.mark.parametrize("is_first", [True, False])
def test_a_crash_at_any_step_of_saving_leaves_a_workspace_that_imports(study, monkeypatch, is_first):
    study.run(**study.options, workspace=study.folder / "cached")
    start = shutil.copytree(
        study.folder / "cached", study.folder / "start", ignore=lambda *_: ["cohorts", "workspace.json"]
    )
    if not is_first:
        study.run(study.rows[:4], align="none", workspace=start)

    def crashing(move):
        def moved(path, target):
            if next(steps) == step:
                raise KeyboardInterrupt
            return move(path, target)

        return moved

    for step in range(20):
        workspace, steps, done = shutil.copytree(start, study.folder / f"step-{step}"), iter(range(99)), None
        with monkeypatch.context() as patcher, suppress(KeyboardInterrupt):
            for name in ("replace", "rename"):
                patcher.setattr(Path, name, crashing(getattr(Path, name)))
            done = study.run(align="none", workspace=workspace)
        assert study.run(study.rows[1:], align="none", workspace=workspace).subjects == 11
        if done:
            break
    assert 4 < step < 19
