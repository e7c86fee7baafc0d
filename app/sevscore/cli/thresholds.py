"""`sevscore thresholds`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from sevscore.cli import need_training_extra, notify
from sevscore.cli.inspect import show_written
from sevscore.errors import InputError


def thresholds(
    model: Path,
    /,
    *,
    rule: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    out: Path | None = None,
    replace: bool = False,
) -> None:
    """Move a model's thresholds, with no patient data. Every score and probability stays the same.

    Without a rule, print the trade-off: alerts in 100 patients, sensitivity and PPV along the score.

    Parameters
    ----------
    model
        A model folder.
    rule
        alert-rate:0.1, risk:0.2, sensitivity:0.9, auto, most-likely, prevalence, or your own cut-offs.
        An alert rate or a risk is for the worst category, or give one for each boundary from the mildest up.
    out
        The model folder to write.
    replace
        Replace an existing model folder.
    """
    if (rule is None) != (out is None):
        raise InputError("To move the thresholds, give both --rule and --out. To see the trade-off, give neither.")
    need_training_extra()
    from sevscore import Scorer
    from sevscore_training.export.publish import check_destination
    from sevscore_training.release import save
    from sevscore_training.report import terminal
    from sevscore_training.rethresholding import move_thresholds, trade_off

    parent = Scorer.load(model)
    if rule is None or out is None:
        rows, source = trade_off(parent)
        print(f"{source} Brackets hold 95% intervals.", terminal.trade_off(rows, parent.sidecar.categories), sep="\n\n")
        now = ", ".join(f"{threshold:.2f}" for threshold in parent.sidecar.thresholds)
        notify(f"The thresholds are now {now}. To move them, add --rule alert-rate:0.1 --out DIR, or another rule.")
        return
    check_destination(out, replace)
    save(move_thresholds(parent, rule), out, replace=replace)
    show_written(out)
