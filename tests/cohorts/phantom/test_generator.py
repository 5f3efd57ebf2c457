import numpy as np
import pytest
from sklearn.linear_model import RidgeCV
from sklearn.metrics import roc_auc_score

from adtune.api.phantom import phantom as write_phantom
from adtune.cohorts.io.scans import read_scan
from adtune.cohorts.phantom.generator import Phantom
from adtune.errors import InputError


def severities(phantom, per_class):
    subjects = phantom.subjects(per_class)
    return {
        name: np.array([s.severity for s in subjects if s.diagnosis == name]) for name in ("AD", "MCI", "NC")
    }


def test_the_default_grid_is_the_papers():
    grid = Phantom().grid
    assert grid.shape == (79, 95, 69)
    assert grid.affine[:3].tolist() == [[2, 0, 0, -78], [0, 2, 0, -112], [0, 0, 2, -50]]


@pytest.mark.parametrize(("effect", "patients", "best"), [(1, "AD", 0.9), (1, "MCI", 0.7), (0, "AD", 0.5)])
def test_the_ideal_observer_reaches_the_stated_accuracy(effect, patients, best):
    phantom = Phantom(effect=effect)
    scores = severities(phantom, 1500)
    threshold = (scores[patients].mean() + scores["NC"].mean()) / 2
    accuracy = (np.mean(scores[patients] > threshold) + np.mean(scores["NC"] <= threshold)) / 2
    assert accuracy == pytest.approx(best, abs=0.025)
    assert phantom.best_accuracy(patients, "NC") == pytest.approx(best)


@pytest.mark.parametrize("pattern", [0, 3])
def test_a_linear_model_nearly_matches_the_ideal_observer(pattern):
    phantom = Phantom(voxel_size=10, pattern=pattern)
    subjects = phantom.subjects({"AD": 150, "NC": 150})
    scans = np.array([(scan := phantom.scan(subject).ravel()) / scan.mean() for subject in subjects])
    ill = np.array([subject.diagnosis == "AD" for subject in subjects])
    model = RidgeCV(alphas=[1, 10, 100]).fit(scans[:150], ill[:150])
    ideal = roc_auc_score(ill[150:], [subject.severity for subject in subjects[150:]])
    assert roc_auc_score(ill[150:], model.predict(scans[150:])) > ideal - 0.05
    assert np.corrcoef(model.coef_, phantom.regions.ravel())[0, 1] < -0.3


def test_another_pattern_lies_elsewhere():
    usual, other = (Phantom(voxel_size=10, pattern=pattern).regions.ravel() for pattern in (0, 3))
    assert np.corrcoef(usual, other)[0, 1] < 0.6


def test_files_hold_the_generators_scans_and_say_that_they_are_synthetic(small_phantom):
    phantom = Phantom(effect=4, voxel_size=10)
    subject = phantom.subjects(15)[7]
    scan = read_scan(small_phantom / "scans" / f"{subject.subject}.nii.gz")
    np.testing.assert_allclose(scan.volume, phantom.scan(subject), atol=scan.volume.max() / 4000)
    assert scan.synthetic


def test_a_users_folder_is_never_written_to(tmp_path):
    (tmp_path / "cohort.csv").write_text("mine")
    with pytest.raises(InputError, match="already holds other files"):
        write_phantom(tmp_path, per_class=1, voxel_size=10)
    assert (tmp_path / "cohort.csv").read_text("utf-8") == "mine"


@pytest.mark.parametrize("options", [{"per_class": 0}, {"effect": -1}, {"voxel_size": 0}, {"seed": -1}])
def test_impossible_options_are_refused(tmp_path, options):
    with pytest.raises(InputError, match="must"):
        write_phantom(tmp_path / "new", **options)
    assert not (tmp_path / "new").exists()


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


TINY = {"per_class": 2, "voxel_size": 10}


@pytest.mark.parametrize("edited", ["cohort.csv", "scans/SYN0N00003.nii.gz"])
def test_the_same_phantom_is_written_again_but_an_edit_is_undone_only_by_force(tmp_path, edited):
    write_phantom(tmp_path, **TINY)
    original = files_in(tmp_path)
    write_phantom(tmp_path, **TINY)
    with (tmp_path / edited).open("ab") as file:
        file.write(b"mine")
    before = files_in(tmp_path)
    with pytest.raises(InputError, match=f"{edited} exists already"):
        write_phantom(tmp_path, **TINY)
    assert files_in(tmp_path) == before
    write_phantom(tmp_path, **TINY, force=True)
    assert files_in(tmp_path) == original


@pytest.mark.parametrize("other", [{"seed": 1}, {"per_class": 1}, {"voxel_size": 12}])
def test_another_phantom_needs_force_and_then_leaves_no_stale_scan(tmp_path, other):
    folder, fresh = tmp_path / "used", tmp_path / "fresh"
    for each, options in ((folder, TINY), (fresh, TINY | other)):
        write_phantom(each, **options)
        (each / "scans" / "mine.nii.gz").write_text("mine")
    before = files_in(folder)
    with pytest.raises(InputError, match="--force"):
        write_phantom(folder, **TINY | other)
    assert files_in(folder) == before
    write_phantom(folder, **TINY | other, force=True)
    assert files_in(folder) == files_in(fresh)


def test_an_interrupted_phantom_leaves_the_earlier_one_whole(tmp_path, monkeypatch):
    write_phantom(tmp_path, **TINY)
    before, scan = files_in(tmp_path), Phantom.scan

    def scan_until_interrupted(phantom, subject):
        if subject.number == 5:
            raise KeyboardInterrupt
        return scan(phantom, subject)

    monkeypatch.setattr(Phantom, "scan", scan_until_interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_phantom(tmp_path, **TINY, effect=2, force=True)
    assert files_in(tmp_path) == before
