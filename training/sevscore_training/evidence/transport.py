"""How a model fares on the latest patients, or at a site, when all of training is repeated without them."""

from sevscore_training.cohort import Cohort, HeldOut, Split
from sevscore_training.evidence import metrics, performance
from sevscore_training.evidence.intervals import count_patients
from sevscore_training.evidence.performance import Data, Predictions
from sevscore_training.evidence.trade_off import caught


def describe(cohort: Cohort, split: Split, held_out: HeldOut) -> Data:
    judged = Predictions.of(cohort, held_out)
    return {
        "kind": split.kind,
        "column": split.column,
        "name": split.name,
        "patients": count_patients(judged.patients),
        "training_patients": count_patients(cohort.patients[split.training]),
        **in_brief(judged, cohort.categories),
    }


def in_brief(judged: Predictions, categories: list[str]) -> Data:
    """The figures by which one period or site is set beside another."""
    boundaries = []
    for category, risk in enumerate(metrics.risks(judged.probabilities).T, 1):
        events = judged.outcomes >= category
        calibration = performance.calibration(risk, events, judged.patients)
        del calibration["curve"]
        boundaries.append(
            {
                "category": categories[category],
                "calibration": calibration,
                **caught(judged.assigned >= category, events, judged.patients),
            }
        )
    return {"overall": performance.overall(judged), "boundaries": boundaries}
