"""The `sevscore` command. Each command is a module here, which imports what is heavy only when it runs."""

import gc
import os
import signal
import sys
import threading
from importlib.util import find_spec

from cyclopts import App, CycloptsError, Parameter

from sevscore.errors import InputError

BAD_INPUT = 2
SOME_REFUSED = 3
INTERRUPTED = 130

COMMANDS = {
    "train": "Train, validate and export a model from a table.",
    "score": "Score a table of patients.",
    "serve": "Serve one model, or a folder of them, over HTTP.",
    "demo": "Show the ward board with synthetic patients.",
    "inspect": "Print a model's features, weights, thresholds and held-out figures.",
    "evaluate": "Validate a frozen model on new patients.",
    "outcomes": "Load or correct outcomes in the service's store, from a table.",
    "monitor": "Judge the answers that a model gave in service, month by month.",
    "recalibrate": "Adapt a model's probabilities and thresholds to a new site.",
    "thresholds": "Move a model's thresholds, with no patient data.",
    "map": "Add or correct a model's FHIR mapping, with no patient data.",
    "approve": "Let a model be served although its validation says Stop.",
    "shadow": "Let another model score the served one's patients, for the record alone.",
    "promote": "Make the shadow, or another model, the live version.",
    "rollback": "Return to the version that the live one replaced.",
    "versions": "List the versions that a model folder keeps.",
    "replay": "Score recorded patients again, each with the version that answered for them.",
    "simulate": "Write a synthetic Pathogen A cohort.",
    "study": "Reproduce the two published studies.",
    "audit": "Read the service's audit file.",
}


def _version() -> str:
    from importlib.metadata import version

    return version("sevscore")


app = App(
    name="sevscore",
    help="Learn a continuous severity score from ordered outcome categories, and serve it.",
    version=_version,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
for position, (name, summary) in enumerate(COMMANDS.items()):
    app.command(f"sevscore.cli.{name}:{name}", name=name, help=summary, sort_key=position)


def need_training_extra() -> None:
    # The submodule `map` hides the built-in of that name here.
    if not all(find_spec(name) for name in ["torch", "onnx", "sklearn", "lightgbm", "matplotlib"]):
        raise InputError("This command needs the training extra. In the source folder, run: pip install '.[train]'")


def notify(message: str) -> None:
    print(message, file=sys.stderr)


def run(arguments: list[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    try:
        status: int = app(arguments, exit_on_error=False) or 0
        sys.stdout.flush()
    except CycloptsError:
        return BAD_INPUT
    except BrokenPipeError:
        # The reader, such as `head`, has had enough; Python would complain as it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except InputError as error:
        notify(f"Error: {error}")
        return BAD_INPUT
    except OSError as error:
        notify(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}.")
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    return status


def _exit_on_signals() -> None:
    """Make SIGTERM and SIGHUP unwind the stack, as Ctrl-C does, so that drafts and temporary files are removed."""
    stopping = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]

    def stop(number: int, _: object) -> None:
        # A library may swallow the exception, so the signal is repeated until the process has ended.
        again = threading.Timer(1, signal.raise_signal, [number])
        again.daemon = True
        again.start()
        # A later signal must not interrupt the removal.
        if not isinstance(sys.exception(), SystemExit):
            sys.exit(128 + number)

    for each in stopping:
        if signal.getsignal(each) != signal.SIG_IGN:  # `nohup` asks that SIGHUP be ignored.
            signal.signal(each, stop)


def main() -> None:
    # Imports make many objects and no garbage, so the collector need not look for it so often.
    gc.set_threshold(20_000)
    if sys.argv[1:2] != ["serve"]:  # The server handles signals itself.
        _exit_on_signals()
    sys.exit(run())
