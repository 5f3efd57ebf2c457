"""How often the test set's 95% intervals hold the truth, for few subjects.

    python -m benchmarks.quality.interval_coverage [--draws 1000]

A model's output is normal within each class, so its true AUC and balanced accuracy are known. A second
model, with correlated errors and the same skill, gives paired differences whose true value is zero.
"""

import argparse

from tests.support.interval_coverage import COLUMNS, coverage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    draws = parser.parse_args().draws
    print("subjects  true AUC", *(f"{column:>20}" for column in COLUMNS))
    for sizes in ((10, 10), (4, 12), (30, 30)):
        for auc in (0.5, 0.8, 0.95, 0.99):
            shares = coverage(sizes, auc, draws)
            print(f"{sizes[0]:3} + {sizes[1]:<3} {auc:8.2f}", *(f"{share:20.1%}" for share in shares))


if __name__ == "__main__":
    main()
