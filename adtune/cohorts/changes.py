"""How a cohort differs from an earlier one."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from adtune.cohorts.records import Note, ScanRecord
from adtune.cohorts.tables.subject_ids import subject_key
from adtune.cohorts.tables.visits import visit_key

# The reasons for which an import leaves out a scan without a diagnosis that it knows.
_NO_DIAGNOSIS = re.compile("its label '|its diagnosis is empty|no diagnosis at its visit")


@dataclass(frozen=True)
class Changes:
    """What an import changes in the cohort whose fingerprint is ``replaces``.

    The lists up to ``details`` hold subjects. ``scans`` are those with a scan more, less or of other
    content, and ``details`` those with another age, sex or site. ``searches`` stay tied to earlier cohorts.
    """

    replaces: str
    unchanged: bool
    added: list[str]
    removed: list[str]
    relabelled: list[str]
    renamed: list[str]
    scans: list[str]
    details: list[str]
    preparation: bool
    searches: list[str]


def changed_subjects(
    before: Sequence[ScanRecord], after: Sequence[ScanRecord], *, same_preparation: bool
) -> dict[str, list[str]]:
    """The lists of subjects in ``Changes``. All but the added ones have their ids in ``before``."""
    pairs = same_scans(before, after)
    id_before = {subject_key(scan.subject): scan.subject for scan in before}
    id_before |= {subject_key(new.subject): old.subject for old, new in pairs}
    stayed = {id_before[key] for scan in after if (key := subject_key(scan.subject)) in id_before}
    same = [(old, new) for old, new in pairs if old.digest == new.digest or not same_preparation]
    other_scans = {scan.subject for scan in set(before) - {old for old, _ in same}}
    other_scans |= {
        id_before.get(subject_key(scan.subject), "") for scan in set(after) - {new for _, new in same}
    }
    found = {
        "added": {scan.subject for scan in after if subject_key(scan.subject) not in id_before},
        "removed": {scan.subject for scan in before} - stayed,
        # A new visit with a later diagnosis is no relabelling.
        "relabelled": {old.subject for old, new in pairs if old.diagnosis != new.diagnosis},
        "renamed": {old.subject for old, new in pairs if old.subject != new.subject},
        "scans": other_scans & stayed,
        "details": {
            old.subject for old, new in pairs if (old.age, old.sex, old.site) != (new.age, new.sex, new.site)
        },
    }
    return {kind: sorted(subjects) for kind, subjects in found.items()}


def diagnoses_now(
    before: Sequence[ScanRecord], after: Sequence[ScanRecord], skipped: Sequence[Note]
) -> dict[ScanRecord, str]:
    """What a later import says of the scans ``before``, if anything. It is "" for any other diagnosis."""
    undiagnosed = {note.source for note in skipped if _NO_DIAGNOSIS.search(note.reason)}
    withdrawn = {scan: "" for scan in before if scan.source in undiagnosed}
    return withdrawn | {old: new.diagnosis for old, new in same_scans(before, after)}


def same_scans(
    before: Sequence[ScanRecord], after: Sequence[ScanRecord]
) -> list[tuple[ScanRecord, ScanRecord]]:
    """The scans that are in both cohorts.

    A scan is known by its digest. Other options change that, so it is next known by its subject with its
    file or its visit, and last as its subject's only scan, unless the two name different visits.
    """
    counts = [Counter(subject_key(scan.subject) for scan in scans) for scans in (before, after)]
    single = {key for key in counts[0] if counts[0][key] == counts[1][key] == 1}
    single -= set.intersection(
        *({subject_key(s.subject) for s in each if s.visit} for each in (before, after))
    )
    identities: list[Callable[[ScanRecord], Hashable]] = [
        lambda scan: scan.digest,
        lambda scan: (subject_key(scan.subject), scan.source),
        lambda scan: (subject_key(scan.subject), visit_key(scan.visit)) if scan.visit else None,
        lambda scan: key if (key := subject_key(scan.subject)) in single else None,
    ]
    pairs: dict[ScanRecord, ScanRecord] = {}
    for identity in identities:
        taken = set(pairs.values())
        waiting = defaultdict(list)
        for new in after:
            if new not in taken and (known_as := identity(new)):
                waiting[known_as].append(new)
        for old in before:
            if old not in pairs and (candidates := waiting.get(identity(old))):
                pairs[old] = candidates.pop(0)
    return list(pairs.items())
