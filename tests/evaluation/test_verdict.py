import pytest

from adtune.evaluation.results import Corrected, Estimate, Scores, Summary
from adtune.evaluation.verdict import compare_with_baseline, held_out_verdict, search_verdict

AHEAD, LEVEL, BEHIND = Estimate(0.2, 0.1, 0.3), Estimate(0.05, -0.01, 0.1), Estimate(-0.2, -0.3, -0.1)
CORRECTED = Corrected(0.7, 0.6, 0.8, 0.75, 0.65, 0.85, candidates=20)


def verdict(**gaps):
    baselines = [
        compare_with_baseline(name, CORRECTED.scores, Scores(gap, gap), "auc") for name, gap in gaps.items()
    ]
    return search_verdict(Summary(True, 100, None, CORRECTED, baselines, (), ()), "auc")


@pytest.mark.parametrize(("metric", "outcome"), [("auc", "worse"), ("balanced_accuracy", "better")])
def test_the_searchs_metric_decides(metric, outcome):
    assert compare_with_baseline("site", CORRECTED.scores, Scores(AHEAD, BEHIND), metric).outcome == outcome


def test_a_lead_within_noise_is_called_no_better():
    text = verdict(chance=AHEAD, site=AHEAD, voxels=LEVEL)
    assert "100 synthetic subjects" in text and "0.700 (95% interval 0.600 to 0.800)" in text
    assert "it is better than chance and site alone. It is no better than a linear model on voxels" in text


def test_a_network_at_chance_is_not_praised_for_beating_an_unlucky_baseline():
    assert "site" not in verdict(chance=LEVEL, site=AHEAD)


def test_undefined_scores_are_explained():
    assert "a class has no subject" in held_out_verdict(
        Scores(None, None), [], "auc", subjects=3, synthetic=False, confounders={}
    )


def test_a_network_that_beats_the_site_on_the_test_set_is_not_called_confounded():
    def tested(gap):
        site = compare_with_baseline("site", Scores(LEVEL, LEVEL), Scores(gap, gap), "auc")
        return held_out_verdict(
            CORRECTED.scores, [site], "auc", subjects=40, synthetic=False, confounders={"site": 0.8}
        )

    assert "confounded" not in tested(AHEAD)
    assert "site alone predicts the diagnosis (AUC 0.80 in cross-validation)" in tested(LEVEL)
