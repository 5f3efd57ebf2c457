"""Whole imports, on small phantoms."""

import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
from matplotlib.image import imread

import adtune
from adtune.cohorts.preparation.steps import Preparation
from adtune.cohorts.preparation.storage import load_preparation, save_preparation
from adtune.errors import InputError
from adtune.workspace.cohorts.scan_cache import importing
from adtune.workspace.cohorts.store import load_cohort
from adtune.workspace.root import find_workspace
from tests.support.downloads import native_grid, scatter
from tests.support.study import Study, snapshot


@pytest.fixture
def study(small_phantom, tmp_path):
    return Study(small_phantom, tmp_path)


def test_a_plain_table(study, tmp_path):
    before = snapshot(study.folder)
    result = adtune.import_cohort(study.folder / "cohort.csv", workspace=study.workspace)
    assert (result.subjects, result.scans, len(result.test_subjects)) == (45, 45, 9)
    assert (result.classes, result.skipped, result.flagged) == ({"AD": 15, "MCI": 15, "NC": 15}, [], [])
    assert (result.synthetic, result.alignment, result.shape) == (True, "resample", (16, 19, 14))
    assert snapshot(study.folder) == before

    cohort = study.stored()
    save_preparation(cohort.preparation, tmp_path / "exported")
    preparation = load_preparation(tmp_path / "exported")
    for record in cohort.scans[:3]:
        prepared = preparation.prepare(Path(record.source))
        np.testing.assert_array_equal(prepared.volume, cohort.read(record))
        np.testing.assert_array_equal(prepared.signature, cohort.signatures([record])[0])


def test_a_phantom_is_recognised_by_its_files_alone(study):
    assert study.run(
        [{key: row[key] for key in ("subject", "diagnosis", "path")} for row in study.rows]
    ).synthetic


def test_adni_bids_and_a_plain_table_give_the_same_cohort(study, tmp_path):
    plain, adni, bids = [], [], []
    for number, row in enumerate(study.rows, start=1):
        site = f"{ord(row['site']):03}"
        ptid, participant = f"{site}_S_{number:04}", f"sub-ADNI{site}S{number:04}"
        common = {"age": row["age"], "sex": row["sex"]}
        label = row["diagnosis"].replace("NC", "CN")
        plain.append({"subject": ptid, "diagnosis": row["diagnosis"], "path": row["path"]} | common)
        adni.append({"Image ID": number, "Subject ID": ptid, "Research Group": label, "Visit": "bl"} | common)
        bids.append({"participant_id": participant, "session_id": "ses-M000", "diagnosis": label} | common)
        for name in (
            f"ADNI/{ptid}/Coreg,_Avg/2007-03-12_16_16_23.0/I{number}/ADNI_{ptid}_PT_S9_I{number}.nii.gz",
            f"bids/{participant}/ses-M00/pet/{participant}_ses-M00_trc-18FFDG_pet.nii.gz",
        ):
            (tmp_path / name).parent.mkdir(parents=True)
            shutil.copy(study.path(row), tmp_path / name)
    results = [
        adtune.import_cohort(study.table(rows[::step], name), images=images, workspace=tmp_path / name)
        for rows, step, name, images in (
            (plain, 1, "plain.csv", None),
            (adni, -1, "adni.csv", tmp_path / "ADNI"),
            (bids, 1, "bids.tsv", tmp_path / "bids"),
        )
    ]
    assert results[0].subjects == 45
    assert len({(result.fingerprint, *result.test_subjects) for result in results}) == 1


def test_nobody_crosses_the_test_line(study):
    first = study.run(study.rows[:30])
    sealed = set(first.test_subjects)
    unsealed = {row["subject"] for row in study.rows[:30]} - sealed
    study.run(study.rows[30:])
    back = study.run()
    assert sealed <= set(back.test_subjects)
    assert not unsealed & set(back.test_subjects)

    renamed = [study.disguised(row, f"new{number}") for number, row in enumerate(study.rows)]
    again = study.run(renamed, voxel_size=12, reference="cerebellum")
    expected = {
        f"new{number}" for number, row in enumerate(study.rows) if row["subject"] in back.test_subjects
    }
    assert set(again.test_subjects) == expected
    assert len(study.stored(first.fingerprint).scans) == 30


def test_a_split_column_is_obeyed_but_cannot_move_anyone(study):
    rows = [row | {"split": "Test" if number < 4 else "train"} for number, row in enumerate(study.rows)]
    assert study.run(rows).test_subjects == [row["subject"] for row in rows[:4]]
    rows[0]["split"] = "train"
    with pytest.raises(InputError, match="an earlier import put them in the test set"):
        study.run(rows)


