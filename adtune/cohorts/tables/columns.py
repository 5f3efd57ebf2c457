"""Recognising a table's columns by their usual names."""

import re
from collections.abc import Mapping, Sequence

from adtune.errors import InputError, suggestion

# Each role's headers, best first, without case or punctuation.
SPELLINGS = {
    "subject": "subject subjectid participantid ptid oasisid participant patientid patient subjid "
    "subj rid id",
    "diagnosis": "diagnosis dx dxcurren dxchange dx1 diag label class",
    "group": "researchgroup group dxbl diagnosisbl diagnosissc dxgroup",
    "path": "path filepath imagepath scanpath petpath file filename",
    "image": "imagedataid imageid",
    "visit": "visit viscode2 viscode sessionid session visitcode timepoint",
    "date": "acqdate studydate scandate examdate examinationdate acqtime visitdate date",
    "days": "daystovisit",
    "age": "age ageyears ageatscan ageatvisit agebl",
    "sex": "sex gender ptgender mf",
    "site": "site siteid center centre",
    "split": "split",
    "description": "description",
    "modality": "modality",
    "tracer": "tracer radiopharmaceutical",
    "synthetic": "synthetic",
}

# ADNI's DXSUM fills one of these in each row, depending on the phase.
_DXSUM_DIAGNOSES = ("diagnosis", "dxcurren", "dxchange")


def plain(text: str) -> str:
    """Text without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", text.casefold())


def find_columns(header: Sequence[str], chosen: Mapping[str, str]) -> dict[str, list[str]]:
    """The plain headers that play each role. A header ``chosen`` for one role plays no other."""
    present = {plain(name) for name in header}
    taken = {role: [plain(name)] for role, name in chosen.items() if plain(name) in present}
    present -= {names[0] for names in taken.values()}
    found = {}
    for role, spellings in SPELLINGS.items():
        names = [name for name in spellings.split() if name in present]
        if names:
            found[role] = [name for name in names if name == names[0] or name in _DXSUM_DIAGNOSES]
    return found | taken


def check_roles(chosen: Mapping[str, str]) -> None:
    for role in chosen:
        if role not in SPELLINGS:
            raise InputError(
                f"--column takes ROLE=HEADER, and '{role}' is no role. {suggestion(role, SPELLINGS)}"
            )
