"""Which of a model's measurements an observation's name means."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from sevscore.artifact.measurements import named
from sevscore.artifact.sidecar import Observed
from sevscore.artifact.units import header_unit, split_header
from sevscore.errors import Finding
from sevscore.names import fold, name_key, near_miss
from sevscore.scoring.inputs import UNKNOWN_NAMES_SHOWN, shown_name

UNUSED = -1
LIKE_A_MISSPELLING = 0.74


class Meaning(NamedTuple):
    measurement: int
    """Its position among the model's, or `UNUSED`."""
    unit: str | None = None
    """The unit that the name states, as `Temp (°F)` does."""


class Names:
    def __init__(self, observed: Observed) -> None:
        self._measurements = observed.measurements
        known = dict.fromkeys(observed.unused, UNUSED) | {each.name: at for at, each in enumerate(self._measurements)}
        self._exact = {fold(name): at for name, at in known.items()}
        self._loose = _unambiguous((name_key(name), at) for name, at in known.items())
        self._by_measure = _unambiguous(
            (each.measure, at) for at, each in enumerate(self._measurements) if each.measure
        )

    def find(self, name: str) -> Meaning | None:
        """By its own name, or else by another that the catalogue knows for it. None if training never saw it."""
        if (position := self._exact.get(fold(name), self._loose.get(name_key(name)))) is not None:
            return Meaning(position)
        unit, (entry, _) = header_unit(name), named(name) or (None, None)
        position = self._loose.get(name_key(split_header(name)[0])) if unit else None
        position = self._by_measure.get(entry.name) if position is None and entry else position
        return None if position is None else Meaning(position, unit)

    def strangers(self, names: Collection[str], present: Collection[int]) -> tuple[list[Finding], list[Finding]]:
        """The warnings and the refusals for names that mean nothing. `present` are the measurements that were found.

        A feed holds more than a model uses. But a name that may be a lacking measurement must not go unseen.
        """
        lacking = [each for position, each in enumerate(self._measurements) if position not in present]
        warnings: list[Finding] = []
        errors: list[Finding] = []
        for name in map(shown_name, names):
            entry, _ = named(name) or (None, None)
            alike = [each.name for each in lacking if entry and each.measure == entry.name]
            near = " or ".join(alike) or near_miss(name, [each.name for each in lacking], LIKE_A_MISSPELLING)
            end = f". If it is {near}, name it so; if not, leave it out." if near else ", and was not used."
            message = f"{name} is no measurement of this model{end}"
            (errors if near else warnings).append({"feature": name, "code": "unknown_observation", "message": message})
        return warnings[:UNKNOWN_NAMES_SHOWN], errors[:UNKNOWN_NAMES_SHOWN]


def _unambiguous(pairs: Iterable[tuple[str, int]]) -> dict[str, int]:
    meanings: dict[str, set[int]] = {}
    for name, position in pairs:
        meanings.setdefault(name, set()).add(position)
    return {name: positions.pop() for name, positions in meanings.items() if len(positions) == 1}
