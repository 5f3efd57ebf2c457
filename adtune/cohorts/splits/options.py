"""Telling a new request for a test set, which must be met, from a repeat of an earlier import's."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from adtune.cohorts.records import TEST, LabelledScan, ScanRecord, first_scans
from adtune.cohorts.splits.assignment import SplitRule, draw_sides, had_choice, missed_sizes
from adtune.cohorts.tables.subject_ids import subject_key
from adtune.errors import InputError

log = logging.getLogger(__name__)


def with_requirements(
    rule: SplitRule,
    scans: Sequence[LabelledScan],
    earlier: Sequence[Sequence[ScanRecord]],
    *,
    seed_given: bool,
) -> SplitRule:
    """Require the options that were given, unless an ``earlier`` cohort (oldest first) was drawn by them.

    So the same command can be repeated after rows were added, removed or relabelled.
    """
    listed = {subject_key(scan.subject) for scan in scans if scan.split}
    return replace(
        rule,
        required_size=bool(rule.size_option) and not any(_has_size(cohort, rule) for cohort in earlier),
        required_seed=seed_given
        and not any(_is_drawn_by(rule.seed, *each) for each in _draws(earlier, listed)),
    )


def note_missed_size(scans: Sequence[LabelledScan], rule: SplitRule) -> None:
    """For a repeated request that the cohort has since moved away from."""
    if rule.size_option and (missed := _missed(scans, rule)):
        log.info("%s is no longer met exactly, since nobody changes sides. %s", rule.size_option, missed)


def _missed(scans: Sequence[LabelledScan], rule: SplitRule) -> str:
    return missed_sizes(list(first_scans(scans).values()), {scan.subject: scan.split for scan in scans}, rule)


def _has_size(scans: Sequence[ScanRecord], rule: SplitRule) -> bool:
    try:
        return not _missed(scans, rule)
    except InputError:  # A class was too small for the rule.
        return False


def _draws(
    earlier: Sequence[Sequence[ScanRecord]], listed: set[str]
) -> Iterator[tuple[list[ScanRecord], dict[str, str]]]:
    """Each cohort's subjects, and those who were settled before its draw.

    Any cohort may also have been the first, since copying a workspace can hide their order.
    """
    keys, digests = set(listed), set[str]()
    for scans in earlier:
        subjects = list(first_scans(scans).values())
        by_table = {scan.subject: scan.split for scan in scans if subject_key(scan.subject) in listed}
        settled = {
            scan.subject: scan.split
            for scan in scans
            if subject_key(scan.subject) in keys or scan.digest in digests
        }
        yield subjects, settled
        if settled != by_table:
            yield subjects, by_table
        keys.update(subject_key(scan.subject) for scan in scans)
        digests.update(scan.digest for scan in scans)


def _is_drawn_by(seed: int, subjects: Sequence[ScanRecord], settled: Mapping[str, str]) -> bool:
    sides = {scan.subject: scan.split for scan in subjects}
    sealed = Counter(scan.diagnosis for scan in subjects if scan.split == TEST)
    return had_choice(subjects, settled, sides) and sides == draw_sides(
        subjects, settled, lambda diagnosis, _: sealed[diagnosis], seed
    )
