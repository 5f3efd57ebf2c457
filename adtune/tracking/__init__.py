"""The MLflow mirror of the ledger, and exported metrics."""
