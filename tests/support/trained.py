"""Workspaces with really trained searches, made without Ray. As in conftest.py, imports are inside."""

import csv
import shutil
import time
from dataclasses import replace

import numpy as np
import pytest

SMALL_NETWORK = {
    "filter": "gaussian",
    "normalisation": "image",
    "feature_maps": 4,
    "depth": 2,
    "dense": "none",
    "learning_rate": 0.003,
    "batch_size": 4,
    "epochs": 6,
}


@pytest.fixture(scope="session")
def train():
    from adtune.metrics import by_subject, score
    from adtune.models.backbone import fetch_backbone
    from adtune.preprocessing.filters import apply_filter
    from adtune.settings import Settings
    from adtune.tasks import TASKS
    from adtune.tracking.mlflow.destination import OFF, save_destination
    from adtune.training.data.fold_data import FoldData
    from adtune.training.trainer import Trainer
    from adtune.tuning.search.continuing import new_record
    from adtune.tuning.space.files import load_space
    from adtune.workspace.cohorts.store import load_cohort
    from adtune.workspace.root import open_workspace
    from adtune.workspace.searches.ledger import search_folder, write_ledger
    from adtune.workspace.searches.records import TrialRecord

    def add_trial(workspace, name="ad_nc", task="ad_nc", **changes):
        """Train one more trial of the search, which is started if need be. Returns its ledger."""
        home = open_workspace(workspace)
        cohort = load_cohort(home)
        search = new_record(
            name, cohort, TASKS[task], load_space("quick", task), metric="auc", seed=0, prune=False
        )
        ledger = write_ledger(search_folder(home, name), replace(search, last_run=time.time()))
        save_destination(ledger, OFF)
        params = SMALL_NETWORK | changes
        settings, people = Settings.from_params(params), cohort.task(TASKS[task], "cv")
        scans = np.array([apply_filter(cohort.read(scan), settings.filter) for scan in people.scans])
        owners = people.scan_subjects
        data = FoldData(
            scans, people.labels[owners], owners, np.array(search.folds)[owners], len(TASKS[task].classes)
        )
        backbone = fetch_backbone(settings.architecture) if "backbone" in params else None
        trainer = Trainer(data, settings, seed=0, backbone=backbone)
        epochs = list(trainer.epochs())
        predictions = np.array([by_subject(epoch.probabilities, owners) for epoch in epochs], np.float32)
        slices = epochs[-1].slice_confusion
        record = TrialRecord(
            number=len(ledger.trials()) + 1,
            state="complete",
            params=params,
            epochs=len(epochs),
            score=score("auc", people.labels, predictions[-1], np.array(search.folds)),
            slice_confusion=None if slices is None else slices.tolist(),
        )
        weights = {key: value.copy() for key, value in trainer.weights().items()}
        ledger.end_trial(record, predictions, weights)
        trainer.close()
        return ledger

    return add_trial


@pytest.fixture(scope="session")
def trained_once(imported_once, train, tmp_path_factory):
    workspace = shutil.copytree(imported_once, tmp_path_factory.mktemp("trained") / "workspace")
    train(workspace)
    return workspace


@pytest.fixture
def trained(trained_once, tmp_path):
    """The path of a fresh workspace whose search ad_nc has one trial."""
    return shutil.copytree(trained_once, tmp_path / "trained")


@pytest.fixture(scope="session")
def fresh_phantom(tmp_path_factory):
    """A folder with cohort.csv: 6 other people a class, from the population of the small phantom."""
    from adtune.api.phantom import phantom

    folder = tmp_path_factory.mktemp("fresh")
    phantom(folder, per_class=6, effect=4, voxel_size=10, seed=1)
    return folder


@pytest.fixture(scope="session")
def people(imported_once):
    """The subjects of ad_nc on each side of the test line."""
    from adtune.tasks import TASKS
    from adtune.workspace.cohorts.store import load_cohort
    from adtune.workspace.root import open_workspace

    cohort = load_cohort(open_workspace(imported_once))
    return {split: cohort.task(TASKS["ad_nc"], split) for split in ("cv", "test")}


@pytest.fixture
def table_of(tmp_path):
    def write(rows):
        """A plain table of (subject, diagnosis, path) rows."""
        path = tmp_path / "table.csv"
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([("subject", "diagnosis", "path"), *rows])
        return path

    return write


@pytest.fixture
def disguised(tmp_path):
    import nibabel

    def copy(source):
        """The same scan with another gain, axis order, format and name."""
        image = nibabel.load(source).as_reoriented([[1, -1], [2, 1], [0, -1]])
        path = tmp_path / "disguised.mgz"
        nibabel.MGHImage(image.get_fdata(dtype=np.float32) * np.float32(3.7), image.affine).to_filename(path)
        return path

    return copy
