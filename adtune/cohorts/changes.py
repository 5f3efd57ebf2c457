"""How a cohort differs from an earlier one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence

from adtune.cohorts.records import LabelledScan, ScanRecord
from adtune.cohorts.subjects import subject_key
from adtune.cohorts.visits import visit_key


def relabelled(before: Sequence[ScanRecord], after: Sequence[LabelledScan]) -> set[str]:
    """The subjects, by their ids in ``before``, of whom a scan now has another diagnosis.

    A new visit with a later diagnosis is no relabelling.
    """
    return {old.subject for old, new in same_scans(before, after) if old.diagnosis != new.diagnosis}


def same_scans(
    before: Sequence[ScanRecord], after: Sequence[LabelledScan]
) -> list[tuple[ScanRecord, LabelledScan]]:
    """The scans that are in both cohorts.

    A scan is known by its digest. Other options change that, so it is next known by its subject with its
    file or its visit, and last as its subject's only scan, unless the two name different visits.
    """
    counts = [Counter(subject_key(scan.subject) for scan in scans) for scans in (before, after)]
    single = {key for key in counts[0] if counts[0][key] == counts[1][key] == 1}
    single -= set.intersection(
        *({subject_key(s.subject) for s in each if s.visit} for each in (before, after))
    )
    identities: list[Callable[[LabelledScan], Hashable]] = [
        lambda scan: scan.digest if isinstance(scan, ScanRecord) else None,
        lambda scan: (subject_key(scan.subject), scan.source),
        lambda scan: (subject_key(scan.subject), visit_key(scan.visit)) if scan.visit else None,
        lambda scan: key if (key := subject_key(scan.subject)) in single else None,
    ]
    pairs: dict[ScanRecord, LabelledScan] = {}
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
