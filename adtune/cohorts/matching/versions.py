"""Keeping one version of each acquisition."""

import re
from collections.abc import Sequence

from adtune.cohorts.io.discovery import stem
from adtune.cohorts.io.scans import SUFFIXES
from adtune.cohorts.matching.candidates import Candidate
from adtune.cohorts.records import Note, Notes
from adtune.cohorts.tables.columns import plain

# Best first. The words are ADNI's descriptions, and the entities of BIDS and CAPS, without punctuation.
_LEVELS = {
    "cropped MNI space": r"spacemni.*desccrop",
    "MNI space": r"spacemni",
    "masked SPM space": r"spaceixi549(?!.*fwhm).*maskbrain",
    "SPM space": r"spaceixi549(?!.*fwhm)",
    "smoothed SPM space": r"spaceixi549",
    "uniform resolution": r"uniformresolution|reccoregiso",
    "uniform 6 mm resolution": r"uniform6mm",
    "standardised": r"standardi[sz]edimage|stdimg|reccoregstd",
    "averaged": r"coreg(istered)?(averaged|avg)",
    "co-registered": r"coreg",
    "plain": r"",
}
# SPM's prefixes: normalised, then normalised and smoothed, then untouched.
_PREFIXES = (r"wr?", r"swr?", r"")


def level_of(candidate: Candidate) -> str:
    text = plain(" ".join(candidate.descriptions))
    return next(level for level, words in _LEVELS.items() if re.search(words, text))


def _rank(candidate: Candidate) -> tuple[int, int]:
    """Lower is better: by SPM prefix, then by processing level."""
    prefix = re.match(rf"([a-z]{{0,3}}?)(ADNI_|I\d|{re.escape(candidate.subject)})", candidate.path.name)
    prefixes = [bool(re.fullmatch(letters, prefix[1] if prefix else "")) for letters in _PREFIXES]
    return [*prefixes, True].index(True), list(_LEVELS).index(level_of(candidate))


def _format_rank(candidate: Candidate) -> int:
    return [*(candidate.path.name.lower().endswith(suffix) for suffix in SUFFIXES), True].index(True)


def _is_other_format(one: Candidate, other: Candidate) -> bool:
    same_name = one.path.with_name(stem(one.path)) == other.path.with_name(stem(other.path))
    same_image = one.row is not None and one.row is other.row
    return (same_name or same_image) and _format_rank(one) != _format_rank(other)


def best_version(versions: Sequence[Candidate], notes: Notes) -> Candidate | None:
    """The most processed of one visit's files. A tie between different images is the user's to settle."""
    best_rank = min(map(_rank, versions))
    tied = [candidate for candidate in versions if _rank(candidate) == best_rank]
    best = min(tied, key=_format_rank)
    if not all(each is best or _is_other_format(each, best) for each in tied):
        names = ", ".join(candidate.name for candidate in tied)
        reason = f"one visit has several scans: {names}. Leave all but one out with --exclude TEXT."
        notes.problems.append(Note(tied[0].subject, reason))
        return None
    for candidate in versions:
        if candidate is not best:
            notes.skip(candidate.path, "another version of the same acquisition is used")
    return best
