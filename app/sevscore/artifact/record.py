"""What every part of the sidecar is built on."""

from pydantic import BaseModel


class Record(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    pass
