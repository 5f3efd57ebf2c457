"""What ``mlflow.pyfunc.load_model`` runs. Logged models name this module, so it must keep its name."""

from pathlib import Path

import pandas as pd

from adtune.inference.model import Model


class ScanClassifier:
    def __init__(self, model: Model) -> None:
        self._model = model

    def predict(self, scans: pd.DataFrame | list[str]) -> pd.DataFrame:
        """A label and each class's probability for scan files: a list, or a table's ``path`` column."""
        paths = scans["path"] if isinstance(scans, pd.DataFrame) else scans
        predictions = self._model.predict([Path(path) for path in paths])
        return pd.DataFrame([{"label": each.label, **each.probabilities} for each in predictions])


def _load_pyfunc(folder: str) -> ScanClassifier:
    return ScanClassifier(Model.load(Path(folder)))
