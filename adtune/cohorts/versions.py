"""Keeping one tracer, and one version of each acquisition."""

import logging
import re
from collections import Counter
from collections.abc import Sequence

from adtune.cohorts.candidates import Candidate
from adtune.cohorts.columns import plain
from adtune.cohorts.discovery import SUFFIXES, stem
from adtune.cohorts.frames import read_sidecar
from adtune.cohorts.records import Findings, Note, ScanError
from adtune.errors import InputError

log = logging.getLogger(__name__)

FDG = "FDG"
# MRI is no tracer, but it must be kept apart from PET in just the same way.
_TRACERS = {
    "AV1451": r"av[-_ ]?1451|flortaucipir|ftp|t807",
    "AV45": r"av[-_ ]?45|florbetapir|fbp",
    "FBB": r"fbb|florbetaben",
    "PIB": r"pib",
    "FMM": r"fmm|flutemetamol",
    "NAV4694": r"nav[-_ ]?4694",
    "MK6240": r"mk[-_ ]?6240",
    "PI2620": r"pi[-_ ]?2620",
    FDG: r"fdg|fluorodeoxyglucose",
    "tau": r"tau",
    "amyloid": r"amyloid",
    "MRI": r"(?<!pet.)mri?|mp[-_]?rage|t1w|flair",
}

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


def tracer_in(text: str) -> str:
    for tracer, words in _TRACERS.items():
        if re.search(rf"(?<![a-z])(18f|11c)?({words})(?![a-z])", text, re.IGNORECASE):
            return tracer
    return ""


def _tracer_of(candidate: Candidate, findings: Findings) -> str:
    try:
        stated = str(read_sidecar(candidate.path).get("TracerName", ""))
    except ScanError as error:
        findings.problems.append(error.note)
        stated = ""
    entity = re.search(r"_trc-([A-Za-z\d]+)", candidate.name)
    stated = entity[1] if entity else stated
    return _tracer_name(stated) if stated else tracer_in(candidate.description)


def _tracer_name(text: str) -> str:
    return tracer_in(text) or plain(text).upper()


def keep_one_tracer(
    candidates: Sequence[Candidate], asked: str | None, findings: Findings
) -> list[Candidate]:
    """The tracer that is asked for, else the only one, else FDG."""
    named = [_tracer_of(candidate, findings) for candidate in candidates]
    if not any(named) and not asked:
        return list(candidates)
    # ADNI names every tracer but FDG.
    tracers = [tracer or FDG for tracer in named]
    counts = Counter(tracers)
    found = ", ".join(f"{tracer} ({count})" for tracer, count in counts.most_common())
    chosen = _tracer_name(asked) if asked else tracers[0] if len(counts) == 1 else FDG
    if chosen not in counts:
        raise InputError(
            f"There are no {chosen} scans, only {found}. Choose one with --tracer. "
            "A scan that names no tracer counts as FDG."
        )
    log.info("Tracer: %s%s.", chosen, f", out of {found}" if len(counts) > 1 else "")
    for candidate, tracer in zip(candidates, tracers, strict=True):
        if tracer != chosen:
            findings.skip(candidate.path, f"it is {tracer}, not {chosen}")
    return [candidate for candidate, tracer in zip(candidates, tracers, strict=True) if tracer == chosen]


def level_of(candidate: Candidate) -> str:
    text = plain(candidate.description)
    return next(level for level, words in _LEVELS.items() if re.search(words, text))


def _rank(candidate: Candidate) -> tuple[int, int]:
    """Lower is better: by SPM prefix, then by processing level."""
    prefix = re.match(rf"([a-z]{{0,3}}?)(ADNI_|{re.escape(candidate.subject)})", candidate.path.name)
    prefixes = [bool(re.fullmatch(letters, prefix[1] if prefix else "")) for letters in _PREFIXES]
    return [*prefixes, True].index(True), list(_LEVELS).index(level_of(candidate))


def _format_rank(candidate: Candidate) -> int:
    return [*(candidate.path.name.lower().endswith(suffix) for suffix in SUFFIXES), True].index(True)


def _is_other_format(one: Candidate, other: Candidate) -> bool:
    same_name = one.path.with_name(stem(one.path)) == other.path.with_name(stem(other.path))
    same_image = one.row is not None and one.row is other.row
    return (same_name or same_image) and _format_rank(one) != _format_rank(other)


def best_version(versions: Sequence[Candidate], findings: Findings) -> Candidate | None:
    """The most processed of one visit's files. A tie between different images is the user's to settle."""
    best_rank = min(map(_rank, versions))
    tied = [candidate for candidate in versions if _rank(candidate) == best_rank]
    best = min(tied, key=_format_rank)
    if not all(each is best or _is_other_format(each, best) for each in tied):
        names = ", ".join(candidate.name for candidate in tied)
        reason = f"one visit has several scans: {names}. Leave all but one out with --exclude TEXT."
        findings.problems.append(Note(tied[0].subject, reason))
        return None
    for candidate in versions:
        if candidate is not best:
            findings.skip(candidate.path, "another version of the same acquisition is used")
    return best
