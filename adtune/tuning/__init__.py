"""Search spaces, the Optuna searcher, pruning, and running trials on Ray."""
