"""Importing cohorts into a workspace, and reading them back."""
