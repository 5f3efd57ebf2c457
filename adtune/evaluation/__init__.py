"""Metrics, intervals, selection-bias correction, baselines, prediction and relevance."""
