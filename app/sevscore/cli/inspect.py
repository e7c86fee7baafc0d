"""`sevscore inspect`."""

from pathlib import Path
from typing import TYPE_CHECKING

from sevscore.cli import notify

if TYPE_CHECKING:
    from sevscore import Scorer


def inspect(model: Path, /, *, json: bool = False) -> None:
    """Print a model's features, weights, thresholds and held-out figures.

    Parameters
    ----------
    model
        A model folder.
    json
        Print the whole sidecar as JSON instead.
    """
    from sevscore import Scorer

    scorer = Scorer.load(model)
    if json:
        print(scorer.sidecar.model_dump_json(indent=2))
        for notice in scorer.notices:
            notify(notice["message"])
    else:
        show(scorer)


def show_written(folder: Path, comparisons: str = "") -> None:
    """Summarise the model that a command has just written."""
    from sevscore import Scorer
    from sevscore.artifact.folder import REPORT

    show(Scorer.load(folder))
    if comparisons:
        print(f"\n{comparisons}")
    notify(f"Wrote {folder}. Read {folder / REPORT} before you use the model.")


def show(scorer: "Scorer") -> None:
    from rich.console import Console

    from sevscore.cli.overview import overview

    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 160
    for part in overview(scorer):
        console.print(part)
