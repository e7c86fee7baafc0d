"""From all the readings that go by one name to a measurement, or to the reason why they are none."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from pydantic import ValidationError

from sevscore.arrays import Flags, Floats
from sevscore.artifact.fhir_mapping import Conversion, FhirMapping
from sevscore.artifact.measurements import Scale
from sevscore.artifact.sidecar import Feature, Kind
from sevscore.errors import InputError
from sevscore.names import name_key
from sevscore.observations.history import OTHER_UNIT
from sevscore.tables.observations import Measured
from sevscore.tables.read.labels import TRUTH, Coded, key, missing_keys
from sevscore.tables.read.numbers import AMBIGUITY, is_ambiguous
from sevscore.tables.read.quantities import Quantities
from sevscore_training import privacy
from sevscore_training.config import FeatureConfig
from sevscore_training.intake import description, identifiers, quantities
from sevscore_training.intake.sheet import in_natural_order

MOST_LEVELS = 50
# Whole numbers under a name with such an ending stand for things that have no order.
KINDS_OF_THING = ("type", "mode", "rhythm", "device", "site", "ward", "source")
# An impossible value that makes up this share of the impossible ones is a code for "unknown".
LEAST_SHARE_OF_A_CODE = 0.8
A_YEAR_IN_HOURS = 8760


class LeftOut(Exception):
    """Its text follows "left out as"."""


@dataclass
class MeasurementReader:
    name: str
    measured: Measured
    """The readings that were known by their stay's last moment of scoring."""
    declared: FeatureConfig
    children: bool
    notices: list[str] = field(default_factory=list)

    def read(self) -> Feature:
        """Raises `LeftOut` or `InputError`."""
        found = self.measured.quantities(self.declared.missing, self.declared.unit)
        if np.isnan(found.numbers).all():
            raise LeftOut("empty by the moment of scoring")
        kind = self.declared.declared_kind or self._kind(found)
        facts = {name: getattr(self.declared, name) for name in ("unit", "description", "monotone", "fhir")}
        facts |= {"name": self.name, "kind": kind, "missing_codes": self.declared.missing}
        facts |= self._of_number(found) if kind == "number" else {"levels": self._levels() if kind == "level" else []}
        # What is not yet known of the measurement has no part in reading its values.
        draft = Feature.model_construct(**facts)
        values = self.measured.values(draft)
        low, high = draft.limits or (-np.inf, np.inf)
        sound = np.isfinite(values) & (values >= low) & (values <= high)
        self._check_the_rest(draft, values, sound)
        present, stays = values[sound], self.measured.stay[sound]
        if not privacy.are_enough(stays):
            raise LeftOut("recorded for fewer than five patients")
        if kind == "number":
            present = present.clip(*quantities.tame_range(present))
        try:
            described = description.describe_values(kind, draft.levels, present, stays, draft.limits)
            return Feature(**facts, **described)
        except ValidationError as error:
            cause = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise InputError(f"The config's [features.{self.name}] does not fit its readings: {cause}.") from None

    def _kind(self, found: Quantities) -> Kind:
        numbers, cells = found.numbers[np.isfinite(found.numbers)], self.measured.cells
        unread = np.isinf(found.numbers)
        if len(numbers) + is_ambiguous(cells.filter(unread)).sum() < unread.sum():
            words = {*map(key, Coded.of(cells).texts)} - missing_keys(self.declared.missing).keys()
            return "boolean" if words <= TRUTH.keys() else "level"
        if not found.units and np.isin(numbers, (0, 1)).all():
            return "boolean"
        few = len(np.unique(numbers)) <= MOST_LEVELS and (numbers == numbers.round()).all()
        named_as_a_code = identifiers.names_a_code(self.name) or name_key(self.name).endswith(KINDS_OF_THING)
        return "level" if (few and named_as_a_code) or identifiers.holds_codes(self.name, cells) else "number"

    def _levels(self) -> list[str]:
        if self.declared.levels:
            return self.declared.levels
        texts, codes = Coded.of(self.measured.cells)
        missing = missing_keys(self.declared.missing)
        spellings = {key(text): " ".join(text.split()) for text in sorted(texts, reverse=True)}
        if len(spellings) > MOST_LEVELS:
            raise LeftOut("free text or dates")
        places = {word: place for place, word in enumerate(spellings)}
        codes = np.array([places[key(text)] for text in texts])[codes]
        common = privacy.common(codes, self.measured.stay, len(places))
        levels = [word if word.isdecimal() else spellings[word] for word in places if common[places[word]]]
        levels = [level for level in levels if key(level) not in missing]
        if not levels:
            raise LeftOut("without a level that five patients have")
        return in_natural_order(levels)

    def _of_number(self, found: Quantities) -> dict[str, Any]:
        declared = self.declared
        unit = quantities.unit_of(self.name, declared, found, self.children)
        in_unit = np.isfinite(found.numbers)
        for other, positions in found.units.items():
            in_unit[positions] &= other == unit or not unit
        numbers = found.numbers[in_unit if in_unit.any() else np.isfinite(found.numbers)]
        scale = quantities.measure_of(self.name, declared.model_copy(update={"unit": unit}), numbers, self.children)
        facts = {"unit": unit} | quantities.facts_of(declared, scale, self.children)
        if scale:
            if mixture := quantities.two_units(scale.measurement, numbers):
                raise InputError(
                    f"{self.name} seems to mix two units: {mixture}. Give each reading's unit in a column."
                )
            facts["missing_codes"] = declared.missing + self._code_for_unknown(scale, numbers)
        elif "|" in self.name and ":" in self.name and not declared.fhir:
            # A bulk export names a measurement by its code, which is then how to find it in a record.
            units = {unit or "1": Conversion()}
            facts["fhir"] = FhirMapping(observation=[self.name], units=units, look_back_hours=A_YEAR_IN_HOURS)
        return facts

    def _code_for_unknown(self, scale: Scale, numbers: Floats) -> list[str]:
        impossible = scale.is_impossible(numbers)
        if not quantities.are_many(impossible, len(numbers)):
            return []
        values, counts = np.unique(numbers[impossible], return_counts=True)
        if counts.max() >= LEAST_SHARE_OF_A_CODE * counts.sum():
            code = f"{values[counts.argmax()]:g}"
            self.notices.append(f"{self.name} is often {code}, which is impossible, and so was taken to mean unknown.")
            return [code]
        if "look like" in (cause := quantities.likely_cause(scale, numbers[impossible]) or ""):
            raise InputError(f"{impossible.sum():,} readings of {self.name} are impossible. {cause}.")
        return []

    def _check_the_rest(self, draft: Feature, values: Floats, sound: Flags) -> None:
        """Slips are passed over, as in scoring. What shows a wrong unit or notation must be mended first."""
        if quantities.are_many(values == OTHER_UNIT, len(values)):
            raise InputError(
                f"{(values == OTHER_UNIT).sum():,} readings of {self.name} are in a unit that cannot be converted to "
                f"{draft.unit or 'that of the others'}. Give them all in one unit, or another name for each unit."
            )
        if draft.kind == "number" and is_ambiguous(self.measured.cells.filter(pl.Series(values == np.inf))).any():
            raise InputError(f"Some readings of {self.name} can be read in two ways. {AMBIGUITY}")
        if slips := int((~sound & ~np.isnan(values)).sum()):
            self.notices.append(
                f"{self.name}: {slips:,} of {len(values):,} readings are impossible or unreadable, and were not used."
            )
