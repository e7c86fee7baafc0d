"""Moving a model's thresholds without its patients, from the scores and the head that its sidecar describes."""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from sevscore.arrays import Floats, Integers
from sevscore.artifact.sidecar import QUANTILES, Sidecar
from sevscore.errors import ModelError
from sevscore.scorer import Scorer
from sevscore_training.calibration.thresholds import parse_rule, settle
from sevscore_training.evidence import rivals
from sevscore_training.evidence.concerns import concerns
from sevscore_training.evidence.performance import Data
from sevscore_training.evidence.trade_off import UNMEASURED, along_the_score, read_at
from sevscore_training.model.head import Calibration
from sevscore_training.release import TrainedModel, complete, describe_thresholds, stored_head

STAND_INS = 50_000
"""This many made-up scores take the place of the training patients, whom a model folder does not hold."""
GOLDEN_RATIO = (1 + 5**0.5) / 2


def move_thresholds(parent: Scorer, thresholds: str) -> TrainedModel:
    """Give the model under another rule. Its ONNX file, and so each score and probability, stays the same."""
    old = parent.sidecar
    asked = replace(parse_rule(thresholds, len(old.categories), "--rule"), milder=tuple(old.thresholds[:-1]))
    head, scores = stored_head(parent), _training_scores(old)
    outcomes = _outcomes(head.probabilities(scores))
    # The training scores of a flexible encoder part the outcomes too well to promise a sensitivity by themselves.
    held_out = _held_out_scores(old.metrics["scores"]) if asked.kind == "sensitivity" else None
    fitted = Calibration(head, scores, outcomes, *(held_out or (scores, outcomes)))
    rule, cuts = settle(asked, fitted, old.categories, "--rule")

    # Given cut-offs are the same whatever the sample. Other rules keep the variation that training measured.
    varying: Data = {"threshold_sd": []} if rule.kind == "given" else {}
    described = describe_thresholds(scores, np.arange(len(scores)), rule, cuts)
    draft = old.model_copy(update=described | varying | {"fit": old.fit | {"rule": thresholds}})
    metrics: Data = _without_threshold_figures(old.metrics) | {"thresholds_moved_from": parent.version}
    for position, boundary in enumerate(metrics["boundaries"]):
        boundary |= read_at(metrics.get("trade_off", []), cuts[position], position)
    return complete(draft, parent.onnx, metrics | {"concerns": concerns(metrics, draft)})


def trade_off(scorer: Scorer) -> tuple[list[Data], str]:
    """The validation's table of thresholds, and in words where its figures come from."""
    metrics = scorer.sidecar.metrics
    if metrics.get("trade_off"):
        return metrics["trade_off"], f"Held out: {metrics['method']}, {metrics['rows']:,} rows."
    held_out = _held_out_scores(metrics["scores"]) if "scores" in metrics else None
    if held_out is None:
        raise ModelError(f"{scorer.name} holds no held-out figures along its score. Train it again.")
    scores, outcomes = held_out
    rows = along_the_score(scores, outcomes, np.arange(len(scores)), scorer.sidecar.categories)
    return rows, "Approximate: read from the histograms of the held-out scores."


def _training_scores(sidecar: Sidecar) -> Floats:
    """Rising scores that are spread as the training patients' were."""
    weights = np.repeat(sidecar.category_shares, QUANTILES)
    quantiles = np.ravel(sidecar.score_quantiles)
    scores: Floats = np.quantile(quantiles, _evenly(STAND_INS), weights=weights, method="inverted_cdf")
    return scores


def _outcomes(probabilities: Floats) -> Integers:
    """Outcomes in these proportions. Multiples of the golden ratio fill 0 to 1 more evenly than random draws do."""
    draws = np.arange(len(probabilities)) * GOLDEN_RATIO % 1
    outcomes: Integers = (draws[:, None] > probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)
    return outcomes


def _held_out_scores(stored: Data) -> tuple[Floats, Integers] | None:
    """Scores and outcomes that fill the validation's histograms evenly; None if an outcome was too rare to have one."""
    if None in stored["histogram"]:
        return None
    below = [np.cumsum([0, *counts]) for counts in stored["histogram"]]
    scores = [np.interp(_evenly(counts[-1]), counts / counts[-1], stored["edges"]) for counts in below]
    return np.concatenate(scores), np.repeat(np.arange(len(scores)), [*map(len, scores)])


def _evenly(count: int) -> Floats:
    return (np.arange(count) + 0.5) / count


def _without_threshold_figures(metrics: Data) -> Data:
    """The evidence, with every figure that depends on the categories given left undefined."""
    metrics = deepcopy(metrics)
    groups = [group for split in metrics["subgroups"].values() for group in split["groups"]]
    for judged in [metrics, *groups, *metrics.get("splits", [])]:
        judged["overall"] |= dict.fromkeys(["kappa", "accuracy", "under_triage", "over_triage"], UNMEASURED)
        for boundary in judged["boundaries"]:
            boundary |= dict.fromkeys(["sensitivity", "ppv"], UNMEASURED)
    for boundary in metrics["boundaries"]:
        boundary |= dict.fromkeys(["specificity", "npv", "alert_rate"], UNMEASURED)
    for rival in rivals.compared(metrics):
        for boundary in rival["boundaries"]:
            boundary["same_alert_rate"] = None
    for category in metrics["categories"]:
        category |= {"assigned": None, "recall": UNMEASURED}
    return metrics | {"stability": None, "confusion": [[None] * len(row) for row in metrics["confusion"]]}
