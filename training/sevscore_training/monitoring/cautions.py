"""What calls for care in a report on served answers, beyond the concerns of any validation."""

from collections.abc import Iterator

from sevscore.artifact.approval import CAUTION
from sevscore_training.evidence.blanks import MANY
from sevscore_training.evidence.concerns import ORC_LOSS
from sevscore_training.evidence.performance import Data
from sevscore_training.monitoring.stays import UNKNOWN_OUTCOME, Stays


def cautions(figures: Data, stays: Stays) -> list[dict[str, str]]:
    messages = [*_coverage(stays), *_months(figures), *_shadows(figures)]
    return [{"level": CAUTION, "message": message} for message in messages]


def _coverage(stays: Stays) -> Iterator[str]:
    counts = stays.counts
    still_open = counts["open"] / (counts["open"] + counts["closed"])
    if still_open >= MANY:
        yield (
            f"{still_open:.0%} of the stays have no outcome yet. Those that end first are not typical, so the risks "
            "may seem too high or too low. Rely on the months in which few stays are open."
        )
    late = counts["answered_after_outcome"] / counts["closed"]
    if late >= MANY:
        yield (
            f"{late:.0%} of the judged stays were sent only after their outcome, with an earlier `time`. Nobody could "
            "act on those answers, so their alerts and warning times show only what might have been."
        )
    keyless = counts["records_without_patient"] / counts["records"]
    if keyless >= MANY:
        yield f"{keyless:.0%} of the records name no `patient`, and are in no figure. Send the stay's key with each."
    if UNKNOWN_OUTCOME in stays.left_out:
        yield "Stays are left out whose outcome is none of this model's. Correct those with `sevscore outcomes`."


def _months(figures: Data) -> Iterator[str]:
    """A fall in the latest month would hardly show in the figure for all months together."""
    before = figures["at_training"].get("orc", figures["overall"]["orc"])["value"]
    judged = [month for month in figures["months"] if month["overall"]]
    if len(judged) > 1:
        orc = judged[-1]["overall"]["orc"]
        if orc["high"] is not None and orc["high"] < before - ORC_LOSS:
            yield f"In {judged[-1]['month']} the ranking is worse (ORC {orc['value']:.2f}, from {before:.2f})."


def _shadows(figures: Data) -> Iterator[str]:
    for shadow in figures["shadows"]:
        if shadow["refused"] != 0:
            yield (
                f"The shadow {shadow['model']['version']} refused some stays that the live model scored. They are left "
                "out of the comparison, and would get no score if it were promoted."
            )