def test_all_problems_come_together_and_the_workspace_is_left_as_it_was(study):
    study.run(study.rows[:20])
    before = snapshot(study.workspace)
    study.path(study.rows[30]).unlink()
    study.path(study.rows[31]).write_bytes(study.path(study.rows[31]).read_bytes()[:2000])
    study.rows[32]["age"] = "old"
    rows = [*study.rows, study.disguised(study.rows[33], "twin")]
    with pytest.raises(InputError, match="4 problems") as refusal:
        study.run(rows)
    for cause in ("no such file", "shorter than", "row 34: the age", "under two subjects, twin and"):
        assert cause in str(refusal.value)
    assert snapshot(study.workspace) == before

    with pytest.raises(InputError):
        study.run(rows, workspace=study.folder / "new" / "workspace")
    assert not (study.folder / "new").exists()
    assert len(study.run(study.rows[:32], skip_unreadable=True).skipped) == 2


def test_a_copy_on_a_padded_grid_is_refused_and_a_subjects_own_is_dropped_only_if_exact(study):
    original = study.rows[0]
    copy = original | {"path": "copy.nii"}
    image = nibabel.load(study.path(original))
    affine = image.affine @ nibabel.affines.from_matvec(np.eye(3), [-3, -3, -3])
    nibabel.Nifti1Image(np.pad(image.get_fdata(), 3), affine).to_filename(study.path(copy))
    with pytest.raises(InputError, match="under two subjects"):
        study.run([*study.rows, copy | {"subject": "twin"}])
    assert study.run([*study.rows, copy]).scans == 45
    study.rewrite(copy, lambda volume: volume**1.02)
    assert study.run([*study.rows, copy]).scans == 46


def test_an_interrupted_import_continues_and_only_changes_are_redone(study, monkeypatch):
    done, apply = [], Preparation.prepare
    stop_at = study.path(study.rows[20])

    def counted(preparation, path):
        if path == stop_at:
            raise KeyboardInterrupt
        done.append(path)
        return apply(preparation, path)

    monkeypatch.setattr(Preparation, "prepare", counted)
    with pytest.raises(KeyboardInterrupt):
        study.run()
    with pytest.raises(InputError, match="no cohort yet"):
        study.stored()
    stop_at = None
    first = study.run()
    assert len(done) == 45
    assert study.run().fingerprint == first.fingerprint
    study.rewrite(study.rows[3], lambda volume: volume**1.1)
    assert study.run().fingerprint != first.fingerprint
    assert done[45:] == [study.path(study.rows[3])]


def test_a_dry_run_writes_nothing(study):
    planned = study.run(dry_run=True)
    assert not study.workspace.exists()
    assert planned.test_subjects == study.run().test_subjects


def test_one_import_at_a_time(study):
    with importing(find_workspace(study.workspace)), pytest.raises(InputError, match="Another import"):
        study.run()


def test_failed_scans_are_left_out_listed_and_refused_later(study):
    noise = np.random.default_rng(0).random((16, 19, 14))
    faults = [np.zeros_like, lambda volume: volume * (np.arange(14) < 9), lambda volume: noise]
    for row, fault in zip(study.rows, faults, strict=False):
        study.rewrite(row, fault)
    result = study.run()
    failed = {str(study.path(row)) for row in study.rows[:3]}
    assert {note.source for note in result.flagged} == {note.source for note in result.skipped} == failed
    assert result.subjects == 42
    assert "cut off" in next(
        note.reason for note in result.flagged if note.source == str(study.path(study.rows[1]))
    )
    for path in failed:
        with pytest.raises(InputError, match=path):
            study.stored().preparation.prepare(Path(path))


def test_the_contact_sheet_puts_the_worst_first(study):
    study.rewrite(study.rows[9], lambda volume: np.roll(volume, 2, axis=1))
    study.run(align="none")
    result = adtune.cohort(sheet_scans=5, workspace=study.workspace)
    assert next(iter(result.quality)) == str(study.path(study.rows[9])) == result.skipped[0].source
    picture = imread(result.contact_sheet)
    tomato = np.isclose(picture[..., :3], [1, 0.39, 0.28], atol=0.02).all(axis=-1)
    assert 0 < np.nonzero(tomato)[1].max() < picture.shape[1] / 5


@pytest.mark.parametrize("voxel_mm", [10, 1])
def test_brains_that_share_a_grid_but_do_not_line_up_are_refused(study, voxel_mm):
    random = np.random.default_rng(0)
    for row in study.rows:
        shift = random.integers(-2, 3, 3)
        study.rewrite(row, lambda v, shift=shift: np.roll(v, shift, (0, 1, 2)), np.diag([voxel_mm] * 3 + [1]))
    with pytest.raises(InputError, match="do not line up"):
        study.run(align="none" if voxel_mm == 10 else "auto")
    assert not study.workspace.exists()


def test_analyze_without_orientation_is_taken_only_if_all_scans_are_alike(study, caplog):
    caplog.set_level("INFO")
    bare = []
    for row in study.rows[:8]:
        bare.append(row | {"path": row["path"].replace(".nii.gz", ".hdr")})
        volume = nibabel.load(study.path(row)).get_fdata()[::-1]
        nibabel.AnalyzeImage(volume, np.diag([-1, 1, 1, 1])).to_filename(study.path(bare[-1]))
    with pytest.raises(InputError, match="left cannot be told from right"):
        study.run([bare[0], *study.rows[1:]])
    assert study.run(bare).subjects == 8
    assert "8 scans have no orientation" in caplog.text


