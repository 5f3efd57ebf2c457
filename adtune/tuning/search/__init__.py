"""A search's decisions, without Ray: sampling, pruning, checkpoints and continuing."""
