"""`sevscore thresholds`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from sevscore.cli import need_training_extra
from sevscore.cli.inspect import show_written


def thresholds(
    model: Path, /, *, rule: Annotated[str, Parameter(allow_leading_hyphen=True)], out: Path, replace: bool = False
) -> None:
    """Move a model's thresholds, with no patient data. Every score and probability stays the same.

    Parameters
    ----------
    model
        A model folder.
    rule
        auto, most-likely, prevalence, sensitivity:0.9, or your own cut-offs.
    out
        The model folder to write.
    replace
        Replace an existing model folder.
    """
    need_training_extra()
    from sevscore import Scorer
    from sevscore_training.export.publish import check_destination
    from sevscore_training.release import save
    from sevscore_training.rethresholding import move_thresholds

    parent = Scorer.load(model)
    check_destination(out, replace)
    save(move_thresholds(parent, rule), out, replace=replace)
    show_written(out)