def test_a_scattered_phantom_keeps_its_signal(tmp_path):
    made = adtune.phantom(tmp_path / "mni", per_class={"AD": 5, "NC": 5}, voxel_size=4)
    tables = {"original": made.table, "scattered": scatter(made.table, tmp_path / "native", native_grid(4))}
    regions = nibabel.load(made.regions).get_fdata()
    uptake, results = [], []
    for name, table in tables.items():
        results.append(adtune.import_cohort(table, workspace=tmp_path / name))
        cohort = load_cohort(find_workspace(tmp_path / name))
        uptake.append([np.average(cohort.read(scan), weights=regions) for scan in cohort.scans])
    assert [result.alignment for result in results] == ["resample", "register"]
    assert results[0].test_subjects == results[1].test_subjects
    assert np.corrcoef(uptake)[0, 1] > 0.97


def test_the_oasis_slabs_stay_on_their_grid_and_are_all_kept(shared_data, tmp_path):
    result = adtune.import_cohort(
        shared_data / "oasis1-slab" / "cohort.csv", workspace=tmp_path / "workspace"
    )
    assert (result.classes, result.skipped) == ({"AD": 30, "MCI": 70, "NC": 100}, [])
    assert (result.shape, result.alignment, result.synthetic) == ((64, 64, 32), "none", False)


def test_every_shared_file_is_prepared_or_named_with_a_cause(shared_data, imported_once):
    preparation = load_cohort(find_workspace(imported_once)).preparation
    files = [path for path in shared_data.rglob("*") if path.is_file() and "scans" not in path.parts]
    accepted = set()
    for path in [*files, shared_data / "oasis1-slab" / "scans" / "OAS1_0001.nii.gz"]:
        try:
            preparation.prepare(path)
            accepted.add(path.name)
        except InputError as error:
            assert str(error).startswith(f"{path}: ")
    real = {f"TEMPLATE_FDGPET_100.{suffix}" for suffix in ("nii", "hdr", "img")}
    assert accepted - {"TEMPLATE_FDGPET_100.mat"} == real | {
        "CN_PET_TEMPLATE.nii.gz",
        "R1.mni305.2mm.sm6.nii.gz",
    }


def test_a_class_is_not_lost_to_quality_control(study):
    ill = [row for row in study.rows if row["diagnosis"] == "AD"]
    for row in ill[:10]:
        study.rewrite(row, lambda volume: volume * (np.arange(14) < 9))
    with pytest.raises(InputError, match="10 of the 15 AD scans fail"):
        study.run(align="none")


def test_an_impossible_split_is_refused_before_any_scan_is_prepared(study, monkeypatch):
    monkeypatch.delattr(Preparation, "prepare")
    with pytest.raises(InputError, match="AD has only 15 subjects"):
        study.run(cv_per_class=90)


@pytest.mark.parametrize(("path", "cause"), [("x" * 300, "cannot be reached"), ("/", "no DICOM files")])
def test_a_path_that_can_be_no_file_is_named(study, path, cause):
    with pytest.raises(InputError, match=cause):
        study.run([study.rows[0] | {"path": path}])


def test_a_scan_given_as_the_table_is_named(study):
    with pytest.raises(InputError, match="is not text"):
        adtune.import_cohort(study.path(study.rows[0]), workspace=study.workspace)


def in_unit(path, unit, per_mm):
    image = nibabel.load(path)
    scaled = np.diag([per_mm, per_mm, per_mm, 1]) @ image.affine
    changed = nibabel.Nifti1Image(image.get_fdata(dtype=np.float32), scaled)
    changed.header.set_xyzt_units(unit)
    changed.to_filename(path)


def test_scans_in_metres_or_microns_join_the_others(study):
    in_unit(study.path(study.rows[0]), "meter", 0.001)
    in_unit(study.path(study.rows[1]), "micron", 1000)
    result = study.run()
    assert (result.scans, result.skipped, result.flagged) == (45, [], [])


def test_a_cohort_whose_grid_is_in_metres_takes_scans_that_say_so(study):
    for row in study.rows:
        in_unit(study.path(row), "unknown", 0.001)
    study.run()
    cohort = study.stored()
    record = cohort.scans[0]
    in_unit(record.source, "meter", 1)
    prepared = cohort.preparation.prepare(Path(record.source))
    np.testing.assert_array_equal(prepared.volume, cohort.read(record))
    np.testing.assert_array_equal(prepared.to_source(prepared.volume).get_fdata(), prepared.volume)


def test_a_template_and_a_mask_may_be_below_the_home_folder(study, monkeypatch):
    monkeypatch.setenv("HOME", str(study.folder))
    options = {"template": f"~/{study.rows[0]['path']}", "reference": "~/planted-regions.nii.gz"}
    assert "the given mask" in study.run(study.rows[1:], dry_run=True, **options).preparation
