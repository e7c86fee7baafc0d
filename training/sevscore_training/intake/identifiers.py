"""Telling row numbers, record numbers, dates and free text from predictors.

Values decide. A column's name only tips the balance where its values could be either.
"""

import re

import numpy as np
import polars as pl

from sevscore.arrays import Floats, Integers
from sevscore.artifact.measurements import named
from sevscore.tables.read.labels import as_text
from sevscore_training.intake.sheet import Labels

ROW_NUMBER, IDENTIFIER, DATE = "a row number", "an identifier", "a date or time"
FREE_TEXT, MANY_VALUES = "free text, names or identifiers", "text with too many different values"
PAIRS = "two numbers in one cell (give each a column)"
MOST_LEVELS_UNASKED = 100

_MONTH = "(jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*"
_DATE_FORMS = [
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/.] ?\d\d?[-/.] ?(\d\d|\d{4})",
    r"(19|20)\d\d-[01]\d",
    r"[012]?\d:[0-5]\d(:\d\d)?",
    rf"\d\d?\.?[- ]?{_MONTH}\.?[- ]?(\d\d|\d{{4}})",
    rf"{_MONTH}\.?[ -](\d\d?,? )?(\d\d|\d{{4}})",
]
_DATE = rf"(?i)^\s*({'|'.join(_DATE_FORMS)})([\sT,:].*)?$"
_COMPACT_DATE = r"^(19|20)\d\d(0[1-9]|1[012])(0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?(\.0)?$"
_PAIR = r"^\d{1,3} ?/ ?\d{1,3}$"
_FULL_NAME = r"^\p{Lu}[\p{L}'.-]*(,? \p{Lu}[\p{L}'.-]*){1,2}$"
_NUMBERED = "(id|no|nr|num|nbr|number|code|key)"
_NAMES_A_PERSON = re.compile(
    rf"(patient|pat|pt|subject|subj|person|participant|record|case|chart|medical record) ?{_NUMBERED}?"
    rf"|(mrn|ssn|nhs|pid|usubjid)( {_NUMBERED})?|id (patient|subject)|hospital (no|number)|id"
)
_NAMES_AN_ID = re.compile(rf".*\b(id|uuid|guid|identifier|nbr|zip|postcode|phone)\b.*|(\w+ )?{_NUMBERED}|row|index")
_NAMES_A_VOCABULARY = re.compile(
    r"(?!(n|num|number|count) )(.* )?(concept id|(icd ?\d*( ?cm)?|drg|cpt|snomed|loinc)( code)?)( ?\d+)?"
)
_NAMES_A_DATE = re.compile(r".*\b(date|datum|fecha|dob|timestamp|datetime)\b.*")
_NAMES_PRIVATE_TEXT = re.compile(
    r"((patient|pt|first|last|given|family|full|doctor|nurse) ?)?(name|surname|initials)"
    r"|.*\b(notes?|comments?|remarks?|address|e ?mail|phone|doctor|physician|consultant|nurse|clinician|surgeon)"
)


def names_a_person(column: str) -> bool:
    return bool(_NAMES_A_PERSON.fullmatch(_words(column)))


def holds_codes(column: str, cells: pl.Series) -> bool:
    """Whether numbers stand for things and have no order: by their name, or by a leading zero as in 038.9."""
    words = _words(column)
    padded = cells.dtype == pl.String and cells.head(2_000).str.contains(r"^0\d\d\.\d").any()
    return bool(_NAMES_A_VOCABULARY.fullmatch(words) or (padded and not named(column)))


def names_a_code(column: str) -> bool:
    return _words(column).endswith((" id", " code"))


def _words(column: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column))).lower()


def holds_dates(cells: pl.Series) -> bool:
    if cells.dtype.is_temporal():
        return True
    text = as_text(cells.drop_nulls().head(2_000))
    text = text.filter(text.str.contains(r"\d"))
    return len(text) * 20 >= min(cells.count(), 2_000) > 0 and (
        text.str.contains(f"{_DATE}|{_COMPACT_DATE}").sum() > 0.8 * len(text)
    )


