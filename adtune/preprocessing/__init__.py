"""Filters and intensity scaling on arrays."""
