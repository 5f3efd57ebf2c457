"""An option of ``import`` that cannot take effect is an error, and the same command can be repeated."""

import json
import random
from dataclasses import asdict

import nibabel
import numpy as np
import pytest

from adtune.cli.pairs import parse_mapping
from adtune.cohorts.matching.collection import collect
from adtune.cohorts.matching.selection import Selection
from adtune.cohorts.phantom.generator import Phantom
from adtune.cohorts.records import ScanRecord
from adtune.cohorts.splits.assignment import SplitRule, draw_test_set
from adtune.cohorts.splits.options import with_requirements
from adtune.errors import InputError
from tests.support.study import Study, snapshot


@pytest.fixture
def study(small_phantom, tmp_path):
    return Study(small_phantom, tmp_path)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"seed": 1}, "--seed 1 has nobody to draw, since 45 of 45 subjects have their side"),
        ({"test_fraction": 0.4}, "--test-fraction 0.4 cannot be met.* 3 MCI instead of 6"),
        ({"cv_per_class": 10}, "--cv-per-class 10 cannot be met.* 3 MCI instead of 5"),
    ],
)
def test_a_split_cannot_be_asked_for_once_the_sides_are_settled(study, imported, option, message):
    before = snapshot(imported)
    for dry_run in (True, False):
        with pytest.raises(InputError, match=message):
            study.run(workspace=imported, dry_run=dry_run, **option)
    assert snapshot(imported) == before

    rows = [row | {"split": "train" if number % 5 else "test"} for number, row in enumerate(study.rows)]
    with pytest.raises(InputError, match=message):
        study.run(rows, workspace=study.folder / "new", **option)


def test_a_request_that_is_met_already_is_no_error(study, imported):
    options = {"seed": 0, "cv_per_class": 12, "visits": "baseline", "tracer": "FDG", "skip_unreadable": True}
    assert study.run(workspace=imported, assume_orientation=True, **options).changes.unchanged


def test_a_seed_needs_a_test_set(study):
    with pytest.raises(InputError, match="wholly on one side"):
        study.run(seed=1, test_fraction=0)


def test_the_same_command_works_after_rows_change(study, caplog):
    caplog.set_level("INFO")
    options = {"seed": 7, "cv_per_class": 8, "align": "none"}
    first = study.run(study.rows[2:], **options)
    assert study.run(study.rows[2:], **options).changes.unchanged
    assert len(study.run(**options).changes.added) == 2
    assert "no longer met" not in caplog.text
    trained = next(row for row in study.rows[2:] if row["subject"] not in first.test_subjects)
    trained["diagnosis"] = "NC"
    assert study.run(**options).changes.relabelled == [trained["subject"]]
    assert "--cv-per-class 8 is no longer met exactly" in caplog.text


@pytest.mark.parametrize("seed", range(10))
def test_a_rule_that_drew_a_cohort_stays_valid_however_the_cohort_changes(seed):
    draw = random.Random(seed)
    people = Phantom().subjects(30)
    scans = [
        ScanRecord(s.subject, s.diagnosis, "", s.age, s.sex, s.site, "", "", s.subject, 1) for s in people
    ]
    rule = draw.choice([SplitRule(0.3, None, seed), SplitRule(None, 8, seed)])
    earlier, settled = [], {}
    for size in (60, 60, 62, 90, 70, 90):
        chosen = [scans[index] for index in sorted(draw.sample(range(90), size))]
        draw.shuffle(earlier)
        settled |= draw_test_set(chosen, settled, with_requirements(rule, chosen, earlier, seed_given=True))
        earlier.append([ScanRecord(**asdict(scan) | {"split": settled[scan.subject]}) for scan in chosen])
    other = with_requirements(SplitRule(0.95, None, seed), scans, earlier, seed_given=True)
    with pytest.raises(InputError, match="cannot be met"):
        draw_test_set(scans, settled, other)


