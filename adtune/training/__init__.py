"""Training a set of folds on a device, an epoch at a time."""
