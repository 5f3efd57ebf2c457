"""Matching scans to table rows, and choosing which scans to import."""