def test_frames_need_a_dynamic_scan(study):
    rows = study.rows[:6]
    with pytest.raises(InputError, match="--frames has no effect"):
        study.run(rows, frames="30-60")
    static = study.path(rows[-1]).read_bytes()
    study.rewrite(rows[-1], lambda volume: np.stack([volume, volume], axis=-1))
    times = {"FrameTimesStart": [0, 1800], "FrameDuration": [1800, 1800]}
    (study.folder / rows[-1]["path"].replace(".nii.gz", ".json")).write_text(json.dumps(times))
    assert study.run(rows, frames="30-60").scans == 6
    study.path(rows[-1]).write_bytes(static)
    assert study.run(rows, frames="30-60").changes.unchanged


def test_a_template_needs_scans_that_are_aligned_to_it(study):
    template = study.path(study.rows[-1])
    rows = study.rows[:6]
    for row in rows:
        nibabel.load(study.path(row)).slicer[:, :, 4:10].to_filename(study.path(row))
    with pytest.raises(InputError, match=r"--template .* has no effect"):
        study.run(rows, template=template)
    with pytest.raises(InputError, match="--voxel-size needs"):
        study.run(rows, voxel_size=4)
    assert study.run(rows).alignment == "none"


LISTED = "id,dx,path,centre\na,AD,a.nii,X\nb,MCI to Dementia,b.nii,X\nb,MCI to Dementia,c.nii,X\n"
VISITS = "id,dx,visit,date\nP1,AD,bl,2007-01-21\n"


def collected(folder, text, images=None, **options):
    (folder / "P1_bl_2007-01-01.nii").touch()
    (folder / "t.csv").write_text(text)
    return collect([folder / "t.csv"], images, Selection(**options)).scans


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (LISTED, {"labels": {"SMC": "NC"}}, "--label SMC=NC has no effect"),
        (LISTED, {"labels": {"AD": "NC", "ad": "MCI"}}, "two meanings"),
        (LISTED, {"where": {"centre": [""]}}, "no row has centre=\\."),
        (LISTED, {"exclude": ["a.nii", "run-2"]}, "--exclude run-2 has no effect"),
        (VISITS, {"exclude": ["run-2"]}, "--exclude run-2 has no effect"),
        (LISTED, {"max_days": 30}, "--max-days 30 has no effect"),
        (VISITS, {"max_days": 10}, "--max-days 10 has no effect"),
        (LISTED, {"visits": "baseline"}, "cannot choose among the scans of b"),
        (LISTED, {"tracer": ""}, "--tracer is empty"),
        (LISTED, {"tracer": "PIB"}, "no PIB scans"),
        (
            "id,dx,when,days_to_visit\nP1,AD,bl,0\n",
            {"columns": {"visit": "when"}},
            "--column visit=when has no",
        ),
    ],
)
def test_a_table_option_without_effect(tmp_path, text, options, message):
    with pytest.raises(InputError, match=message):
        collected(tmp_path, text, **options)


@pytest.mark.parametrize(
    ("text", "options", "diagnoses"),
    [
        (LISTED, {"labels": {"dementia": "MCI"}, "visits": "all"}, ["AD", "MCI", "MCI"]),
        (VISITS, {"max_days": 30}, ["AD"]),
        (VISITS.replace("bl", ""), {"max_days": 30}, ["AD"]),
    ],
)
def test_a_table_option_that_applies_or_is_met(tmp_path, text, options, diagnoses):
    assert [scan.diagnosis for scan in collected(tmp_path, text, **options)] == diagnoses


def test_images_must_hold_a_scan_of_a_table_with_full_paths(tmp_path):
    (tmp_path / "other").mkdir()
    text = f"id,dx,path\na,AD,{tmp_path / 'a.nii'}\n"
    assert collected(tmp_path, text, tmp_path)
    with pytest.raises(InputError, match=r"--images .* has no effect"):
        collected(tmp_path, text, tmp_path / "other")


def test_a_name_is_given_one_meaning():
    assert parse_mapping("--label", ["SMC=NC", "SMC=NC"]) == {"SMC": "NC"}
    with pytest.raises(InputError, match="both SMC=NC and SMC=MCI"):
        parse_mapping("--label", ["SMC=NC", "SMC=MCI"])
