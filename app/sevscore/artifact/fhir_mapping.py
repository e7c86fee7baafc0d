"""Where a feature is found in FHIR: `[features.NAME.fhir]` in the config, and `Feature.fhir` in the sidecar."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, StrictBool, ValidationInfo, model_validator

from sevscore.artifact.value_sets import read_value_set

GENDERS = ("male", "female", "other")
AGE_UNITS = {
    **dict.fromkeys(["years", "year", "yrs", "yr", "y", "a"], "years"),
    **dict.fromkeys(["months", "month", "mo"], "months"),
    **dict.fromkeys(["days", "day", "d"], "days"),
}
_KEYS_OF_SOURCE = {
    "observation": {"panels", "units", "values", "look_back_hours", "look_back_days"},
    "condition": {"when"},
    "patient": {"values"},
    "absent": set(),
}


def _token(text: str) -> str:
    system, _, code = text.partition("|")
    if ":" not in system or not code or system.split() != [system] or code != code.strip():
        raise ValueError("write a code as SYSTEM|CODE, such as http://loinc.org|8480-6")
    return text


Token = Annotated[str, AfterValidator(_token)]
Positive = Annotated[float, Field(gt=0, strict=True)]


class Conversion(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """The steps from a FHIR unit to the feature's own, in the order of these fields."""

    subtract: float = 0
    """This is first subtracted from the value."""
    multiply: Positive = 1
    """The result is multiplied by this."""
    divide: Positive = 1
    """The result is divided by this."""
    add: float = 0
    """This is added last."""

    @model_validator(mode="before")
    @classmethod
    def _takes_a_bare_factor(cls, given: object) -> object:
        if isinstance(given, dict) and given.keys() - cls.model_fields.keys():
            raise ValueError(f"the steps of a conversion are {', '.join(cls.model_fields)}")
        return given if isinstance(given, dict | cls) else {"multiply": given}

    def apply(self, value: float) -> float:
        result = (value - self.subtract) * self.multiply / self.divide + self.add
        # Rounded, so that 100.4 °F is 38 °C, and not a hair to one side of a cut-off there.
        return value if result == value else float(f"{result:.12g}")


class FhirMapping(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    observation: list[Token] = []
    """Codes of the Observation, or of one of its components."""
    panels: list[Token] = []
    """Codes of the Observations that hold it as a component."""
    units: dict[str, Conversion] = {}
    """Each accepted UCUM code, with its factor or conversion. `1` stands for no unit."""
    values: dict[str, StrictBool | float | str] = {}
    """A coded answer, or a gender, to the feature's value."""
    look_back_hours: Annotated[Positive, Field(le=1e6)] | None = None
    """How old an Observation may be, in hours."""
    look_back_days: Annotated[Positive, Field(le=1e5)] | None = None
    """How old an Observation may be, in days."""
    condition: list[Token] = []
    """Codes of the Conditions that mean yes. An ICD code takes in the codes below it."""
    when: Literal["current", "ever"] | None = None
    """Whether only an active Condition counts, or a resolved one too."""
    patient: Literal["age", "sex"] | None = None
    """What is taken from the Patient."""
    absent: StrictBool = False
    """The records never hold it, so every patient is scored without it."""

    @model_validator(mode="before")
    @classmethod
    def _takes_a_value_set(cls, given: object, info: ValidationInfo) -> object:
        """Only a config, whose `folder` is in the context, may name a file. A sidecar holds the codes themselves."""
        if not (isinstance(given, dict) and "value_set" in given and info.context):
            return given
        fields = dict(given)
        file, listed = fields.pop("value_set"), fields.get("condition", [])
        if not (isinstance(file, str) and isinstance(listed, list)):
            raise ValueError("value_set is the name of one file, and condition is a list of codes")
        codes = read_value_set(info.context["folder"] / file)
        return fields | {"condition": [*listed, *dict.fromkeys(code for code in codes if code not in listed)]}

    @model_validator(mode="after")
    def _has_one_whole_source(self) -> Self:
        given = {key for key, value in self if value}
        sources = given & _KEYS_OF_SOURCE.keys()
        if len(sources) != 1:
            raise ValueError("give exactly one of observation, condition (or value_set), patient and absent")
        if stray := given - sources - _KEYS_OF_SOURCE[source := min(sources)]:
            raise ValueError(f"{min(stray)} does not go with {source}")
        if self.observation and (self.look_back_hours is None) == (self.look_back_days is None):
            raise ValueError("say how old an Observation may be, with either look_back_hours or look_back_days")
        if self.condition and not self.when:
            raise ValueError('say which Conditions count: when = "current", or when = "ever" for resolved ones too')
        if self.patient == "age" and self.values:
            raise ValueError("values does not go with an age")
        if self.patient == "sex" and not (self.values and self.values.keys() <= {*GENDERS}):
            raise ValueError('give the feature\'s value for each gender, such as values = { male = "M", female = "F" }')
        return self

    @property
    def look_back(self) -> timedelta:
        return timedelta(hours=self.look_back_hours or 0, days=self.look_back_days or 0)

    def check_fits(self, kind: str, levels: Sequence[str], unit: str | None) -> None:
        """Raise `ValueError` unless this mapping gives values that such a feature takes."""
        if self.condition and kind != "boolean":
            raise ValueError(f"a FHIR condition gives yes or no, but the feature is a {kind}")
        if (self.units or self.patient == "age") and kind != "number":
            raise ValueError(f"its FHIR mapping gives a number, but the feature is a {kind}")
        if self.patient == "age" and (unit or "years").lower() not in AGE_UNITS:
            raise ValueError("an age from FHIR needs the feature's unit to be years, months or days")
        if self.observation and kind == "number" and not (self.units or self.values):
            raise ValueError('its FHIR mapping needs the accepted units, such as units = { "mm[Hg]" = 1 }')
        if self.observation and kind == "level" and not self.values:
            raise ValueError('its FHIR mapping needs each answer\'s level, as in values = { "SYSTEM|CODE" = "level" }')
        known = {level.strip().lower() for level in levels}
        for key, value in self.values.items():
            if kind == "level" and not (isinstance(value, str) and value.strip().lower() in known):
                raise ValueError(f"the FHIR value for {key} must be one of the levels, in quotes: {', '.join(levels)}")
            if kind == "boolean" and not isinstance(value, bool):
                raise ValueError(f"the FHIR value for {key} must be true or false")
            if kind == "number" and not isinstance(value, float):
                raise ValueError(f"the FHIR value for {key} must be a number")
