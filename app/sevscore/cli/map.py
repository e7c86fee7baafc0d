"""`sevscore map`."""

from pathlib import Path

from sevscore.cli import need_training_extra, notify
from sevscore.cli.inspect import show_written


def map(model: Path, /, *, config: Path, out: Path, replace: bool = False) -> None:
    """Add or correct a model's FHIR mapping, with no patient data. Every score and held-out figure stays the same.

    Parameters
    ----------
    model
        A model folder.
    config
        A TOML file with a fhir table for each feature to map, as in a training config.
    out
        The model folder to write.
    replace
        Replace an existing model folder.
    """
    need_training_extra()
    from sevscore import Scorer
    from sevscore.clinical.fhir.extraction import HOW_TO_MAP, unmapped
    from sevscore_training.config import Config
    from sevscore_training.export.publish import check_destination
    from sevscore_training.release import save
    from sevscore_training.remapping import remap

    parent = Scorer.load(model)
    check_destination(out, replace)
    mapped = remap(parent, Config.load(config))
    save(mapped, out, replace=replace)
    show_written(out)
    left = unmapped(mapped.sidecar)
    if left:
        notify(f"FHIR cannot be scored yet, since these features have no mapping: {', '.join(left)}. {HOW_TO_MAP}")
