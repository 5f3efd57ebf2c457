"""The checks that an import now makes, for a cohort that adtune 0.2.0 or earlier imported without them."""

from collections.abc import Sequence

from adtune.cohorts.records import ScanRecord, refuse
from adtune.cohorts.splits.leakage import people_twice
from adtune.errors import InputError
from adtune.workspace.cohorts.galleries import load_gallery, make_gallery
from adtune.workspace.cohorts.store import StoredCohort


def check_people(cohort: StoredCohort, scans: Sequence[ScanRecord]) -> None:
    """Refuse one person under two ids among ``scans``. No other scan is read."""
    if not cohort.checked:
        gallery = make_gallery(cohort.workspace, scans, cohort.grid)
        remedy = (
            "A score on this cohort would be too high. Correct its table, import it into a new workspace, "
            "and search again. If these are different people, repeat the import here with --distinct ID."
        )
        refuse(people_twice(scans, gallery.matches_within(), ()), remedy)


def check_template(cohort: StoredCohort) -> None:
    """Refuse a template that is a member's scan, before it leaves the workspace in a model."""
    template = cohort.preparation.template
    if cohort.checked or not template or "template" not in cohort.preparation.user_files:
        return
    gallery = load_gallery(cohort)
    if gallery and (pairs := gallery.matches(gallery.median.describe(template.volume, template.grid)[None])):
        raise InputError(
            f"This cohort's template is one subject's scan, the same as {cohort.scans[pairs[0][1]].source}, "
            "and the model would hold it. Import with a published template or the mean of many scans, and "
            "search again."
        )
