"""Figures as text."""

import re

from markupsafe import Markup, escape

from sevscore.sidecar import Value

UNDEFINED = "n/a"


def figure(value: float | None, style: str = ".2f") -> str:
    return UNDEFINED if value is None else format(value, re.sub(r"^(\+?)", r"\1z", style)).replace("-", "−")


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
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", escape(text)))


FILTERS = {"figure": figure, "count": count, "share": share, "measurement": measurement, "with_code": with_code}
