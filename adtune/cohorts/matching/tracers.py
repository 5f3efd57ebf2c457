"""Telling which tracer a scan was made with, and keeping only one."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from adtune.cohorts.io.frames import read_sidecar
from adtune.cohorts.io.scans import describe_header
from adtune.cohorts.matching.candidates import Candidate
from adtune.cohorts.records import Notes, ScanError
from adtune.cohorts.tables.columns import plain
from adtune.errors import InputError

log = logging.getLogger(__name__)

FDG = "FDG"
_TRACERS = {
    "AV1451": r"av[-_ ]?1451|flortaucipir|tauvid|ftp|t807",
    "AV45": r"av[-_ ]?45|florbetapir|amyvid",
    "FBB": r"fbb|florbetaben|neuraceq",
    "PIB": r"pib|pittsburgh[-_ ]?compound",
    "FMM": r"fmm|flutemetamol|vizamyl",
    "NAV4694": r"nav[-_ ]?4694",
    "MK6240": r"mk[-_ ]?6240",
    "PI2620": r"pi[-_ ]?2620",
    FDG: r"fdg|flu(oro)?deoxyglucose",
    "tau": r"tau(?![-_ ]?(pos|neg))",
    "amyloid": r"amyloid(?![-_ ]?(pos|neg))",
}
# These count only where no tracer is named: FBP is also filtered back-projection, and PET gets aligned to
# MRI. MRI is no tracer, but it must be kept apart in just the same way.
_HINTS = {"AV45": r"(?<!rec-)fbp", "MRI": r"(?<!pet.)mri?|mp[-_]?rage|t1w|flair"}
_PET = re.compile(r"pet|^pt$", re.IGNORECASE)
# DICOM's other codes, such as OT for "other", are also given to PET that was converted.
_OTHER_MODALITIES = {"CT": "CT", "MR": "MRI"}


def keep_one_tracer(candidates: Sequence[Candidate], asked: str | None, notes: Notes) -> list[Candidate]:
    """The tracer that is asked for, else the only one, else FDG."""
    named = [_tracer_of(candidate, notes) for candidate in candidates]
    if not candidates or not (any(named) or asked):
        return list(candidates)
    # ADNI names every tracer but FDG.
    tracers = [tracer or FDG for tracer in named]
    counts = Counter(tracers)
    found = ", ".join(f"{tracer} ({count})" for tracer, count in counts.most_common())
    chosen = _spelling(asked) if asked else tracers[0] if len(counts) == 1 else FDG
    if chosen not in counts:
        raise InputError(
            f"There are no {chosen} scans, only {found}. Choose one with --tracer. "
            "A scan that names no tracer counts as FDG."
        )
    log.info("Tracer: %s%s.", chosen, f", out of {found}" if len(counts) > 1 else "")
    for candidate, tracer in zip(candidates, tracers, strict=True):
        if tracer != chosen:
            notes.skip(candidate.path, f"it is {tracer}, not {chosen}")
    return [candidate for candidate, tracer in zip(candidates, tracers, strict=True) if tracer == chosen]


def _tracer_of(candidate: Candidate, notes: Notes) -> str:
    """A field made for the tracer is believed whatever it says. Other text must name a known one."""
    row = candidate.row
    if row and row.modality and not _PET.search(row.modality):
        return _spelling(row.modality)
    if entity := re.search(r"_trc-([A-Za-z\d]+)", candidate.name):
        return _spelling(entity[1])
    try:
        sidecar = read_sidecar(candidate.path)
    except ScanError as error:
        notes.problems.append(error.note)
        sidecar = {}
    if stated := sidecar.get("TracerName") or (row and row.tracer):
        return _spelling(str(stated))
    named = _first_named(_TRACERS, candidate.descriptions) or _first_named(_HINTS, candidate.descriptions)
    # A scanner's header often says FDG only because that is its default, so it overrules no other tracer.
    return (_in_header(candidate.path, sidecar) or named) if named in ("", FDG) else named


def _in_header(path: Path, sidecar: Mapping[str, Any]) -> str:
    """The known tracer or other modality that the scanner recorded. Damage is for ``read_scan`` to tell."""
    copied = [str(sidecar.get("Radiopharmaceutical", ""))]  # As dcm2niix copies it
    modality, texts = describe_header(path) or ("", copied)
    return _OTHER_MODALITIES.get(modality) or _first_named(_TRACERS, [", ".join(texts)])


def _spelling(tracer: str) -> str:
    return _first_named(_TRACERS, [tracer]) or _first_named(_HINTS, [tracer]) or plain(tracer).upper()


def _first_named(tracers: Mapping[str, str], texts: Sequence[str]) -> str:
    for text in texts:
        for tracer, words in tracers.items():
            if re.search(rf"(?<![a-z])(18f|11c)?({words})(?![a-z])", text, re.IGNORECASE):
                return tracer
    return ""
