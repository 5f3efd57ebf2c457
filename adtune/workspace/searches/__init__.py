"""The ledger: each search's trials, predictions and weights."""
