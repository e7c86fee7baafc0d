"""`sevscore monitor`."""

from pathlib import Path

from sevscore.cli import need_training_extra
from sevscore.cli.evaluate import check_destination, deliver
from sevscore.cli.progress import progress


def monitor(audit: str, model: Path, /, *, out: Path | None = None, json: bool = False) -> None:
    """Judge the answers that a model gave in service against the outcomes, and compare its shadows with it.

    Parameters
    ----------
    audit
        The file or PostgreSQL URL that `sevscore serve --audit` was given. The service may be running.
    model
        A model folder. MODEL@VERSION names a version that it has kept.
    out
        Write the full report to this .html file, or its figures to this .json file.
    json
        Print every figure as JSON, in place of the summary.
    """
    need_training_extra()
    from sevscore import Scorer
    from sevscore.artifact.versions import folder_of
    from sevscore.store.monitoring import Served
    from sevscore.store.store import open_store
    from sevscore_training import monitoring

    name, _, version = model.name.rpartition("@")
    if name and not model.exists():
        model = folder_of(model.with_name(name), version)
        kept = Scorer.load(model)
        scorer = Scorer(name, kept.sidecar, kept.onnx, kept.approval)
    else:
        scorer = Scorer.load(model)
    if out:
        check_destination(out, model, Path(audit))
    with progress("Reading") as advance, open_store(audit) as store:
        served = Served(store)
        advance("Judging")
        figures = monitoring.monitor(served, scorer)
    deliver(figures, scorer, out, json)
