"""The two papers' 24 result rows: their published figures, the searches that rerun them, and their tables."""
