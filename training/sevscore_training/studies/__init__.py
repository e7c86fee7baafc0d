"""The two published studies that sevscore builds on, reproduced."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Findings:
    text: str
    """Markdown."""
    figures: dict[str, str]
    """SVG by file name."""
