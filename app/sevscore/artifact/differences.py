"""How two versions differ in what they take, and so whether a request for one suits the other."""

from sevscore.artifact.sidecar import Feature, Sidecar
from sevscore.names import fold


def other_meanings(old: Sidecar, new: Sidecar) -> dict[str, str]:
    """The names whose values the new version would misread, each with the reason."""
    before = {subject.name: subject for subject in old.subjects}
    found = {}
    for now in new.subjects:
        was = before.get(now.name, now)
        if was.kind != now.kind:
            found[now.name] = f"{now.name} is a {now.kind} instead of a {was.kind}."
        elif was.unit and now.unit and was.unit != now.unit:
            found[now.name] = f"{now.name} is in {now.unit} instead of {was.unit}."
    return found


def added(old: Sidecar, new: Sidecar) -> list[str]:
    """The features and measurements that only the new version takes."""
    before = {subject.name for subject in old.subjects}
    return [subject.name for subject in new.subjects if subject.name not in before]


def breaking_changes(old: Sidecar, new: Sidecar) -> list[str]:
    """Why callers of the old version would be refused or misread by the new, or would misread its answers."""
    changes = [*other_meanings(old, new).values()]
    # Readings that a model does not use are passed over, whereas an unknown feature is refused.
    taken = {subject.name for subject in new.subjects}
    dropped = [feature.name for feature in old.features if _may_be_fixed(feature) and feature.name not in taken]
    if dropped:
        changes.append(f"It does not take {', '.join(dropped)}.")
    required = {feature.subject for feature in new.features if not feature.missing_share}
    needed = [name for name in added(old, new) if name in required]
    if needed:
        changes.append(f"It also needs {', '.join(needed)}.")
    if bool(old.observed) != bool(new.observed):
        changes.append("Only one of the two takes timed observations.")
    if [*map(fold, old.categories)] != [*map(fold, new.categories)]:
        changes.append(f"Its categories are {', '.join(new.categories)}.")
    return changes


def _may_be_fixed(feature: Feature) -> bool:
    """A measurement that never changes, such as age, may be sent as a feature although it is a summary."""
    return not feature.summary or (feature.name == feature.subject and not feature.summary.hours)
