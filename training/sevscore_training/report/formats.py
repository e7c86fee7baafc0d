"""Figures as text."""

import re

from markupsafe import Markup, escape

from sevscore.artifact.sidecar import Value
from sevscore_training.evidence.intervals import Interval

UNDEFINED = "n/a"


def figure(value: float | None, style: str = ".2f") -> str:
    return UNDEFINED if value is None else format(value, re.sub(r"^(\+?)", r"\1z", style)).replace("-", "−")


def interval(found: Interval, style: str = ".3f") -> str:
    ends = "" if found["low"] is None else f" ({figure(found['low'], style)} to {figure(found['high'], style)})"
    return figure(found["value"], style) + ends


def count(value: int | None) -> str:
    return UNDEFINED if value is None else f"{value:,}"


def share(value: float) -> str:
    """In whole percent, but never rounded to none or to all."""
    return "under 1%" if 0 < value < 0.005 else "over 99%" if 0.995 <= value < 1 else f"{value:.0%}"


def measurement(value: Value) -> str:
    """A feature's value."""
    if value is None:
        return UNDEFINED
    if isinstance(value, bool):
        return "yes" if value else "no"
    return value if isinstance(value, str) else figure(value, ",.0f" if 1e4 <= abs(value) < 1e15 else ".4g")


def with_code(text: str) -> Markup:
    """Set what stands between backticks as code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def css_string(text: str) -> Markup:
    """Quote text for a style sheet. Every character is escaped, so none can end the string or the sheet."""
    return Markup('"' + "".join(f"\\{ord(character):06x}" for character in text) + '"')


def table(headings: list[str], rows: list[list[str]]) -> str:
    """Markdown that also reads well in a terminal."""
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    rule = ["-" * width for width in widths]
    padded = (map(str.ljust, cells, widths) for cells in (headings, rule, *rows))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in padded)


FILTERS = {
    "figure": figure,
    "count": count,
    "share": share,
    "measurement": measurement,
    "with_code": with_code,
    "css_string": css_string,
}
