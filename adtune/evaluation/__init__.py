"""Scores, intervals, the correction for selection, baselines and the final test."""
