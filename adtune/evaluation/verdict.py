"""Comparing the network with the baselines, and saying the outcome in plain words."""

from collections.abc import Mapping, Sequence

from adtune.evaluation.confounding import result_warnings, unbeaten_confounders
from adtune.evaluation.results import Baseline, Estimate, Scores, Summary
from adtune.workspace.searches.changed_labels import relabelled_warning

BASELINE_TITLES = {
    "chance": "chance",
    "age_sex": "age and sex alone",
    "site": "site alone",
    "voxels": "a linear model on voxels",
}


def compare_with_baseline(name: str, scores: Scores, difference: Scores, metric: str) -> Baseline:
    """The network is better or worse only if the interval of the difference leaves out zero."""
    gap = _deciding(difference, metric)
    outcome = "no better"
    if gap is not None and gap.low > 0:
        outcome = "better"
    elif gap is not None and gap.high < 0:
        outcome = "worse"
    return Baseline(name, BASELINE_TITLES[name], scores, difference, outcome)


def search_verdict(summary: Summary, metric: str) -> str:
    corrected, baselines = summary.corrected, summary.baselines
    trials = "the only trial" if corrected.candidates == 1 else f"the best of {corrected.candidates} trials"
    correction = "" if corrected.candidates == 1 else ", corrected for having been picked"
    sentences = [relabelled_warning(summary.relabelled)] if summary.relabelled else []
    sentences.append(
        f"In cross-validation on {_people(summary.subjects, summary.synthetic)}, {trials} has "
        f"{_figures(corrected.scores)}{correction}.{_comparison(baselines, metric)}"
    )
    sentences += result_warnings(unbeaten_confounders(baselines))
    if count := summary.other_searches:
        sentences.append(
            f"{count} other search{'es' * (count > 1)} used these subjects for this task. The score is not "
            "corrected for that, and is too high if those results led you to this search."
        )
    if summary.outscored_by:
        sentences.append(
            f"An earlier adtune ranked these trials differently, and kept only the network of "
            f"trial {summary.best.number}. Trial {summary.outscored_by} now ranks first. "
            "To train it again, repeat the search command."
        )
    return " ".join(sentences)


def held_out_verdict(
    scores: Scores,
    baselines: Sequence[Baseline],
    metric: str,
    *,
    subjects: int,
    synthetic: bool,
    confounders: Mapping[str, float],
) -> str:
    """``confounders`` are AUCs from cross-validation, which the baselines on a held-out set can miss."""
    opening = f"On {_people(subjects, synthetic)} that the search never saw,"
    if scores.auc is None:
        return f"{opening} balanced accuracy and AUC are undefined, because a class has no subject."
    # A baseline's own result on these subjects comes first, whichever way it goes.
    here = unbeaten_confounders(baselines)
    settled = {*here, *(each.name for each in baselines if each.outcome == "better")}
    others = {name: auc for name, auc in confounders.items() if name not in settled and auc >= scores.auc.low}
    result = f"{opening} the network has {_figures(scores)}.{_comparison(baselines, metric)}"
    return " ".join([result, *result_warnings(here), *result_warnings(others, " in cross-validation")])


def _deciding(scores: Scores, metric: str) -> Estimate | None:
    return scores.auc if metric == "auc" else scores.balanced_accuracy


def _people(subjects: int, synthetic: bool) -> str:
    return f"{subjects} synthetic subjects" if synthetic else f"{subjects} subjects"


def _figures(scores: Scores) -> str:
    balanced = str(scores.balanced_accuracy).replace("(", "(95% interval ")
    return f"a balanced accuracy of {balanced} and an AUC of {scores.auc}"


def _comparison(baselines: Sequence[Baseline], metric: str) -> str:
    if not baselines:
        return ""
    # Beating a baseline that fell below chance by bad luck shows nothing.
    above_chance = all(each.outcome == "better" for each in baselines if each.name == "chance")
    clauses = []
    for outcome in ("better", "no better", "worse"):
        titles = [each.title for each in baselines if each.outcome == outcome]
        if titles and (above_chance or outcome != "better"):
            clauses.append(_clause(outcome, titles))
    measure = "AUC" if metric == "auc" else "balanced accuracy"
    return f" By {measure}, it is {'. It is '.join(clauses)}."


def _clause(outcome: str, titles: Sequence[str]) -> str:
    *others, last = titles
    conjunction, caveat = (
        ("or", ", as far as these subjects can show") if outcome == "no better" else ("and", "")
    )
    comma = "," if len(others) > 1 else ""
    listed = f"{', '.join(others)}{comma} {conjunction} {last}" if others else last
    return f"{outcome} than {listed}{caveat}"
