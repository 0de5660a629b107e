"""What a mission planner chooses, and the link budget that follows from it."""

import math
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field, model_validator

from streamd.errors import validated

MOST_FRAMES = 20_000
MOST_ROWS = 16_384
MOST_SIMULATED = 1 << 22

_Positive = Annotated[float, Field(gt=0, le=1e15)]
_Chance = Annotated[float, Field(ge=0, le=1)]


class Mission(BaseModel):
    """Times are in seconds. Observing begins at 0, and each period ends with its contact.

    slits, height: the simulated scan's frames, and their rows.
    rate: bits a second that reach the ground during a contact, as whole space packets.
    store: bytes.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    slits: Annotated[int, Field(ge=1, le=MOST_FRAMES)] = 64
    height: Annotated[int, Field(ge=1, le=MOST_ROWS)] = 256
    cadence: _Positive = 180
    rate: _Positive = 4800
    contact: _Positive = 600
    period: _Positive = 5760
    store: Annotated[int, Field(ge=1, le=10**15)] = 400_000
    packet_rows: Annotated[int, Field(ge=1, le=MOST_ROWS)] = 64
    loss: _Chance = 0.01
    bit_errors: _Chance = 1e-7
    max_error: _Positive = 1
    chi2: _Positive = 1
    seed: Annotated[int, Field(ge=0, le=10**6)] = 0

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.contact > self.period:
            raise ValueError(f"a contact of {self.contact:g} s does not fit in a period of {self.period:g} s")
        if self.slits * self.height > MOST_SIMULATED:
            raise ValueError(f"slits times height is {self.slits * self.height:,}, and the limit is {MOST_SIMULATED:,}")
        return self

    def capacity(self, time: ArrayLike) -> np.ndarray:
        """The bytes that the link can have carried by then."""
        periods, phase = np.divmod(time, self.period)
        return self.rate / 8 * (periods * self.contact + np.maximum(phase - (self.period - self.contact), 0))

    def end(self, frames: int) -> float:
        """When the run ends: with the period in which the last frame comes."""
        return (math.floor((frames - 1) * self.cadence / self.period) + 1) * self.period

    @property
    def bytes_a_day(self) -> float:
        return self.rate / 8 * self.contact / self.period * 86_400


def parse_mission(given: dict[str, Any]) -> Mission:
    return validated(Mission, given)
