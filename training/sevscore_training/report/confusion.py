"""The confusion table as text, with totals that give no hidden count away."""

from collections.abc import Sequence

from sevscore_training.privacy import FEWEST_PATIENTS


def with_totals(confusion: list[list[int | None]]) -> list[list[str]]:
    """The table with one more column and one more row, which hold the totals."""
    # A model of format 1 stores small counts as they are.
    rows = [[None if cell and cell < FEWEST_PATIENTS else cell for cell in row] for row in confusion]
    table = [[*(_total([cell]) for cell in row), _total(row)] for row in rows]
    column_totals = [_total(column) for column in zip(*rows, strict=True)]
    return [*table, [*column_totals, _total([cell for row in rows for cell in row])]]


def _total(cells: Sequence[int | None]) -> str:
    """Only the counts that are shown are added up. An exact total, less those, would be the hidden count."""
    shown = sum(cell or 0 for cell in cells)
    if None not in cells:
        return f"{shown:,}"
    return f"{shown:,} + few" if shown else "few"
