"""A synthetic FDG cohort, and its files."""

from adtune.cohorts.phantom.generator import Phantom

__all__ = ["Phantom"]
