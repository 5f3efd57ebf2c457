"""Visit codes: which name the same visit, which is the baseline, and their order."""

import math
import re
from datetime import date

from adtune.cohorts.tables.columns import plain

_BASELINE = re.compile(r"(adni\w*?|4)?(bl|baseline)(newpt)?")
_SCREENING = re.compile(r"(adni\w*?|4)?(sc|scmri|screening)(mri)?(newpt)?")
_ELAPSED = re.compile(r"(?:adni\w*?|4)?(m|month|y|year)(\d+)(?:visit)?")
_NUMBER_FIRST = re.compile(r"^(\d+)(m|month|y|year)s?$")
_FIRST = re.compile(r"pre|before|initial|start|first")
_LATER = re.compile(r"(follow(up)?|fu|post|after|retest|rescan|final|last)\d*")
# Screening and baseline in ADNI's numbered codes: 1 and 2 in ADNI-1, and v01 to v03 in ADNI-2.
_ADNI_FIRST_VISITS = ("1", "2", "v1", "v2", "v3")
_LONGEST_VISIT_DAYS = 365


def visit_key(visit: str) -> str:
    """One spelling for comparing: ``bl``, ``ses-M000`` and ``ADNI Baseline`` are all ``m0``."""
    visit = re.sub(r"^ses-", "", visit.casefold())
    code = plain(visit)
    if _BASELINE.fullmatch(code):
        return "m0"
    if _SCREENING.fullmatch(code):
        return "sc"
    if elapsed := _ELAPSED.fullmatch(_NUMBER_FIRST.sub(r"\2\1", code)):
        return f"m{int(elapsed[2]) * (12 if elapsed[1].startswith('y') else 1)}"
    return re.sub(r"(?<!\d)0+(?=\d)", "", re.sub(r"[\s_]", "", visit))


def months(visit: str) -> int | None:
    """Months since the baseline, if the code says."""
    key = visit_key(visit)
    if key == "sc":
        return 0
    return int(key[1:]) if re.fullmatch(r"m\d+", key) else None


def days_since_entry(visit: str) -> int | None:
    """OASIS-3 has no dates, and names a visit by its day, as in ``ses-d0129``."""
    code = re.fullmatch(r"(?:ses-)?d(\d{4,5})", visit)
    return int(code[1]) if code else None


def is_same_visit(codes: tuple[str, str], days: tuple[date | None, date | None]) -> bool:
    """Equal codes, unless the dates deny it: each phase of ADNI counts its years from one again."""
    first, second = days
    far_apart = first and second and abs((first - second).days) > _LONGEST_VISIT_DAYS
    return all(codes) and visit_key(codes[0]) == visit_key(codes[1]) and not far_apart


def is_follow_up(visit: str, *, adni: bool) -> bool:
    """Whether the code alone shows that the visit came after the baseline."""
    elapsed = months(visit)
    if elapsed is not None:
        return elapsed > 0
    key = visit_key(visit)
    return bool(_LATER.fullmatch(plain(key))) or (adni and key not in ("", *_ADNI_FIRST_VISITS))


def visit_order(visit: str) -> tuple[float, bool, str]:
    """Coded visits by their month, then others by name, with numbers in numeric order and follow-ups last."""
    key = visit_key(visit)
    elapsed = 0 if _FIRST.fullmatch(key) else months(visit)
    name = re.sub(r"\d+", lambda number: number[0].zfill(12), key)
    return (math.inf if elapsed is None else elapsed, is_follow_up(visit, adni=False), name)
