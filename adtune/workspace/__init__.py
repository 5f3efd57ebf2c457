"""What is on disk: the cohort store, the ledger, locks and format versions."""
