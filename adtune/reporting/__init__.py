"""The HTML report, its figures, and exported tables."""
