"""What was understood of a training table, as a config to edit."""

from importlib.resources import files
from textwrap import wrap
from typing import Any

import tomlkit
from jinja2 import Environment, StrictUndefined

from sevscore.artifact.sidecar import Card
from sevscore_training.intake.summary import describe
from sevscore_training.intake.survey import Survey


def draft_config(found: Survey, leaking: list[str]) -> str:
    """Write the config as TOML. Training with it, unedited, gives the same model as training without it."""
    environment = Environment(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"toml": _toml, "key": _key, "comment": _comment, "describe": describe}
    template = environment.from_string(files(__package__).joinpath("config.toml.j2").read_text(encoding="utf-8"))
    table, config = found.sheet.table, found.config
    return template.render(
        found=found,
        config=config,
        id=next((column.name for column in found.columns if column.role == "id"), None),
        card=config.card.model_dump(exclude_defaults=True),
        card_fields=Card.model_fields,
        declared={
            table.find(name) or name: feature.model_dump(mode="json", by_alias=True, exclude_defaults=True)
            for name, feature in (config.features | (found.timed.declared if found.timed else {})).items()
        },
        leaking=leaking,
    )


def _toml(value: Any) -> str:
    """Write a value on one line. Inside an array, tomlkit makes a dict an inline table and not a section."""
    array = tomlkit.array()
    array.append(value)
    return str(array.item(0).as_string())


def _key(name: str) -> str:
    return tomlkit.key(name).as_string()


def _comment(text: str) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return "\n".join(wrap(printable, 110, initial_indent="# ", subsequent_indent="# "))
