import nibabel
import numpy as np
import pytest
from safetensors.torch import save_file

import adtune
from adtune.inference.relevance import mean_relevance
from adtune.tasks import TASKS
from adtune.workspace.cohorts.store import load_cohort
from adtune.workspace.root import open_workspace
from tests.support.planted_regions import concentration


def test_relevance_lies_in_the_planted_regions_and_not_for_random_weights(train, tmp_path):
    phantom = adtune.phantom(tmp_path / "scans", per_class={"AD": 25, "NC": 25}, effect=3, voxel_size=6)
    adtune.import_cohort(phantom.table, workspace=tmp_path / "workspace")
    home = open_workspace(tmp_path / "workspace")
    regions = nibabel.load(phantom.regions).get_fdata()
    network = {"depth": 3, "feature_maps": 8, "normalisation": "scalar"}

    learned = mean_relevance(home, train(home.root, "learned", **network))
    random = mean_relevance(home, train(home.root, "random", **network, learning_rate=1e-8, epochs=1))

    assert min(concentration(learned, regions)) > 1.8
    assert max(concentration(random, regions)) < 1.3
    assert np.vdot(learned.maps[0], regions) < 0 < np.vdot(learned.maps[1], regions)  # Less uptake means AD.


def test_a_scans_map_lies_in_the_space_of_its_file(trained, people, disguised, tmp_path):
    source = people["test"].scans[0].source
    scans = [source, disguised(source)]
    result = adtune.explain(scans, out=tmp_path / "maps", workspace=trained)
    maps = [nibabel.load(each.map) for each in result.scans]
    for found, scan in zip(maps, map(nibabel.load, scans), strict=True):
        assert found.shape == scan.shape and np.allclose(found.affine, scan.affine)
    plain, turned = (nibabel.as_closest_canonical(each).get_fdata() for each in maps)
    assert np.corrcoef(plain.ravel(), turned.ravel())[0, 1] > 0.999
    assert list(result.mean.maps) == ["AD", "NC"]
    assert all(each.picture.read_bytes().startswith(b"\x89PNG") for each in (*result.scans, result.mean))
    assert adtune.evaluate(workspace=trained).openings == 2


def test_the_mean_maps_of_a_2d_model_read_no_test_scan(imported, train):
    home = open_workspace(imported)
    cohort = load_cohort(home)
    for scan in cohort.task(TASKS["ad_mci_nc"], "test").scans:
        cohort.path(scan).unlink()
    ledger = train(imported, "slices", "ad_mci_nc", model="cnn2d", slice_step=4, batch_size=32, epochs=1)
    maps = mean_relevance(home, ledger).maps
    assert maps.shape == (3, *cohort.shape) and all(each.any() for each in maps)


def test_an_exported_model_explains_scans_that_share_a_name(trained, people, tmp_path):
    model = adtune.export(tmp_path / "model", workspace=trained).path
    options = {"model": model, "out": tmp_path / "maps", "workspace": tmp_path / "absent"}
    result = adtune.explain([people["cv"].scans[0].source] * 2, **options)
    assert len({each.map for each in result.scans}) == 2 and result.mean is None
    with pytest.raises(adtune.InputError, match="Give a scan"):
        adtune.explain(**options)


def test_a_transfer_model_is_exported_whole_and_explains_a_scan(imported, train, people, tmp_path):
    timm = pytest.importorskip("timm")
    backbone = tmp_path / "private-name.safetensors"
    save_file(timm.create_model("test_resnet").state_dict(), backbone)
    transfer = {"model": "transfer", "backbone": "test_resnet", "weights": str(backbone)}
    train(imported, **transfer, slice_step=4, batch_size=32, epochs=1)
    backbone.unlink()
    model = adtune.export(tmp_path / "model", workspace=imported).path
    assert "private-name" not in (model / "model.json").read_text("utf-8")
    result = adtune.explain(people["cv"].scans[0].source, model=model, out=tmp_path, workspace=imported)
    assert nibabel.load(result.scans[0].map).get_fdata().any()
