"""What a trial trains on: folds, normalisation, augmentation and batches."""
