"""The methods paragraph: what was done, in words that can go into a paper."""

from adtune.cohorts.preparation.planning import BRAIN, CEREBELLUM, MASK
from adtune.cohorts.preparation.steps import NONE, REGISTER, RESAMPLE
from adtune.evaluation.correction import RESAMPLES
from adtune.evaluation.results import Corrected
from adtune.reporting.content import Findings
from adtune.reporting.importance import varied_keys
from adtune.tuning.search.controller import DEFAULT_TRIALS
from adtune.tuning.search.sampler import RANDOM_TRIALS
from adtune.tuning.space.dimensions import Space
from adtune.tuning.space.syntax import parse_dimensions
from adtune.workspace.searches.records import STATES

_REFERENCES = {BRAIN: "the brain", CEREBELLUM: "the pons and cerebellum", MASK: "a reference region"}
_ALIGNMENTS = {
    NONE: "were taken as already aligned",
    RESAMPLE: "were resampled to a template's grid, and registered to it where they did not fit",
    REGISTER: "were registered to a template by an affine transform",
}


def trial_counts(findings: Findings) -> str:
    counts = [f"{n} {state}" for state in STATES if (n := findings.count(state))]
    noun = "trial" if len(findings.trials) == 1 else "trials"
    return (
        f"{counts[0]} {noun}" if len(counts) == 1 else f"{len(findings.trials)} {noun} ({', '.join(counts)})"
    )


def methods_paragraph(findings: Findings) -> str:
    return " ".join(
        [
            _data(findings),
            _search(findings),
            *_emphasis(findings),
            *_statistics(findings),
            _provenance(findings),
        ]
    )


def _data(findings: Findings) -> str:
    recipe, people = findings.cohort.preparation.recipe, findings.people
    shape = "\N{MULTIPLICATION SIGN}".join(map(str, recipe.grid.shape))
    kind = "Synthetic scans" if findings.search.synthetic else "Scans"
    sealed = f"A test set of {findings.sealed} subjects was set aside beforehand. " if findings.sealed else ""
    return (
        f"{kind} of {shape} voxels {_ALIGNMENTS[recipe.alignment]}, and each was scaled by the mean of "
        f"{_REFERENCES[recipe.scaling]}. {sealed}Networks for {' vs '.join(findings.classes)} were scored by "
        f"{findings.search.fold_count}-fold cross-validation on {len(people.subjects)} subjects "
        f"({len(people.scans)} scans). "
        "Folds were split by subject and balanced on diagnosis and, where given, age, sex and site. "
        "Normalisation, class weights and augmentation used a fold's training subjects only."
    )


def _search(findings: Findings) -> str:
    varied = ", ".join(varied_keys(findings.trials))
    pruning = " Trials that lagged were stopped by successive halving." if findings.count("pruned") else ""
    return (
        f"The search had {trial_counts(findings)} from the space \N{LEFT SINGLE QUOTATION MARK}"
        f"{findings.search.space}\N{RIGHT SINGLE QUOTATION MARK}{f', varying {varied}' if varied else ''}."
        f"{_sampling(findings)}{pruning} Trials were ranked by the {findings.metric_title} of their last "
        "epoch, from one out-of-fold prediction for each subject. Every AUC is the mean of the folds' AUCs."
    )


def _sampling(findings: Findings) -> str:
    search = findings.search
    if len(findings.trials) == 1:
        return ""
    space = Space(name=search.space, dimensions=parse_dimensions(search.definition))
    if space.grid(search.trials or DEFAULT_TRIALS):
        return " The space was run as a grid."
    if len(findings.trials) <= RANDOM_TRIALS:
        return " Settings were listed in the space or drawn at random."
    return " After the first trials, settings were proposed by a tree-structured Parzen estimator (Optuna)."


def _emphasis(findings: Findings) -> list[str]:
    if not (power := findings.winner and findings.winner.summary.best.params.get("emphasis")):
        return []
    return [
        "The winner's input was weighted, voxel by voxel, by the smoothed and standardised difference "
        f"between the classes' means in the fold's training subjects, raised to the power {power:g}."
    ]


def _statistics(findings: Findings) -> list[str]:
    if findings.winner is None:
        return []
    sentences = [
        _correction(findings.winner.summary.corrected),
        "Baselines used the same folds, and were compared with the winner inside that bootstrap.",
    ]
    if count := findings.winner.summary.other_searches:
        sentences.append(
            f"The same subjects were used for this task by {count} other search{'es' * (count > 1)}, "
            "for which no correction was made."
        )
    if findings.nested:
        sentences.append("The nested scores come from repeating the whole search within each fold.")
    return sentences


def _correction(corrected: Corrected) -> str:
    if corrected.candidates == 1:
        return (
            "The search had one trial, so its scores were not corrected for selection. "
            f"Their 95% intervals come from a bootstrap with {RESAMPLES} resamples of the subjects."
        )
    return (
        "The winner's scores, and their 95% intervals, were corrected for selection by bootstrap "
        f"bias-corrected cross-validation (Tsamardinos et al. 2018), with {RESAMPLES} resamples "
        "of the subjects over the complete and pruned trials. No interval was allowed to be narrower than "
        "that of a fixed model on as many subjects."
    )


def _provenance(findings: Findings) -> str:
    search = findings.search
    versions = ", ".join(f"{package} {version}" for package, version in search.versions.items())
    return (
        f"The seed was {search.seed}, and the cohort's fingerprint is {search.cohort}. Software: {versions}."
    )
