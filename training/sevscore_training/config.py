"""What the author says of a training table, in a TOML file or as options of `sevscore train`."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, model_validator

from sevscore.artifact.fhir_mapping import FhirMapping
from sevscore.artifact.measurements import catalogue
from sevscore.artifact.sidecar import Card, Kind, Source
from sevscore.artifact.timed import Spelling
from sevscore.errors import InputError
from sevscore.names import fold, near_miss
from sevscore.tables.read.labels import key

Encoder = Literal["auto", "linear", "additive", "network", "points"]
NO_MEASURE = "none"


def _as_text(value: object) -> object:
    """TOML lets users write a code as 99 or true, and cut-offs as a list."""
    return str(value).lower() if isinstance(value, int | float) else value


def _as_rule(value: object) -> object:
    return ",".join(map(str, value)) if isinstance(value, list) else _as_text(value)


Label = Annotated[str, BeforeValidator(_as_text)]


class FeatureConfig(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """Naming a column here also asks for it as a feature."""

    kind: Kind | None = None
    unit: str | None = None
    description: str | None = None
    measure: str | None = None
    """An entry of the measurement catalogue, or "none" to keep the column from being recognised."""
    limits: tuple[float, float] | None = None
    normal: tuple[float, float] | None = None
    levels: list[Label] = []
    missing: list[Label] = []
    monotone: Literal["increasing", "decreasing"] | None = None
    fhir: FhirMapping | None = None
    source: Source | None = None
    summaries: list[str] = []
    """For a timed measurement, its features, such as "latest 24h" and "change 6h"."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.limits and self.limits[0] >= self.limits[1]:
            raise ValueError("limits are [lowest, highest]")
        if self.normal and self.normal[0] > self.normal[1]:
            raise ValueError("a normal range is [lowest, highest]")
        if self.measure not in (None, NO_MEASURE, *catalogue().measurements):
            raise ValueError(f'measure is "{NO_MEASURE}", or one of {", ".join(sorted(catalogue().measurements))}')
        if self._is_a_quantity and self.declared_kind != "number":
            raise ValueError("only a number has limits, a normal range, a source or a measure")
        if self.levels and self.declared_kind != "level":
            raise ValueError('only the kind "level" has levels')
        return self

    @property
    def _is_a_quantity(self) -> bool:
        return bool(self.limits or self.normal or self.source or self.measure not in (None, NO_MEASURE))

    @property
    def declared_kind(self) -> Kind | None:
        return self.kind or ("number" if self._is_a_quantity else "level" if self.levels else None)


class Config(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    outcome: str | None = None
    order: list[Label] = []
    """From least to most severe."""
    merge: dict[str, list[Label]] = {}
    """A category of the order, and the labels that count as it."""
    bands: dict[str, str] = {}
    """A category of the order, and what pages and cards call its risk band."""
    exclude: list[Label] = []
    id: str | None = None
    ignore: list[str] = []
    only: list[str] = []
    """The option `--features`: these columns are the features, and no others."""
    subgroups: list[str] = []
    compare: list[str] = []
    """The columns of existing scores. One on which a lower value is worse has ":lower" after its name."""
    hold_out_latest: str | None = None
    """A column of dates, by which the latest patients are held out."""
    dates: Literal["day-first", "month-first"] | None = None
    """The order of those dates, if they end in their year."""
    hold_out_sites: str | None = None
    """A column of sites, each of which is held out in turn."""
    missing: list[Label] = []
    """What else stands for a missing value, in every column."""
    layout: list[str] = []
    """With the next four, how timed observations are laid out: see `Layout`."""
    at: Label | None = None
    known: str | None = None
    times: Spelling | None = None
    zone: str | None = None
    encoder: Encoder = "auto"
    thresholds: Annotated[str, BeforeValidator(_as_rule)] = "auto"
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    card: Card = Card()
    features: dict[str, FeatureConfig] = {}

    @model_validator(mode="after")
    def _names_each_feature_once(self) -> Self:
        if len({fold(name) for name in self.features}) < len(self.features):
            raise ValueError("two tables under [features] name the same column")
        return self

    @property
    def bands_by_category(self) -> dict[str, str]:
        """`bands`, with each category spelt as in the order."""
        categories = {key(category): category for category in self.order}
        bands = {categories.get(key(label)): name.strip() for label, name in self.bands.items()}
        named = {category: name for category, name in bands.items() if category and name}
        if len({*map(fold, named.values())}) < len(self.bands):
            raise InputError("Under [bands], each key must be a category of the order, and have a name of its own.")
        return named

    @classmethod
    def load(cls, path: Path | None, **options: Any) -> Self:
        """The file's settings, overridden by the options that are not None."""
        given = {name: value for name, value in options.items() if value is not None}
        try:
            written = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path else {}
            return cls.model_validate(written | given, context={"folder": path.parent if path else Path()})
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise InputError(f"{path} is not valid TOML in UTF-8: {error}.") from None
        except ValidationError as error:
            first = error.errors()[0]
            keys = [str(key) for key in first["loc"]]
            where = f"--{keys[0]}" if keys and keys[0] in given else f"{path}, {'.'.join(keys) or 'top level'}"
            cause = _unknown_setting(keys) if first["type"] == "extra_forbidden" else first["msg"]
            raise InputError(f"{where}: {cause.removeprefix('Value error, ')}.") from None


def _unknown_setting(keys: list[str]) -> str:
    sections: dict[int, type[BaseModel]] = {1: Config, 2: Card, 3: FeatureConfig}
    section = sections.get(len(keys), Source if "source" in keys[2:3] else FhirMapping)
    known = [field.alias or name for name, field in section.model_fields.items()]
    if keys[-1] in Config.model_fields:
        return "this setting belongs at the top of the file, above the first [table]"
    near = near_miss(keys[-1], known)
    return "there is no such setting. " + (f"Write {near}" if near else f"The settings are {', '.join(known)}")
