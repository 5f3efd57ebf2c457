"""The delivered model: its networks, calibration, predictions and relevance maps."""
