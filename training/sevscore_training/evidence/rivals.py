"""The model beside scores that are already in use, such as NEWS2. Differences are ours minus theirs."""

import numpy as np
from scipy.stats import rankdata
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.preprocessing import StandardScaler

from sevscore.arrays import Flags, Floats, Integers
from sevscore.errors import InputError
from sevscore_training import privacy
from sevscore_training.cohort import ExistingScore, HeldOut
from sevscore_training.evidence import metrics
from sevscore_training.evidence.intervals import Estimate, count_patients, mean, proportion
from sevscore_training.evidence.performance import CUT_OFFS, SMALLEST_GROUP, Data, Predictions


def compare(scores: list[ExistingScore], held_out: HeldOut, judged: Predictions, categories: list[str]) -> Data:
    """The first score that the user named is the main comparator, and the others follow it."""
    found = [_beside(score, held_out, judged, categories) for score in scores]
    return {"existing_score": found[0], "other_scores": found[1:]} if found else {}


def compared(evidence: Data) -> list[Data]:
    """Each comparison that the evidence holds."""
    return [evidence["existing_score"], *evidence["other_scores"]] if "existing_score" in evidence else []


def _beside(score: ExistingScore, held_out: HeldOut, judged: Predictions, categories: list[str]) -> Data:
    values = score.values[held_out.rows]
    known = ~np.isnan(values)
    if count_patients(judged.patients[known]) < SMALLEST_GROUP:
        raise InputError(
            f"The column {score.column} has a value for fewer than {SMALLEST_GROUP} of the patients who are judged."
            " Compare with another."
        )
    theirs = -values[known] if score.lower_is_worse else values[known]
    shared, places, folds = judged[known], metrics.ranks(theirs), held_out.folds[known]

    def concordances(outcomes: Integers | Flags) -> Data:
        ours, other = metrics.concordance(shared.ranks, outcomes), metrics.concordance(places, outcomes)
        return _side_by_side(ours, other, shared.patients)

    boundaries = []
    for category, risk in enumerate(metrics.risks(shared.probabilities).T, 1):
        events = shared.outcomes >= category
        boundaries.append(
            {
                "category": categories[category],
                "auc": concordances(events),
                "same_alert_rate": _at_same_alert_rate(shared.assigned >= category, theirs, events, shared.patients),
                **_as_risks(shared, risk, theirs, events, folds),
            }
        )
    return {
        "column": score.column,
        "lower_is_worse": score.lower_is_worse,
        "rows": len(places),
        "orc": concordances(shared.outcomes),
        "boundaries": boundaries,
    }


def _side_by_side(ours: Estimate, theirs: Estimate, patients: Integers) -> Data:
    return {
        "ours": ours.interval(patients, 0, 1),
        "theirs": theirs.interval(patients, 0, 1),
        "difference": (ours - theirs).interval(patients),
    }


def _at_same_alert_rate(alerts: Flags, theirs: Floats, events: Flags, patients: Integers) -> Data | None:
    """Give the other score as many alerts as ours raised. None if the alerts or events are too few to show."""
    if not (privacy.are_enough(patients[alerts]) and privacy.are_enough(patients[events])):
        return None
    # Patients who tie at the cut-off share the alerts that are left, as if lots were drawn among them.
    cut_off = np.sort(theirs)[-alerts.sum()]
    above, tied = theirs > cut_off, theirs == cut_off
    their_alerts = above + tied * (alerts.sum() - above.sum()) / tied.sum()
    our_alerts = alerts.astype(float)
    our_hits, their_hits, happened = mean(our_alerts * events), mean(their_alerts * events), mean(events.astype(float))
    return {
        "alert_rate": proportion(alerts, patients),
        "sensitivity": _side_by_side(our_hits / happened, their_hits / happened, patients),
        "ppv": _side_by_side(our_hits / mean(our_alerts), their_hits / mean(their_alerts), patients),
    }


def _as_risks(shared: Predictions, our_risk: Floats, theirs: Floats, events: Flags, folds: Integers) -> Data:
    """The decision curves (Vickers and Elkin, 2006), and the AUC of their score with ours and without it.

    A score states no risk, so cross-validated logistic regression gives it one. The regression sees its value and its
    rank, so that a skewed score is not put at a disadvantage.
    """
    enough = all(privacy.are_enough(shared.patients[rows]) for rows in (events, ~events))
    if not enough or any(len(np.unique(folds[rows])) < 2 for rows in (events, ~events)):
        return {"net_benefit": None, "added": None}
    alone = _cross_validated_risk([theirs, rankdata(theirs)], events, folds)
    both = _cross_validated_risk([theirs, rankdata(theirs), shared.scores], events, folds)
    curves = {"model": our_risk, "theirs": alone, "everyone": np.ones(len(events))}
    with_ours, without = (metrics.concordance(metrics.ranks(risk), events) for risk in (both, alone))
    return {
        "net_benefit": {"risk": CUT_OFFS.tolist()}
        | {name: metrics.net_benefit(risk, events, CUT_OFFS).round(4).tolist() for name, risk in curves.items()},
        "added": _side_by_side(with_ours, without, shared.patients),
    }


def _cross_validated_risk(columns: list[Floats], events: Flags, folds: Integers) -> Floats:
    terms = StandardScaler().fit_transform(np.column_stack(columns))
    probabilities = cross_val_predict(
        LogisticRegression(), terms, events, cv=PredefinedSplit(folds), method="predict_proba"
    )
    risk: Floats = probabilities[:, 1]
    return risk