def why_number_is_no_feature(column: str, cells: pl.Series, values: Floats, outcomes: Integers) -> str | None:
    present = np.abs(values) < 1e30
    numbers, outcomes = values[present], outcomes[present]
    if len(numbers) < 10:
        return None
    if _NAMES_A_DATE.fullmatch(_words(column)) and np.median(numbers) > 3_000:
        return DATE
    if (numbers != np.floor(numbers)).any() or numbers.min() < 0:
        return None
    if np.median(numbers) >= 1e13:
        return IDENTIFIER  # So long that floats may not even tell them apart.
    distinct, first = np.unique(numbers, return_index=True)
    count, repeats, span = len(distinct), len(numbers) - len(distinct), np.ptp(distinct) + 1
    rises = (np.diff(numbers) >= 0).mean()
    in_order = max(rises, (np.diff(numbers) <= 0).mean()) > 0.98
    if repeats <= 0.02 * len(numbers):
        # Measurements drawn from so narrow a range would repeat far more often.
        chance_repeats = len(numbers) ** 2 / (2 * span)
        if in_order or span <= 1.02 * count or chance_repeats > 10 + 4 * repeats:
            return ROW_NUMBER if distinct[0] <= 1 or span <= 1.02 * count else IDENTIFIER
    if count <= 20:
        return None
    padded = cells.dtype == pl.String and cells.str.contains(r"^\s*0\d{3,}\s*$").any()
    # Each patient's rows in turn; a file that is sorted by age has no 150 different ages.
    numbered_in_turn = in_order and count > 150 and span <= 1.1 * count
    named_so = names_a_person(column) or (_NAMES_AN_ID.fullmatch(_words(column)) and count > len(numbers) / 3)
    if padded or numbered_in_turn or named_so or _are_serial(distinct, outcomes[first]):
        return IDENTIFIER
    return None


def _are_serial(distinct: Floats, outcomes: Integers) -> bool:
    """Long whole numbers that are not rounded, and neither bunch as a measurement does nor bear on the outcome."""
    middle = np.median(distinct)
    if middle < 1e4 or (distinct % 10 == 0).mean() > 0.5:
        return False
    ranks = np.linspace(0, 1, len(distinct))
    flat = np.abs((distinct - distinct[0]) / np.ptp(distinct) - ranks).max() < 0.02 + 1.6 / len(distinct) ** 0.5
    centred = outcomes - outcomes.mean()
    shapes = [(shape - shape.mean()) / shape.std() for shape in (ranks, np.abs(ranks - 0.5))]
    bears = any(abs(shape @ centred) > 3 * np.linalg.norm(centred) for shape in shapes)
    return bool(flat or middle >= 1e6) and not bears


def why_text_is_no_feature(column: str, labels: Labels, patients: Integers) -> str | None:
    """A level is shared by many patients, and is short."""
    present = labels.codes >= 0
    pairs = np.unique(patients[present] * len(labels.names) + labels.codes[present])
    shared_by = np.bincount(pairs % max(len(labels.names), 1), minlength=len(labels.names))
    alone = int((shared_by == 1).sum())
    words = np.array([len(name.split()) for name in labels.names])
    if _are_many(labels, _PAIR):
        return PAIRS
    if _are_many(labels, _FULL_NAME):
        return FREE_TEXT
    if alone > len(pairs) / 3 or (alone >= 5 and (alone > len(pairs) / 20 or alone > len(shared_by) / 2)):
        return IDENTIFIER if words.max() == 1 and all(re.search(r"\d", name) for name in labels.names) else FREE_TEXT
    if len(labels.names) > 10 and names_a_person(column):
        return IDENTIFIER
    if len(labels.names) > min(MOST_LEVELS_UNASKED, max(15, 2 * len(pairs) ** 0.5)):
        return MANY_VALUES
    private = len(labels.names) > 2 and _NAMES_PRIVATE_TEXT.fullmatch(_words(column))
    phrases = words[shared_by == 1]
    if private or (phrases > 5).any() or (phrases > 1).sum() > len(words) / 2 or (words > 12).any():
        return FREE_TEXT
    return None


def _are_many(labels: Labels, pattern: str) -> bool:
    return len(labels.names) > 15 and pl.Series(labels.names).str.contains(pattern).sum() > 0.9 * len(labels.names)
