"""Mirroring the ledger to MLflow, registering models, and serving MLflow's pages."""
