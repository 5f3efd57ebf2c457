"""The model families, by their value of the key ``model``. The first is the default."""

from adtune.training.families.base import Family
from adtune.training.families.cnn2d import Cnn2d
from adtune.training.families.cnn3d import Cnn3d
from adtune.training.families.transfer import Transfer

FAMILIES: dict[str, type[Family]] = {"cnn3d": Cnn3d, "cnn2d": Cnn2d, "transfer": Transfer}
