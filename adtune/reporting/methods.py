"""The methods paragraph: what was done, in words that can go into a paper."""

from adtune.cohorts.preparation.steps import BRAIN, CEREBELLUM, MASK, NONE, REGISTER, RESAMPLE
from adtune.evaluation.correction import RESAMPLES
from adtune.evaluation.results import Corrected
from adtune.reporting.content import ReportContent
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


def trial_counts(content: ReportContent) -> str:
    counts = [f"{n} {state}" for state in STATES if (n := content.count(state))]
    noun = "trial" if len(content.trials) == 1 else "trials"
    return (
        f"{counts[0]} {noun}" if len(counts) == 1 else f"{len(content.trials)} {noun} ({', '.join(counts)})"
    )


def methods_paragraph(content: ReportContent) -> str:
    return " ".join(
        [
            _data(content),
            _search(content),
            *_emphasis(content),
            *_statistics(content),
            _provenance(content),
        ]
    )


def _data(content: ReportContent) -> str:
    preparation, people = content.cohort.preparation, content.people
    shape = "\N{MULTIPLICATION SIGN}".join(map(str, preparation.grid.shape))
    kind = "Synthetic scans" if content.search.synthetic else "Scans"
    sealed = f"A test set of {content.sealed} subjects was set aside beforehand. " if content.sealed else ""
    return (
        f"{kind} of {shape} voxels {_ALIGNMENTS[preparation.alignment]}, and each was scaled by the mean of "
        f"{_REFERENCES[preparation.scaling]}. {sealed}Networks for {' vs '.join(content.classes)} "
        f"were scored by {content.search.fold_count}-fold cross-validation on {len(people.subjects)} "
        f"subjects ({len(people.scans)} scans). "
        "Folds were split by subject and balanced on diagnosis and, where given, age, sex and site. "
        "Normalisation, class weights and augmentation used a fold's training subjects only."
    )


def _search(content: ReportContent) -> str:
    varied = ", ".join(varied_keys(content.trials))
    pruning = " Trials that lagged were stopped by successive halving." if content.count("pruned") else ""
    return (
        f"The search had {trial_counts(content)} from the space \N{LEFT SINGLE QUOTATION MARK}"
        f"{content.search.space}\N{RIGHT SINGLE QUOTATION MARK}{f', varying {varied}' if varied else ''}."
        f"{_sampling(content)}{pruning} Trials were ranked by the {content.metric_title} of their last "
        "epoch, from one out-of-fold prediction for each subject. Every AUC is the mean of the folds' AUCs."
    )


def _sampling(content: ReportContent) -> str:
    search = content.search
    if len(content.trials) == 1:
        return ""
    space = Space(name=search.space, dimensions=parse_dimensions(search.definition))
    if space.grid(search.trials or DEFAULT_TRIALS):
        return " The space was run as a grid."
    if search.sampler:
        return f" After any trials that the space lists, settings were proposed by {search.sampler} (Optuna)."
    if len(content.trials) <= RANDOM_TRIALS:
        return " Settings were listed in the space or drawn at random."
    return " After the first trials, settings were proposed by a tree-structured Parzen estimator (Optuna)."


def _emphasis(content: ReportContent) -> list[str]:
    if not (power := content.winner and content.winner.summary.best.params.get("emphasis")):
        return []
    return [
        "The winner's input was weighted, voxel by voxel, by the smoothed and standardised difference "
        f"between the classes' means in the fold's training subjects, raised to the power {power:g}."
    ]


def _statistics(content: ReportContent) -> list[str]:
    if content.winner is None:
        return []
    sentences = [
        _correction(content.winner.summary.corrected),
        "Baselines used the same folds, and were compared with the winner inside that bootstrap.",
    ]
    if count := content.winner.summary.other_searches:
        sentences.append(
            f"The same subjects were used for this task by {count} other search{'es' * (count > 1)}, "
            "for which no correction was made."
        )
    if content.nested:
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


def _provenance(content: ReportContent) -> str:
    search = content.search
    versions = ", ".join(f"{package} {version}" for package, version in search.versions.items())
    return (
        f"The seed was {search.seed}, and the cohort's fingerprint is {search.cohort}. Software: {versions}."
    )
