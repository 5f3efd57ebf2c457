"""The test set and the folds, with each person on one side."""
