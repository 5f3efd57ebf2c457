"""The spellings of a subject's id."""

import re

ADNI_ID = re.compile(r"(?:sub-)?(?:ADNI[_-]?)?(\d{3})[_-]?S[_-]?(\d{4,5})", re.IGNORECASE)


def subject_key(subject: str) -> str:
    """The one spelling by which ids are compared.

    ``003_S_1074``, ``sub-ADNI003S1074`` and the RID ``1074`` share a key. So do ids that differ by what BIDS
    and Excel do to them: a ``sub-`` prefix, letter case, separators and a number's leading zeros.
    """
    subject = subject.strip()
    if adni := ADNI_ID.fullmatch(subject):
        subject = adni[2]
    key = re.sub(r"^sub-|[\s_-]", "", subject.casefold())
    return (key.lstrip("0") or "0") if key.isdecimal() else key


def subject_name(subject: str) -> str:
    """The id as it is shown: ADNI's own spelling for its subjects, and otherwise the user's."""
    adni = ADNI_ID.fullmatch(subject)
    return f"{adni[1]}_S_{adni[2]}" if adni else subject


def adni_site(subject: str) -> str:
    adni = ADNI_ID.fullmatch(subject)
    return adni[1] if adni else ""
