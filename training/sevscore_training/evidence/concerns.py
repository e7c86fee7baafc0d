"""What should stop a deployment, and what calls for care.

The cut-offs are conventions; docs/validation.md lists them.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from sevscore.artifact.approval import CAUTION, SMALL_SAMPLE, STOP
from sevscore.artifact.folder import DEMO_NOTICE
from sevscore.artifact.sidecar import Sidecar
from sevscore_training.evidence import overlap, rivals
from sevscore_training.evidence.intervals import Interval
from sevscore_training.evidence.performance import Data

WEAK_ORC = 0.65
SUSPECT_ORC = 0.97
ORC_LOSS = 0.05
SLOPES = (0.8, 1.25)
INTERCEPTS = (-0.25, 0.25)
CALIBRATION_ERROR = 0.05
LEAST_REACH = 0.4
COMMON = 20
LEAST_SENSITIVITY = 0.5
FEW_PATIENTS = 100
LEFT_OUT = 0.1
SKILL_COST = 2
SUBGROUP_GAP = 0.05
LARGE_PSI = 0.25
MISSING_SHIFT = 0.2
NAMES_SHOWN = 6
NEEDED_ON_CARD = {"intended_use": "intended use", "population": "population", "outcome": "outcome's definition"}


class Concern(NamedTuple):
    level: str
    message: str


_stop, _caution = partial(Concern, STOP), partial(Concern, CAUTION)


def concerns(evidence: Data, sidecar: Sidecar) -> list[dict[str, str]]:
    checks = [_data, _blank_outcomes, _ranking, _calibration, _thresholds, _size]
    checks += [_splits, _rivals, _subgroups, _drift, _card]
    found = [concern for check in checks for concern in check(evidence, sidecar)]
    return [concern._asdict() for concern in sorted(found, key=lambda concern: concern.level != STOP)]


def or_worse(category: str, categories: list[str]) -> str:
    return f"“{category}”" if category == categories[-1] else f"“{category}” or worse"


def has_drifted(entry: Data) -> bool:
    moved = entry["psi"] is not None and entry["psi"] > max(LARGE_PSI, entry["psi_by_chance"])
    return bool(moved or abs(entry["missing"] - entry["training_missing"]) > MISSING_SHIFT)


def _data(evidence: Data, sidecar: Sidecar) -> Iterator[Concern]:
    cohort = evidence["cohort"]
    if sidecar.card.demo:
        yield _stop(f"{DEMO_NOTICE} The model learned from simulated patients.")
    if cohort["leaking"]:
        yield _stop(
            f"The outcome seems to be given away by {_listed(cohort['leaking'])}. Unless that is known at the "
            "moment of scoring, every figure here is too good: train again without it."
        )
    if evidence.get("overlap"):
        yield _stop(f"{overlap.in_words(evidence['overlap'])}, so the figures are too good. Use new patients.")
    left_out = sum(cohort["left_out"].values())
    share = left_out / (left_out + cohort["rows"])
    if share > LEFT_OUT:
        yield _caution(
            f"{share:.0%} of the file's rows were left out. The figures may not hold for patients like them."
        )


def _blank_outcomes(evidence: Data, sidecar: Sidecar) -> Iterator[Concern]:
    blank = evidence.get("blank_outcomes")
    if not (blank and (blank["score"] or blank["features"])):
        return
    traits = [*blank["features"]]
    if blank["score"]:
        traits.insert(0, f"their scores, which are {'higher' if blank['score'] > 0 else 'lower'}")
    yield _stop(
        f"{blank['share']:.0%} of the rows have no outcome, and those patients differ from the rest (in "
        f"{_listed(traits)}), so risks and figures from the rest alone may be biased. Find the missing outcomes, or "
        "use a horizon or a period of admission for which nearly every outcome is known."
    )


def _ranking(evidence: Data, sidecar: Sidecar) -> Iterator[Concern]:
    orc, skill = evidence["overall"]["orc"], evidence["overall"]["skill"]
    if orc["value"] <= 0.5 or (orc["low"] is not None and orc["low"] <= 0.5):
        yield _stop(f"The score is not shown to rank patients better than chance (ORC {orc['value']:.2f}).")
    elif orc["value"] < WEAK_ORC:
        yield _caution(f"The score ranks patients only weakly (ORC {orc['value']:.2f}, where 0.5 is chance).")
    elif orc["value"] > SUSPECT_ORC and not (sidecar.card.demo or evidence["cohort"]["leaking"]):
        yield _caution(
            f"The ranking is nearly perfect (ORC {orc['value']:.3f}). On real patients that often means that several "
            "features together give the outcome away: check that each is known at the moment of scoring."
        )
    if skill["low"] is not None and skill["low"] <= 0:
        yield _stop("The probabilities are not shown to beat giving every patient the same, average risks.")
    before = evidence.get("at_training", {}).get("orc", {}).get("value")
    if before and _below(orc, before) and orc["value"] < before - ORC_LOSS:
        yield _caution(
            f"The score ranks these patients worse than at training (ORC {orc['value']:.2f}, from {before:.2f})."
        )


def _calibration(evidence: Data, sidecar: Sidecar) -> Iterator[Concern]:
    cure = " `sevscore recalibrate` adapts the risks to these patients." if "drift" in evidence else ""
    for level, found in _calibration_faults(evidence, sidecar).items():
        yield Concern(level, f"The stated risk {found}.{cure}")


def _calibration_faults(judged: Data, sidecar: Sidecar) -> dict[str, str]:
    """For each level of concern that applies, the words that follow "the stated risk"."""
    faults: dict[str, list[str]] = {STOP: [], CAUTION: []}
    for boundary in judged["boundaries"]:
        fault = _miscalibration(boundary["calibration"], judged["patients"])
        if fault:
            faults[fault.level].append(f"of {or_worse(boundary['category'], sidecar.categories)} is {fault.message}")
    return {level: "; that ".join(found) for level, found in faults.items() if found}


def _miscalibration(calibration: Data, patients: int) -> Concern | None:
    intercept, slope = calibration["intercept"], calibration["slope"]
    found = []
    level = _departure(intercept, 0, *INTERCEPTS)
    if level:
        rates = f"{calibration['predicted']:.1%} predicted, {calibration['observed']:.1%} observed"
        found.append(Concern(level, f"too {'low' if intercept['value'] > 0 else 'high'} ({rates})"))
    level = _departure(slope, 1, *SLOPES)
    if level:
        found.append(Concern(level, f"too {'extreme' if slope['value'] < 1 else 'timid'} (slope {slope['value']:.2f})"))
    # A perfect model's error is about 1.3 / √patients at most.
    if calibration["error"] > max(CALIBRATION_ERROR, 2 / patients**0.5):
        found.append(Concern(CAUTION, f"off by {calibration['error'] * 100:.0f} percentage points on average"))
    return min(found, key=lambda fault: fault.level != STOP, default=None)


def _departure(figure: Interval, ideal: float, low: float, high: float) -> str | None:
    if _below(figure, low) or _above(figure, high):
        return STOP
    differs = _below(figure, ideal) or _above(figure, ideal)
    return CAUTION if differs and not low <= (figure["value"] or 0) <= high else None


def _thresholds(evidence: Data, sidecar: Sidecar) -> Iterator[Concern]:
    is_moved = "thresholds_moved_from" in evidence
    if is_moved:
        yield _caution(
            "The thresholds were moved after validation. Any sensitivity, PPV or alert rate is read from the "
            "validation's table of thresholds, and the other figures that depend on them are not measured. "
            "`sevscore evaluate` measures them on new patients."
        )
    rare = [
        c
        for c in evidence["categories"]
        if not is_moved and (c["assigned"] or 0) < LEAST_REACH * c["observed"] and c["observed"] >= COMMON
    ]
    for category in rare:
        level = STOP if category["assigned"] == 0 and category["category"] == sidecar.categories[-1] else CAUTION
        given = "to fewer than five patients" if category["assigned"] is None else f"{category['assigned']:,} times"
        yield Concern(
            level,
            f"“{category['category']}” happened {category['observed']:,} times, but the model gave it "
            f"{given}. Review the thresholds.",
        )
    worst = evidence["boundaries"][-1]
    if _below(worst["sensitivity"], LEAST_SENSITIVITY):
        yield _caution(
            f"{1 - worst['sensitivity']['value']:.0%} of the patients whose outcome was “{worst['category']}” were "
            "given a milder category, so a milder category does not rule it out. To catch more, at the cost of "
            "more alerts, run `sevscore thresholds` with `--rule sensitivity:0.9`."
        )


def _size(evidence: Data, sidecar: Sidecar) -> Iterator[Concern]:
    size = evidence.get("sample_size")
    if size and size["needed"] and size["patients"] < size["needed"]:
        # The criteria foretell overfitting. Held-out patients show whether it came about.
        held_out = [*_ranking(evidence, sidecar), *_calibration(evidence, sidecar)]
        yield Concern(
            STOP if any(concern.level == STOP for concern in held_out) else CAUTION,
            f"{SMALL_SAMPLE} ask for {size['needed']:,} patients for "
            f"{size['parameters']} parameters, and there are {size['patients']:,}. Add patients or drop features.",
        )
    if "drift" in evidence and evidence["patients"] < FEW_PATIENTS:
        yield _stop(f"{evidence['patients']} patients are too few to validate a model on. Collect more.")
    few = [f"“{c['category']}” ({c['patients']})" for c in evidence["categories"] if c["patients"] < FEW_PATIENTS]
    if few:
        yield _caution(f"Fewer than {FEW_PATIENTS} patients had {_listed(few)}, so the figures there are imprecise.")


def _rivals(evidence: Data, sidecar: Sidecar) -> Iterator[Concern]:
    cost = evidence["multinomial"]["difference"]["skill"]
    if _below(cost, 0) and cost["value"] < -SKILL_COST:
        rival, lesson = (
            ("refitted on these patients", "The model may not suit this site.")
            if "drift" in evidence
            else ("on the same folds", "One score, or this encoder, may be the wrong shape for these outcomes.")
        )
        yield _caution(f"Multinomial regression {rival} has {-cost['value']:.1f} points more skill. {lesson}")
    for existing in rivals.compared(evidence):
        column = existing["column"]
        if _below(existing["orc"]["difference"], 0):
            yield _stop(f"The existing score {column} ranks these patients better than this model does.")
        if _below(existing["orc"]["theirs"], 0.5):
            yield _caution(
                f"{column} ranks patients backwards, so the comparison with it is unfair. Check its direction: "
                f"`--compare {column}:lower` takes a lower value as worse, and `--compare {column}` a higher one."
            )


def _splits(evidence: Data, sidecar: Sidecar) -> Iterator[Concern]:
    usual = evidence["overall"]["orc"]["value"]
    miscalibrated_sites = []
    for split in evidence.get("splits", []):
        orc, is_time = split["overall"]["orc"], split["kind"] == "time"
        whom = "the latest patients" if is_time else f"the patients whose {split['column']} is “{split['name']}”"
        if _below(orc, usual - ORC_LOSS):
            yield Concern(
                CAUTION if _above(orc, 0.5) else STOP,
                f"Trained without {whom}, the score ranks them worse (ORC {orc['value']:.2f}, from {usual:.2f}). "
                "Check whether their features are measured and coded alike.",
            )
        elif is_time and not _above(orc, 0.5):
            yield _caution(f"Trained without {whom}, the score is not shown to rank them better than chance.")
        faults = _calibration_faults(split, sidecar)
        if is_time:
            for level, found in faults.items():
                yield Concern(
                    level, f"Trained without {whom}, their stated risk {found}. Train or recalibrate on recent ones."
                )
        elif STOP in faults:
            # Among many sites some look a little off by chance, so only the clear faults are named.
            miscalibrated_sites.append(f"“{split['name']}”")
    if miscalibrated_sites:
        yield _caution(
            f"Trained on the other sites, the risks are clearly off at {_listed(miscalibrated_sites)}. "
            "Run `sevscore recalibrate` for each site before its risks are used."
        )


def _subgroups(evidence: Data, sidecar: Sidecar) -> Iterator[Concern]:
    least = evidence["overall"]["orc"]["value"] - ORC_LOSS
    for column, split in evidence["subgroups"].items():
        named = [group for group in split["groups"] if group["name"] is not None]
        weak = [f"“{group['name']}”" for group in named if _below(group["overall"]["orc"], least)]
        if weak:
            yield _caution(f"The score ranks patients less well where {column} is {_listed(weak)}.")
        off = [
            f"“{group['name']}”"
            for group in named
            if any(_below(b["gap"], -SUBGROUP_GAP) or _above(b["gap"], SUBGROUP_GAP) for b in group["boundaries"])
        ]
        if off:
            yield _caution(f"The risks are off by more than 5 percentage points where {column} is {_listed(off)}.")


def _drift(evidence: Data, sidecar: Sidecar) -> Iterator[Concern]:
    moved = [entry["feature"] for entry in evidence.get("drift", []) if has_drifted(entry)]
    if moved:
        yield _caution(f"These patients differ from those of training in {_listed(moved)}. Check units and coding.")


def _card(evidence: Data, sidecar: Sidecar) -> Iterator[Concern]:
    lacking = [words for field, words in NEEDED_ON_CARD.items() if not getattr(sidecar.card, field)]
    if lacking:
        yield _caution(f"The model card lacks the {_listed(lacking)}. The author states them in the config's `[card]`.")


def _below(figure: Interval, bound: float) -> bool:
    return figure["high"] is not None and figure["high"] < bound


def _above(figure: Interval, bound: float) -> bool:
    return figure["low"] is not None and figure["low"] > bound


def _listed(names: list[str]) -> str:
    if len(names) > NAMES_SHOWN:
        names = [*names[: NAMES_SHOWN - 1], f"{len(names) - NAMES_SHOWN + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
