"""Score patients with a trained severity model."""

from typing import TYPE_CHECKING

from sevscore.errors import InputError, ModelError, Refused

if TYPE_CHECKING:
    from sevscore.scorer import Scorer

__all__ = ["InputError", "ModelError", "Refused", "Scorer"]


def __getattr__(name: str) -> object:
    # Lazy, so that `sevscore --help` does not load ONNX Runtime.
    if name != "Scorer":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from sevscore.scorer import Scorer

    return Scorer
