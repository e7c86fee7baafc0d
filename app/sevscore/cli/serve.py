from typing import Annotated

from cyclopts import App, Parameter, config

from sevscore.service.settings import Settings

DEFAULTS = Settings()

serve = App(name="serve", config=config.Env("SEVSCORE_", command=False))


@serve.default
def _serve(settings: Annotated[Settings, Parameter(name="*")] = DEFAULTS) -> None:
    """Serve one model, or a folder of them, over HTTP."""
    from sevscore.service.server import run

    run(settings)
