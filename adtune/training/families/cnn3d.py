"""A 3D CNN on whole scans. Its standard block runs on the fused kernels."""

from adtune.training.families.cnn import CNN_KEYS, Cnn


class Cnn3d(Cnn):
    keys = CNN_KEYS

    @property
    def fused(self) -> bool:
        return self.settings.architecture.block == "standard"

    def flops_per_second(self, engine: str) -> float:
        return 180e9 if self.fused and engine != "torch" else super().flops_per_second(engine)
