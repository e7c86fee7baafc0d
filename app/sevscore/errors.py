"""The errors that a user can cause. Their messages give cause and cure, and never a patient's value."""

from typing_extensions import TypedDict

NAME_LENGTH_SHOWN = 80


class Finding(TypedDict):
    """A warning about one feature, or a reason to refuse the patient."""

    feature: str
    """The feature's name, or empty text if this concerns the whole request or the model."""
    code: str
    """A fixed word, for programs."""
    message: str
    """The cause and the cure, for people."""


class InputError(Exception):
    """A bad call, file or request."""


class ModelError(InputError):
    """A model folder that is absent, damaged, mismatched or too new."""


class Refused(InputError):
    """A patient who cannot be scored."""

    def __init__(self, errors: list[Finding]) -> None:
        super().__init__(errors)
        self.errors = errors

    def __str__(self) -> str:
        return summarise(self.errors)


def summarise(findings: list[Finding]) -> str:
    return " ".join(finding["message"] for finding in findings)
