"""Search spaces, sampling, pruning, and running trials on Ray Tune."""
