"""Fit, export, validate and report on severity models. Needs the extra `train`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sevscore_training.estimator import ModelWarning, RefusalWarning, SeverityClassifier

__all__ = ["ModelWarning", "RefusalWarning", "SeverityClassifier"]


def __getattr__(name: str) -> object:
    # The import is lazy, so that a command which fits nothing does not wait for torch.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from sevscore_training import estimator

    return getattr(estimator, name)
