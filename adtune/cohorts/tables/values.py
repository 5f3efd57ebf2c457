"""Reading ages, sexes, splits and dates as people write them. A value that is unclear raises ValueError."""

import re
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from functools import lru_cache

from adtune.cohorts.records import CV, TEST
from adtune.cohorts.tables.columns import plain

# ADNI and AIBL write -4 for a missing value.
_MISSING = {"", "n/a", "na", "#n/a", "nan", "null", "none", "unknown", "-", "--", ".", "?", "-4"}
_SEXES = {"M": ("m", "male", "man"), "F": ("f", "female", "woman", "w")}
_SIDES = {
    CV: ("cv", "train", "training", "val", "valid", "validation", "dev"),
    TEST: ("test", "testing", "holdout"),
}
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")
_SPREADSHEET_EPOCH = date(1899, 12, 30)
_YEAR_LAST = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2\d{2,4}\b")


def is_missing(text: str) -> bool:
    return text.casefold() in _MISSING or bool(_SPREADSHEET_ERROR.fullmatch(text))


def tidy_word(text: str) -> str:
    """Without a full stop at its end, or the ".0" that a whole number gets beside empty cells."""
    text = re.sub(r"^(-?\d+)[.,]0$", r"\1", text)
    return re.sub(r"(?<=\w)\.$", "", text)


def run_together(text: str) -> str:
    """Without case or joining punctuation. Marks such as those in "AD?" and "A-" have a meaning, and stay."""
    return re.sub(r"(?<=\w)[\s_.,'\u2019-]+(?=\w)", "", text.casefold())


def same_value(cell: str, value: str) -> bool:
    """Whatever the case and the joining punctuation, so that ADNI-1 is ADNI1."""
    numeric = not any(letter.isalpha() for letter in cell)
    return cell == value if numeric else run_together(cell) == run_together(value)


def parse_age(text: str) -> float | None:
    if text in ("", "0", "-1"):
        return None
    # BIDS caps ages at "89+", and DICOM writes "075Y".
    number = re.fullmatch(r"(\d+(?:[.,]\d*)?(?:e\+?\d\d?)?)\s*(?:\+|y|yrs?|years?)?", text, re.IGNORECASE)
    if not number or (age := float(number[1].replace(",", "."))) > 125:
        raise ValueError(f"the age '{text}' is not a number of years. Correct it, or leave it empty.")
    return age


def parse_sex(text: str) -> str:
    """M or F where that is clear. Other values only have to be told apart, so they are kept."""
    return next((sex for sex, words in _SEXES.items() if text.casefold() in words), text.upper())


def parse_split(text: str) -> str:
    for side, words in _SIDES.items():
        if plain(text) in words:
            return side
    if text:
        raise ValueError(f"the split '{text}' is unknown. Write train or test, or leave it empty.")
    return ""


def is_day_first(column: Iterable[str], *, american: bool) -> bool | None:
    """The order of day and month in a column of dates, or None if its values do not settle it."""
    dates = [found for text in column if (found := _YEAR_LAST.match(text))]
    days_first = any(int(found[1]) > 12 for found in dates)
    months_first = any(int(found[3]) > 12 for found in dates)
    if days_first != months_first:
        return days_first
    if days_first:
        return None
    if all(found[2] == "." for found in dates):
        return True
    return False if american else None


@lru_cache(maxsize=2**14)
def parse_date(text: str, day_first: bool | None) -> date | None:
    from dateutil import parser

    if not text:
        return None
    if re.fullmatch(r"[2-6]\d{4}", text):
        return _SPREADSHEET_EPOCH + timedelta(days=int(text))
    numeric = _YEAR_LAST.match(text)
    if numeric and day_first is None and int(numeric[1]) != int(numeric[3]):
        raise ValueError(
            f"the date '{text}' could have its day or its month first. Write dates as YYYY-MM-DD."
        )
    try:
        # A part that the text lacks is taken from the default, so two defaults reveal it.
        (day,) = {
            parser.parse(text, default=default, dayfirst=bool(numeric and day_first), ignoretz=True).date()
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        }
    except (ValueError, OverflowError):
        raise ValueError(f"'{text}' is not a whole date. Write it as YYYY-MM-DD.") from None
    return day
