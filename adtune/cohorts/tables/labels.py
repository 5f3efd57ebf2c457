"""Turning a table's words and codes into diagnoses. What is not clearly one of ours is never guessed."""

import re
from collections.abc import Mapping

from adtune.cohorts.tables.columns import plain
from adtune.cohorts.tables.values import run_together, tidy_word
from adtune.errors import InputError, suggestion
from adtune.tasks import DIAGNOSES

KNOWN_DIAGNOSES = f"{', '.join(DIAGNOSES[:-1])} or {DIAGNOSES[-1]}"
_WORDS = {
    "AD": "ad dementia addementia alzheimer alzheimers alzheimerdisease alzheimersdisease alzheimersdementia "
    "probablead dementiaduetoad dementiaduetoalzheimersdisease",
    "MCI": "mci emci lmci smci pmci amci earlymci latemci mildcognitiveimpairment mciduetoad "
    "mciduetoalzheimersdisease",
    "NC": "nc cn nl hc control controls healthy normal healthycontrol normalcontrol cognitivelynormal "
    "ctrl healthycontrols normalcontrols cognitivelyunimpaired",
}
_DIAGNOSIS_OF = {word: diagnosis for diagnosis, words in _WORDS.items() for word in words.split()}
_LEFT_OUT = ("none", "skip")

_STATES = {"1": "NC", "2": "MCI", "3": "AD"}
_CHANGES = {
    str(code): name for name, codes in (("NC", "179"), ("MCI", "248"), ("AD", "356")) for code in codes
}


def check_labels(labels: Mapping[str, str]) -> dict[str, str]:
    """The user's mapping, from a word without case to a diagnosis, or to "" for a word that is left out."""
    checked: dict[str, str] = {}
    for word, name in labels.items():
        if plain(name) not in (*_DIAGNOSIS_OF, *_LEFT_OUT):
            raise InputError(f"--label {word}={name}: the right side must be {', '.join(DIAGNOSES)} or none.")
        diagnosis = _DIAGNOSIS_OF.get(plain(name), "")
        if checked.setdefault(_spelling(str(word)), diagnosis) != diagnosis:
            raise InputError(f"--label gives '{word}' two meanings. Keep one.")
    return checked


def check_labels_occur(labels: Mapping[str, str], cells: set[str]) -> None:
    """Refuse a mapped word that is in none of the diagnosis columns' ``cells``."""
    words = {_spelling(cell) for cell in cells}
    words |= {_state(word) for word in words}
    for word, name in labels.items():
        if cells and _spelling(str(word)) not in words:
            raise InputError(
                f"--label {word}={name} has no effect, since no row has the diagnosis '{word}'. "
                f"Drop it, or correct it. {suggestion(str(word), sorted(cells)[:50])}"
            )


def known_codes(column: str, headers: set[str], cells: set[str]) -> Mapping[str, str] | None:
    """The numeric coding of an ADNI or AIBL column. DIAGNOSIS has one only in a table that is DXSUM."""
    # DXSUM never has a 0. A table that does was recoded, and its 1 and 2 mean something else.
    is_dxsum = (
        headers & {"ptid", "rid"} and headers & {"viscode2", "dxcurren", "dxchange"} and "0" not in cells
    )
    if column == "dxcurren" or (column == "diagnosis" and is_dxsum):
        return _STATES
    return _CHANGES if column == "dxchange" else None


def diagnosis_of(label: str, labels: Mapping[str, str], codes: Mapping[str, str] | None) -> str:
    """AD, MCI, NC, or "" for any other label. Raises ``ValueError`` for a number of unknown meaning."""
    word = _spelling(label)
    if word in labels:
        return labels[word]
    if re.fullmatch(r"-?[\d.,]+", word):
        if codes is None:
            raise ValueError(
                f"the diagnosis code {word} has no known meaning. Map it, as in --label {word}=AD."
            )
        return codes.get(word, "")
    word = _state(word)
    return labels.get(word, _DIAGNOSIS_OF.get(run_together(word), ""))


def _state(word: str) -> str:
    """In ADNIMERGE's "MCI to Dementia", the right side is the state at the visit."""
    before, _, state = word.partition(" to ")
    return state if state and before in _DIAGNOSIS_OF else word


def _spelling(label: str) -> str:
    return tidy_word(" ".join(label.casefold().split()))
