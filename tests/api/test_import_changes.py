"""An import says what it replaces."""

import shutil

import numpy as np
import pytest

from adtune.cohorts.changes import Changes
from adtune.workspace.files import write_json
from tests.support.study import Study


@pytest.fixture
def study(small_phantom, tmp_path):
    study = Study(small_phantom, tmp_path)
    study.rows = study.rows[::3]
    return study


def test_each_kind_of_change_is_listed_alike_by_a_dry_run_and_an_import(study):
    rows, ids = study.rows, [row["subject"] for row in study.rows]
    first = study.run(rows[1:])
    assert first.changes is None
    write_json(study.workspace / "searches" / "ad_nc" / "search.json", {"cohort": first.fingerprint})
    rows[1]["diagnosis"] = "NC"
    rows[2]["subject"] = "renamed"
    rows[3]["age"] = "99"
    study.rewrite(rows[4], lambda volume: volume**1.1)
    rows[5]["path"] = shutil.move(study.path(rows[5]), study.folder / "moved.nii.gz").name
    expected = Changes(
        replaces=first.fingerprint, unchanged=False, added=[ids[0]], removed=[ids[-1]], relabelled=[ids[1]],
        renamed=[ids[2]], details=[ids[3]], scans=[ids[4]], preparation=False, searches=["ad_nc"],
    )  # fmt: skip
    for dry_run in (True, False):
        assert study.run(rows[:-1], dry_run=dry_run).changes == expected


def test_another_preparation_changes_no_subject(study):
    study.run()
    study.rows[0]["diagnosis"] = "NC"
    for dry_run in (True, False):
        changes = study.run(voxel_size=12, dry_run=dry_run).changes
        assert (changes.preparation, changes.relabelled) == (True, [study.rows[0]["subject"]])
        assert changes.added == changes.removed == changes.scans == []


def test_a_failed_scan_counts_as_added_only_once_it_is_replaced(study):
    whole = study.path(study.rows[0]).read_bytes()
    study.rewrite(study.rows[0], lambda volume: volume * (np.arange(14) < 9))
    assert study.run().subjects == 14
    for dry_run in (True, False):
        assert study.run(dry_run=dry_run).changes.unchanged
    study.path(study.rows[0]).write_bytes(whole)
    for dry_run in (True, False):
        assert study.run(dry_run=dry_run).changes.added == [study.rows[0]["subject"]]
