import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import adtune
from adtune.settings import KEYS
from adtune.training.families import FAMILIES

MODULE = """
import math

from adtune.training.families.base import Cost, Family


class Voxels(Family):
    keys = ("normalisation",)

    def cost(self):
        voxels = math.prod(self.layout.shape)
        return Cost(parameters=0, features=voxels, multiplications=0, activations=voxels)

    def body(self, generators, engine, mixed):
        from torch import nn

        return nn.Identity(), self.cost().features
"""
ENTRY = """
from adtune.training.families.voxels import Voxels

FAMILIES["voxels"] = Voxels
"""
PROGRAM = """
import numpy as np

from adtune.settings import KEYS, Settings
from adtune.training.ensemble import Ensemble
from adtune.training.footprint import estimate
from adtune.training.trainer import Trainer
from tests.support.volumes import generated

assert "voxels" in KEYS["normalisation"].only_with[1]
assert "voxels" not in KEYS["depth"].only_with[1]
params = {"model": "voxels", "normalisation": "image", "dense": "none", "augmentation": "flip", "epochs": 4}
settings, shape = Settings.from_params(params | {"output_start": "zero"}), (8, 9, 7)
assert estimate(settings, shape, 2, 20, 5).parameters == (8 * 9 * 7 + 1) * 2
data = generated(20, shape, effect=0.9)
trainer = Trainer(data, settings, seed=0, engine="torch")
*_, epoch = trainer.epochs()
predicted = Ensemble(settings, shape, 2, trainer.weights()).probabilities(data.scans)
np.testing.assert_allclose(predicted[data.folds, np.arange(20)], epoch.probabilities, atol=1e-5)
print((epoch.probabilities.argmax(1) == data.labels).mean())
"""


def test_a_new_module_and_its_entry_make_a_family_that_trains_and_predicts(tmp_path, pytestconfig):
    families = shutil.copytree(Path(adtune.__file__).parent, tmp_path / "adtune") / "training" / "families"
    (families / "voxels.py").write_text(MODULE)
    with (families / "__init__.py").open("a") as registry:
        registry.write(ENTRY)
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{pytestconfig.rootpath}"}
    accuracy = subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=tmp_path, env=environment)
    assert float(accuracy) > 0.9


@pytest.mark.parametrize("model", FAMILIES)
def test_a_family_lists_only_keys_that_exist(model):
    assert set(FAMILIES[model].keys) <= KEYS.keys()
