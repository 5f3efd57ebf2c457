import numpy as np
import pytest

from adtune.evaluation.measures import measure, measure_confusion
from adtune.papers.published import published_rows
from adtune.tasks import TASKS


@pytest.mark.parametrize("row", published_rows(), ids=lambda row: f"{row.task}-{row.variant}")
def test_every_printed_figure_follows_from_its_matrix(row):
    metrics = measure_confusion(row.matrix, TASKS[row.task].classes)
    for name, printed in row.printed.items():
        # The papers cut digits off as often as they round, and average figures that were cut already.
        last_digit = 10.0 ** -len(printed.partition(".")[2])
        assert metrics[name] == pytest.approx(float(printed), abs=2 * last_digit), name


def test_the_three_class_accuracy_of_the_3d_network_is_misprinted():
    row = next(row for row in published_rows("2d-3d", "ad_mci_nc") if row.variant == "3d")
    accuracy = measure_confusion(row.matrix, TASKS[row.task].classes)["accuracy"]
    assert accuracy == pytest.approx(176 / 293)  # The paper has 59.73%, which is 175 / 293.


def test_undefined_measures_and_their_means_are_none():
    assert measure_confusion([[0, 3], [0, 4]], ("AD", "NC"))["Precision"] is None
    metrics = measure_confusion([[3, 0, 0], [1, 0, 1], [0, 0, 2]], ("AD", "MCI", "NC"))
    assert (metrics["MCC_MCI"], metrics["MCC_mean"]) == (None, None)
    assert metrics["GM_MCI"] == 0


def test_the_first_class_is_positive_and_rows_are_actual():
    first = np.array([0.9, 0.8, 0.3, 0.1])
    metrics = measure(np.array([0, 0, 0, 1]), np.column_stack([first, 1 - first]), ("AD", "NC"))
    assert metrics["confusion"] == [[2, 1], [0, 1]]
    assert (metrics["SEN"], metrics["SPEC"], metrics["auc"]) == (pytest.approx(2 / 3), 1, 1)
