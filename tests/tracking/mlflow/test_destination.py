import sqlite3
from contextlib import closing

import pytest

from adtune.errors import InputError
from adtune.tracking.mlflow.destination import check_uri
from adtune.tracking.mlflow.store import open_store


def test_a_file_that_is_no_mlflow_database_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "patients.db")) as connection:
        connection.execute("CREATE TABLE runs (scanner)")
    (tmp_path / "cohort.csv").write_text("subject,diagnosis")
    for path in (*tmp_path.iterdir(), tmp_path):
        with pytest.raises(InputError, match="not an MLflow database"):
            check_uri(f"sqlite:///{path}")

    uri = f"sqlite:///{tmp_path}/store.db"
    open_store(check_uri(uri))
    assert check_uri(uri) == uri
