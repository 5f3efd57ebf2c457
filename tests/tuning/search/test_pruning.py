from dataclasses import replace

import pytest

from adtune.tuning.search.pruning import Curve, PruningRule, should_prune

RULE = PruningRule(rungs=(0.2, 0.5), keep=0.5, peers=3)
PEERS = [Curve([level] * 10, 10) for level in (0.6, 0.7, 0.8)]


@pytest.mark.parametrize(
    ("scores", "epochs", "changes", "pruned"),
    [
        ([0.5, 0.5], 10, {}, True),
        ([0.5, 0.7], 10, {}, False),  # level with the cut
        ([0.75, 0.5], 10, {}, True),  # only the rung's epoch counts
        ([0.5], 10, {}, False),  # before the first rung
        ([0.5] * 3, 10, {}, False),  # between rungs
        ([0.9, 0.9, 0.5, 0.5, 0.5], 10, {}, True),
        ([0.5] * 4, 20, {}, True),  # the same share of a longer schedule
        ([0.5], 1, {}, False),  # it is complete
        ([None, None], 10, {}, True),
        ([0.5, 0.5], 10, {"peers": 4}, False),
        ([0.65, 0.65], 10, {}, True),
        ([0.65, 0.65], 10, {"keep": 0.9}, False),
    ],
)
def test_decisions(scores, epochs, changes, pruned):
    assert should_prune(Curve(scores, epochs), PEERS, replace(RULE, **changes)) is pruned


def test_a_trial_that_has_not_reached_the_rung_is_no_peer():
    assert not should_prune(Curve([0.5, 0.5], 10), [*PEERS[:2], Curve([0.9], 10)], RULE)
