"""Tables, labels, scans, alignment, quality checks, splits and the phantom."""
