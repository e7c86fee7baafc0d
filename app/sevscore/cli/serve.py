"""`sevscore serve`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from sevscore.service.settings import Options, Settings


def serve(models: Path | None = None, *, options: Annotated[Options | None, Parameter(name="*")] = None) -> None:
    """Serve one model, or a folder of them, over HTTP.

    Each option is also a variable: --max-batch is SEVSCORE_MAX_BATCH, and the folder is SEVSCORE_MODELS.

    Parameters
    ----------
    models
        A model folder, or a folder of them. Without it, the synthetic demo.
    """
    from sevscore.service.server import run

    given = options.model_dump(exclude_unset=True) if options else {}
    run(Settings.load(**given, **({"models": models} if models else {})))
